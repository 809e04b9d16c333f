// Package protocol owns all that is stored in Redis or sent to it: the values,
// the Lua, and for each script a constructor and a typed reply. Later releases
// must read whatever it stores: see docs/keys.md.
package protocol

import (
	"errors"
	"time"
)

// A Command is sent to any number of nodes, and must not change afterwards.
// Commands for one key run on a node in the order in which they were sent,
// except that one which the node rejects unread may be sent again.
type Command struct {
	script     *script // nil for SET key token NX PX ttl
	keys, args []any

	// Votes says that a yes counts only from a node that is older than the guard.
	Votes bool
	// AsksAfterOwn says that a no counts only from such a node too, as it means
	// that the node lacks the asker's own token.
	AsksAfterOwn bool
	// CountsLate says that the answer is still of use after the node timeout.
	CountsLate bool
	// Insists says that it is sent again if the node rejects it unread, although
	// nobody waits for the answer.
	Insists bool
	// Undoes, if set, makes this a clean-up of what was sent from that time on.
	// A node that may have received any of that gets the clean-up even while it
	// is silent, and again if the connection breaks. It must be safe to repeat.
	Undoes *time.Time
}

// seatWeight is about how many plain keys cost a node as much as one seat.
const seatWeight = 4

// QuestionWeight is the same for a script that describes a name or its queue.
const QuestionWeight = 8

// Weight is the work that a lock of that mode on that many names makes for a
// node, in keys.
func Weight(mode Mode, names int) int {
	if mode != Exclusive {
		return seatWeight
	}
	return names
}

// Size is the number of the command's keys, and at least 1.
func (c *Command) Size() int { return max(len(c.keys), 1) }

// A Status is a node's verdict on a command. Everything but Done is a refusal.
type Status int8

// The statuses, as in lua/lib/status.lua.
const (
	Done       Status = 1
	Refused    Status = 0
	Data       Status = -1 // the key has no expiry, so it is not a lock
	OtherLimit Status = -2 // the key is a semaphore of another size
	Gone       Status = -3 // the token was released by force, or the handle is void
)

// A Reply is a node's answer to one command. The method that reads its details
// stands beside the command's constructor.
type Reply struct {
	Status Status
	// Err is why there is no status.
	Err error

	details []any
}

// IsPlainYes reports whether the reply says nothing but Done.
func (r *Reply) IsPlainYes() bool { return r.Status == Done && r.Err == nil && r.details == nil }

// ErrGarbage is a reply that cannot belong to its command. Replies and commands
// may then be out of step, so no later reply on that connection can be trusted.
var ErrGarbage = errors.New("reply does not fit the command")

// Ping shows that a node answers, runs scripts and may vote.
func Ping() Command { return Command{script: pingScript, Votes: true} }

func box(keys []string) []any {
	boxed := make([]any, len(keys))
	for i, key := range keys {
		boxed[i] = key
	}
	return boxed
}

func bit(set bool) int {
	if set {
		return 1
	}
	return 0
}
