package queue

import (
	"time"

	"github.com/quorum/quorum/internal/protocol"
)

// A CallerID names a caller. Those who join a line later have higher ones.
type CallerID uint64

// Terms are what two callers must agree on for one to pass its hold to the
// other. With the zero value, a caller neither passes nor inherits.
type Terms struct {
	TTL   time.Duration
	Owner string
}

// An Event is something that happens to a line.
type Event interface{ isEvent() }

// The events.
type (
	// Joined puts a caller at the end of the line.
	Joined struct {
		Caller CallerID
		Mode   protocol.Mode
		Terms  Terms
	}
	// Left takes out a caller that has given up.
	Left struct{ Caller CallerID }
	// Granted takes out a caller that has used its turn.
	Granted struct{ Caller CallerID }
	// Refused ends the turn of a caller that keeps its place. If too few nodes
	// voted, Trouble says why, and Pause for how long at least that will last.
	Refused struct {
		Caller  CallerID
		Trouble error
		Pause   time.Duration
	}
	// Unlocked says that a holder in this process has finished. Unless the line
	// answers with Pass, the holder then releases the name.
	Unlocked struct{ Terms Terms }

	// Answered brings the outcome of an Ask.
	Answered struct {
		Question int
		Answer   Answer
	}
	// Called says that a node has kept the name, or a slot of it, for this line.
	Called struct{ Node, Slot int }
	// Alerted makes the line ask within a while, as a call may not come.
	Alerted struct{ Within time.Duration }
	// Tick says that the line's deadline has come.
	Tick struct{}
)

func (Joined) isEvent()   {}
func (Left) isEvent()     {}
func (Granted) isEvent()  {}
func (Refused) isEvent()  {}
func (Unlocked) isEvent() {}
func (Answered) isEvent() {}
func (Called) isEvent()   {}
func (Alerted) isEvent()  {}
func (Tick) isEvent()     {}

// An Answer is what the nodes' replies to a question add up to.
type Answer struct {
	// Usable is false if the nodes cannot queue the line, or have something to
	// say that only an attempt can report.
	Usable  bool
	Highest protocol.Ticket
	// Agreed says that the nodes gave the same Highest.
	Agreed bool
	// First says that no other line is ahead, and Turn that the name has room too.
	First, Turn bool
	// Rival is the ticket of the next line, or 0 if there is none.
	Rival protocol.Ticket
	Slots []int
	// Wait is when to ask again at the latest.
	Wait time.Duration
	// Poll says that no node will call.
	Poll bool
}

// An Entry is what the nodes' queues should hold for a line. It has no ticket
// while the first caller has none.
type Entry struct {
	Ticket  protocol.Ticket
	Mode    protocol.Mode
	Callers int
}

// An Action is something that a line wants done. Actions must be carried out in
// order, and before a release that follows Unlocked.
type Action interface{ isAction() }

// The actions.
type (
	// Ask stores the line's entry and asks whether its turn has come. It is
	// answered by Answered, unless a later Ask or a Withdraw has replaced it.
	Ask struct {
		Question int
		Entry    Entry
		Highest  protocol.Ticket
		Draw     bool
	}
	// Withdraw takes the line's entry out of the nodes' queues.
	Withdraw struct{}
	// Try gives a caller its turn, which ends with Granted, Refused or Left. With
	// no ticket, the attempt is one out of turn.
	Try struct {
		Caller CallerID
		Ticket protocol.Ticket
		Behind Entry
		Slot   int
	}
	// Pass is Try for a caller that inherits the hold that was just unlocked.
	Pass struct{ Caller CallerID }
)

func (Ask) isAction()      {}
func (Withdraw) isAction() {}
func (Try) isAction()      {}
func (Pass) isAction()     {}
