package protocol

import (
	"bytes"

	"github.com/gomodule/redigo/redis"
)

// A Check is the questions that follow a batch on its connection.
type Check uint8

// The checks.
const (
	NoCheck    Check = iota
	CheckAlive       // any answer will do
	CheckData        // the witness and the statistics
	CheckAll         // those, the role and replication id, and the fence counter
)

// A question is a command that is made once, and sent behind many batches.
type question struct {
	verb string
	args []any
}

// questions lists what each check asks. The witness alone would not do, as a
// node can lose some keys and keep that one. Nor would asking only the nodes that
// can evict or fail over, as an operator can change that between two batches.
func questions(k Keyspace) [CheckAll + 1][]question {
	all := []question{{"GET", []any{k.witnessKey()}}, {"INFO", []any{"stats"}}, {"INFO", []any{"replication"}}, {"GET", []any{k.fenceKey()}}}
	return [...][]question{CheckAlive: {{verb: "PING"}}, CheckData: all[:2], CheckAll: all}
}

// Replies is the number of replies that the check gets.
func (p *Pipeline) Replies(c Check) int { return len(p.questions[c]) }

// A Finding is the answer to a check. What was not asked is left zero.
type Finding struct {
	Asked   Check
	Witness []byte
	// Server has only the fields that can show a loss of data.
	Server  Server
	Counter int64
	// Refusal is why the node did not answer all that its vote depends on.
	Refusal error
}

// Read takes in the check's replies. Its only error is ErrGarbage.
func (c Check) Read(values []any, f *Finding) error {
	if *f = (Finding{Asked: c}); c < CheckData {
		return nil
	}
	var texts [3][]byte
	for i, value := range values[:min(len(values), len(texts))] {
		switch value := value.(type) {
		case []byte:
			texts[i] = value
		case redis.Error:
			f.Refusal = value
		default:
			// Only the witness may be missing.
			if value != nil || i > 0 {
				return ErrGarbage
			}
		}
	}
	f.Witness = texts[0]
	f.Server.pick(texts[1], "evicted_keys", "total_commands_processed", "total_net_repl_input_bytes")
	if c == CheckAll {
		f.Server.pick(texts[2], "role", "master_replid", "second_repl_offset")
		f.Counter, _ = parseCounter(values[len(texts)])
	}
	return nil
}

// pick is ReadInfo for a few fields, at a fraction of its cost.
func (s *Server) pick(info []byte, fields ...string) {
	for _, field := range fields {
		if _, rest, found := bytes.Cut(info, []byte("\n"+field+":")); found {
			value, _, _ := bytes.Cut(rest, []byte("\n"))
			s.readField(field, string(bytes.TrimSpace(value)))
		}
	}
}
