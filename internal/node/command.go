// Package node talks to the Redis masters: one pipelined connection each, on
// which commands are batched, timed out, and denied a vote while the node may
// have forgotten its keys.
package node

import (
	"time"

	"github.com/quorum/quorum/internal/script"
	"github.com/quorum/quorum/internal/vote"
)

// A Command is sent to any number of nodes, and must not change afterwards.
// Commands for one key run on a node in the order in which they were sent,
// except that one which the node rejects unread may be sent again.
type Command struct {
	// Script is nil for SET Keys[0] Args[0] NX PX Args[1].
	Script *script.Script
	// Keys are strings. They and Args are boxed once, not once a node.
	Keys, Args []any
	// Votes says that a yes counts only from a node older than the guard.
	Votes bool
	// Undoes, if set, makes this a clean-up of what was sent from that time on.
	// A node that may have received any of that gets the clean-up even while it
	// is silent, and again if the connection breaks. It must be safe to repeat.
	Undoes *time.Time
}

// A Reply is one node's answer to a command.
type Reply struct {
	Node   int
	Vote   vote.Vote
	Status script.Status
	// Values is what followed the status in an array, and nil otherwise.
	Values []any
	// Err says why the node abstains.
	Err error
	// Session tells a node's successive connections apart.
	Session int
}

// A Receiver gets exactly one reply from each node that it asked. Receive must
// not block. For a node that is known to be down, it runs within Send.
type Receiver interface{ Receive(Reply) }

// A call is a command on its way to one node.
type call struct {
	command *Command
	to      Receiver // nil if nobody waits for the reply any more
	next    int32    // the next call of the same frame
	alone   bool     // goes unmerged, with its whole script
}
