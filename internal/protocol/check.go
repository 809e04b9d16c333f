package protocol

import (
	"math/bits"

	"github.com/gomodule/redigo/redis"
)

// A Check is a set of questions that follow a batch on its connection.
type Check uint8

// The questions.
const (
	CheckWitness Check = 1 << iota
	CheckStats
	CheckReplication
	CheckMemory
	CheckCounter
	CheckAlive // any answer will do
)

// Replies is the number of replies that the check gets.
func (c Check) Replies() int { return bits.OnesCount8(uint8(c)) }

func (c Check) send(conn redis.Conn, k Keyspace) (err error) {
	for ; c != 0 && err == nil; c &= c - 1 {
		switch c & -c {
		case CheckWitness:
			err = conn.Send("GET", k.witnessKey())
		case CheckStats:
			err = conn.Send("INFO", "stats")
		case CheckReplication:
			err = conn.Send("INFO", "replication")
		case CheckMemory:
			err = conn.Send("INFO", "memory")
		case CheckCounter:
			err = conn.Send("GET", k.fenceKey())
		default:
			err = conn.Send("PING")
		}
	}
	return err
}

// A Finding is the answer to a check. What was not asked is left zero.
type Finding struct {
	Asked   Check
	Witness []byte
	Server  Server
	Counter int64
	// Refusal is why the node did not answer all that its vote depends on.
	Refusal error
}

// Read takes in the check's replies. Its only error is ErrGarbage.
func (c Check) Read(values []any, f *Finding) error {
	*f = Finding{Asked: c}
	for i := 0; c != 0; i, c = i+1, c&(c-1) {
		text, isText := values[i].([]byte)
		refusal, refused := values[i].(redis.Error)
		switch question := c & -c; {
		case question == CheckAlive:
		case question == CheckCounter:
			f.Counter, _ = parseCounter(values[i])
		case refused:
			f.Refusal = refusal
		case question == CheckWitness && (isText || values[i] == nil):
			f.Witness = text
		case isText:
			f.Server.readInfo(string(text))
		default:
			return ErrGarbage
		}
	}
	return nil
}
