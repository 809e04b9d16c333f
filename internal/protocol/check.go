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
	CheckData        // whether the node has lost data
	CheckAll         // that, and its fence counter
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
	return [...][]question{CheckAlive: {{verb: "PING"}}, CheckData: all[:3], CheckAll: all}
}

// Replies is the number of replies that the check gets.
func (p *Pipeline) Replies(c Check) int { return len(p.questions[c]) }

// A Finding is the answer to a check. What was not asked is left zero.
type Finding struct {
	Witness []byte
	// Server has only the role, the replication id, and the counts of evictions and commands.
	Server  Server
	Counter int64
	// Refusal is why the node did not answer all that its vote depends on.
	Refusal error
}

// Read takes in the check's replies. Its only error is ErrGarbage.
func (c Check) Read(values []any, f *Finding) error {
	if *f = (Finding{}); c < CheckData {
		return nil
	}
	var texts [3][]byte
	for i := range texts {
		switch value := values[i].(type) {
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
	f.Server.pick(texts[1], "evicted_keys", "total_commands_processed")
	f.Server.pick(texts[2], "role", "master_replid")
	if c == CheckAll {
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
