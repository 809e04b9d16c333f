package queue

import (
	"cmp"
	"iter"
	"slices"

	"github.com/quorum/quorum/internal/protocol"
)

type caller struct {
	id    CallerID
	mode  protocol.Mode
	terms Terms
	// party numbers the callers that share a ticket, in order of arrival.
	party   int
	ticket  protocol.Ticket // 0 until it is drawn
	hasTurn bool
	gone    bool
}

// callers holds a line's callers in order. One that leaves from the middle is
// only marked, so that any number can give up at once at a constant cost each.
// The first and the last are never gone.
type callers struct {
	all   []caller
	count int
}

func (cs *callers) first() *caller { return &cs.all[0] }
func (cs *callers) last() *caller  { return &cs.all[len(cs.all)-1] }

func (cs *callers) add(c caller) {
	cs.all = append(cs.all, c)
	cs.count++
}

func (cs *callers) remove(id CallerID) (removed caller) {
	c := cs.find(id)
	removed, c.gone = *c, true
	cs.count--
	for len(cs.all) > 0 && cs.first().gone {
		cs.all = cs.all[1:]
	}
	for len(cs.all) > 0 && cs.last().gone {
		cs.all = cs.all[:len(cs.all)-1]
	}
	if len(cs.all) > 2*cs.count {
		cs.all = slices.DeleteFunc(cs.all, func(c caller) bool { return c.gone })
	}
	return removed
}

// find panics for a caller that is not in the line.
func (cs *callers) find(id CallerID) *caller {
	i, found := slices.BinarySearchFunc(cs.all, id, func(c caller, id CallerID) int { return cmp.Compare(c.id, id) })
	if !found || cs.all[i].gone {
		panic("queue: the caller is not in the line")
	}
	return &cs.all[i]
}

func (cs *callers) inOrder() iter.Seq[*caller] {
	return func(yield func(*caller) bool) {
		for i := range cs.all {
			if !cs.all[i].gone && !yield(&cs.all[i]) {
				return
			}
		}
	}
}

// draw gives ticket to the callers of that party, and of earlier ones, that lack one.
func (cs *callers) draw(party int, ticket protocol.Ticket) {
	for i := len(cs.all) - 1; i >= 0 && cs.all[i].ticket == 0; i-- {
		if cs.all[i].party <= party {
			cs.all[i].ticket = ticket
		}
	}
}
