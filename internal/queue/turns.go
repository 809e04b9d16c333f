package queue

import (
	"math"
	"time"

	"github.com/quorum/quorum/internal/protocol"
)

// canAnswerCall is false while a ticket is being drawn. The attempt would know of
// no ticket behind its own and take the entry out, and a node whose queue is
// empty starts again from ticket 1, which puts later callers ahead.
func (l *Line) canAnswerCall() bool {
	drawing := l.question.open && l.question.draws != 0
	return l.entry.stored && l.callers.first().ticket != 0 && !drawing
}

// answerCall is for a line that a majority of the nodes has called.
func (l *Line) answerCall(rules Rules, now time.Time) {
	first := l.callers.first()
	if first.mode.Limit() == 0 {
		l.try(first.ticket, nil)
		return
	}
	offers := make([]protocol.Offer, len(l.calls))
	for i, call := range l.calls {
		offers[i].Slots = []int{call.Slot}
	}
	if slots := protocol.LikelySlots(offers, 0, first.mode.Limit(), rules.Quorum()); len(slots) > 0 {
		l.try(first.ticket, slots)
	} else if l.askWithin(now, 0); !l.question.open {
		l.ask()
	}
}

// try gives a turn to the first caller, and to those right behind it that can
// share the name with it and do not come after the rival. A rival of 0 is none.
func (l *Line) try(rival protocol.Ticket, slots []int) {
	first := l.callers.first()
	room := maxTurns
	if first.mode == protocol.Exclusive {
		room = 1
	} else if first.mode.Limit() > 0 {
		room = min(room, len(slots))
	}
	if rival == 0 {
		rival = math.MaxInt64
	}

	var group []*caller
	var behind Entry
	for c := range l.callers.inOrder() {
		inOrder := c.ticket == first.ticket || c.ticket != 0 && c.ticket < rival
		if len(group) == room || c.mode != first.mode || !inOrder {
			behind = Entry{c.ticket, c.mode, l.callers.count - len(group)}
			break
		}
		group = append(group, c)
	}

	// Each attempt that succeeds moves the entry on to the callers behind.
	l.entry.ticket = behind.Ticket
	for i, c := range group {
		slot := protocol.NoSlot
		if i < len(slots) {
			slot = slots[i]
		}
		l.giveTurn(c, Try{Caller: c.id, Ticket: c.ticket, Behind: behind, Slot: slot})
	}
}

// tryOutOfTurn is for a line that the nodes cannot serve. An entry that cannot
// use its turn would hold up other processes. Plain attempts find out what is
// wrong, and when it is over.
func (l *Line) tryOutOfTurn() {
	l.withdraw()
	first := l.callers.first()
	l.giveTurn(first, Try{Caller: first.id, Slot: protocol.NoSlot})
}

func (l *Line) giveTurn(c *caller, action Action) {
	if l.turns == 0 {
		_, l.passing = action.(Pass)
		l.state, l.refused, l.passable, l.calls = Trying, false, false, l.calls[:0]
	}
	c.hasTurn = true
	l.turns++
	l.do(action)
}

func (l *Line) endTurn(c *caller) {
	if c.hasTurn {
		c.hasTurn = false
		l.turns--
	}
}

func (l *Line) granted(now time.Time, c caller) {
	l.endTurn(&c)
	l.failures, l.trouble, l.next = 0, nil, max(l.next, c.party)
	if l.passable = c.terms != (Terms{}); l.passing {
		return
	}
	if c.mode == protocol.Exclusive && l.entry.ticket == 0 && !l.question.open {
		// The attempt left nobody with a ticket behind, so it took the entry out.
		l.entry.stored = false
	}
	if !l.passable {
		return
	}
	l.until = now.Add(PassTime)
	if c.party == l.party.number && l.party.bargeUntil.IsZero() {
		l.party.barges, l.party.bargeUntil = bargesPerCaller*(l.callers.count+1), now.Add(bargeTime)
	}
}

// afterTurns is for a line whose callers have all reported on their turns.
func (l *Line) afterTurns(now time.Time) {
	switch l.passing = false; {
	case l.refused:
		if l.state = Pausing; l.trouble != nil {
			l.withdraw()
		}
	case l.passable:
		l.state = Holding
		l.askWithin(now, protocol.MarkerLife)
	default:
		l.state = Waiting
		l.askWithin(now, 0)
	}
}

func (l *Line) unlocked(rules Rules, now time.Time, terms Terms) {
	if l.state != Holding && l.state != Waiting {
		return
	}
	if l.callers.count == 0 {
		l.state = Waiting
		return
	}
	first := l.callers.first()
	if terms != (Terms{}) && first.terms == terms && first.party <= l.next {
		if l.state == Waiting {
			l.until = now.Add(PassTime)
		}
		l.giveTurn(first, Pass{first.id})
		return
	}

	// The release calls the first entry, so that must be right by then.
	l.state = Waiting
	if !l.entry.stored || l.entry.ticket != first.ticket || first.ticket == 0 && !l.question.open {
		l.ask()
	} else if l.entry.polled {
		l.askWithin(now, rules.Pause(1))
	}
}
