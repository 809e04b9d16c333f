// Package vote decides what the answers of N nodes add up to. It does no I/O.
package vote

// A Vote is one node's answer.
type Vote uint8

// A node abstains when it fails, stays silent or may have forgotten its keys.
const (
	Abstain Vote = iota
	Yes
	No
)

// An Outcome is what the votes so far amount to.
type Outcome uint8

// The outcomes.
const (
	Pending  Outcome = iota // the missing votes can still change it
	Won                     // a majority said yes
	Refused                 // enough nodes said no
	Divided                 // a majority answered, but did not agree
	NoQuorum                // too few nodes answered
)

// Quorum is the smallest majority of n nodes.
func Quorum(n int) int { return n/2 + 1 }

// A Tally counts the votes of the configured nodes, reachable or not.
type Tally struct {
	Nodes, Yes, No, Abstained int
}

// Add counts one vote.
func (t *Tally) Add(v Vote) {
	switch v {
	case Yes:
		t.Yes++
	case No:
		t.No++
	case Abstain:
		t.Abstained++
	}
}

// Quorum is the smallest majority of the tally's nodes.
func (t Tally) Quorum() int { return Quorum(t.Nodes) }

// Missing is the number of nodes that have yet to vote.
func (t Tally) Missing() int { return t.Nodes - t.Yes - t.No - t.Abstained }

// Answered reports whether a majority has said yes or no.
func (t Tally) Answered() bool { return t.Yes+t.No >= t.Quorum() }

// Blocks reports whether n nodes are enough to deny the others a majority.
func (t Tally) Blocks(n int) bool { return n > t.Nodes-t.Quorum() }

// A Rule reads a tally. Once it has left Pending, no further vote changes its
// outcome. NoQuorum comes only with the last vote, so that the error can give
// every node's cause.
type Rule func(Tally) Outcome

// Grant is the rule for taking a key, where no means that it is held.
func Grant(t Tally) Outcome {
	switch {
	case t.Yes >= t.Quorum():
		return Won
	case t.Blocks(t.No), t.Answered() && t.Blocks(t.No+t.Abstained):
		return Refused
	case t.Missing() > 0:
		return Pending
	default:
		return NoQuorum
	}
}

// Confirm is the rule for a question about a key that we took, where no means
// that it is not ours. Either answer needs a majority.
func Confirm(t Tally) Outcome {
	switch {
	case t.Yes >= t.Quorum():
		return Won
	case t.No >= t.Quorum():
		return Refused
	case t.Missing() > 0:
		return Pending
	case t.Answered():
		return Divided
	default:
		return NoQuorum
	}
}

// Census is [Confirm] once every node has had its say.
func Census(t Tally) Outcome {
	if t.Missing() > 0 {
		return Pending
	}
	return Confirm(t)
}
