package redlock

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/quorum/quorum/internal/protocol"
	"github.com/quorum/quorum/internal/vote"
)

// A State is what a majority of the nodes say of a name.
type State string

// The states of a name.
const (
	StateHeld    State = "held"
	StateFree    State = "free"
	StateUnknown State = "unknown" // no majority answers, or none agrees
)

// A Kind says what occupies a name.
type Kind string

// The kinds.
const (
	KindNone      Kind = ""
	KindExclusive Kind = "exclusive"
	KindRead      Kind = "read"
	KindSemaphore Kind = "semaphore"
	KindForeign   Kind = "foreign" // a string with an expiry: another client's lock, or data
	KindData      Kind = "data"    // a key that cannot be a lock
)

func kindOf(mode protocol.Mode) Kind {
	switch mode {
	case protocol.Exclusive:
		return KindExclusive
	case protocol.Read:
		return KindRead
	default:
		return KindSemaphore
	}
}

// A Status describes a name.
type Status struct {
	Name  string
	State State
	Kind  Kind
	Limit int // of a semaphore
	// Holders are those on a majority, oldest first. If the state is unknown,
	// they are those that the nodes which did not answer could give a majority.
	Holders []Holder
	Waiters int
	Nodes   []NodeView
}

// A NodeView is what one node stores for a name.
type NodeView struct {
	Node      string
	Err       error         // why it did not answer
	WarmingUp time.Duration // left until it votes
	Kind      Kind
	Holders   []Holder
	Waiters   int

	limit int
}

// A Holder is one grant of a name. Its ID tells whether two are the same grant,
// as its time left changes from one look to the next.
type Holder struct {
	ID       string        // unique to the grant
	Owner    string        // empty for another client's lock
	Since    time.Time     // by the holder's clock; zero for another client's lock
	TimeLeft time.Duration // until it expires, unless it is renewed
	Slot     int           // of a semaphore, or -1
	Broken   bool          // released by force, and blocking the name until it expires
}

func holderOf(o protocol.Occupant) Holder {
	return Holder{ID: o.Token.ID, Owner: o.Token.Owner, Since: o.Token.Made, TimeLeft: o.Left, Slot: o.Slot, Broken: o.Broken}
}

// describe fills in the view from what its node stores.
func (v *NodeView) describe(d protocol.Description) {
	v.Waiters, v.limit = d.Waiters, d.Mode.Limit()
	switch {
	case d.IsData:
		v.Kind = KindData
	case d.Mode == protocol.Exclusive && len(d.Occupants) == 0:
	case d.Mode == protocol.Exclusive && d.Occupants[0].Foreign:
		v.Kind = KindForeign
	default:
		v.Kind = kindOf(d.Mode)
	}
	for _, occupant := range d.Occupants {
		v.Holders = append(v.Holders, holderOf(occupant))
	}
}

// summarize works out what the views add up to.
func summarize(name string, views []NodeView) Status {
	status := Status{Name: name, State: StateUnknown, Nodes: views}
	quorum := vote.Quorum(len(views))
	kinds := map[Kind]int{}
	var silent int
	for _, view := range views {
		if view.Err != nil {
			silent++
			continue
		}
		kinds[view.Kind]++
		status.Waiters = max(status.Waiters, view.Waiters)
	}

	switch {
	case kinds[KindNone] >= quorum:
		status.State = StateFree
	case kinds[KindData] >= quorum:
		status.State, status.Kind = StateHeld, KindData
	case status.gather(quorum):
		status.State = StateHeld
	case silent > 0:
		status.gather(max(quorum-silent, 1))
	}
	return status
}

// gather takes in the holders that are on at least n nodes, and reports whether
// there are any.
func (s *Status) gather(n int) bool {
	type sighting struct {
		Holder
		view *NodeView
	}
	seen := map[string][]sighting{}
	for i := range s.Nodes {
		for _, holder := range s.Nodes[i].Holders {
			seen[holder.ID] = append(seen[holder.ID], sighting{holder, &s.Nodes[i]})
		}
	}
	for sightings := range maps.Values(seen) {
		if len(sightings) < n {
			continue
		}
		// It lasts for as long as n nodes keep it, and is broken unless n have it whole.
		slices.SortFunc(sightings, func(a, b sighting) int { return cmp.Compare(b.TimeLeft, a.TimeLeft) })
		last := sightings[n-1]
		last.Broken = len(slices.DeleteFunc(sightings, func(s sighting) bool { return s.Broken })) < n
		s.Holders, s.Kind, s.Limit = append(s.Holders, last.Holder), last.view.Kind, last.view.limit
	}
	slices.SortFunc(s.Holders, func(a, b Holder) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.ID, b.ID)) })
	return len(s.Holders) > 0
}
