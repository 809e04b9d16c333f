package history

import (
	"cmp"
	"fmt"
	"slices"
)

// checkExclusion takes the holds of one name in the order of their grants.
func (res *Result) checkExclusion(name string, holds []*Call) {
	var open []*Call
	for _, next := range holds {
		open = slices.DeleteFunc(open, func(c *Call) bool { return !c.heldUntil().After(next.Granted) })
		for _, c := range open {
			if !mayOverlap(c, next) {
				both := earlier(c.heldUntil(), next.heldUntil()).Sub(next.Granted)
				res.violate(Exclusion, fmt.Sprintf("%v and %v both held %q for %v", c.ID, next.ID, name, both), c, next)
			}
		}
		open = append(open, next)
	}
}

func mayOverlap(a, b *Call) bool {
	switch {
	case a.Parent == b.ID || b.Parent == a.ID:
		return true
	case a.Kind == Semaphore && b.Kind == Semaphore:
		return a.Slot != b.Slot
	default:
		return a.Kind == Read && b.Kind == Read
	}
}

// checkCapacity completes the proof that a semaphore keeps its limit: holders
// that overlap have different slots, and there are only so many slots.
func (res *Result) checkCapacity(c *Call) {
	if c.Kind == Semaphore && (c.Slot < 0 || c.Slot >= c.Limit) {
		res.violate(Capacity, fmt.Sprintf("%v got slot %d under a limit of %d", c.ID, c.Slot, c.Limit), c)
	}
}

// checkFencing takes the holds of one name in the order of their grants. That
// order is true for those with a token: each was noted before its Fence call,
// which succeeds only while the lock is held.
func (res *Result) checkFencing(name string, holds []*Call) {
	var last *Call
	first := map[ID]*Call{} // by outer hold: the first of its leases to have the token
	for _, c := range holds {
		if c.Fence == 0 {
			continue
		}
		outer := cmp.Or(c.Parent, c.ID)
		if kin, ok := first[outer]; ok {
			if c.Fence != kin.Fence {
				res.violate(Fencing, fmt.Sprintf("%v and %v share a lock but not its token", kin.ID, c.ID), kin, c)
			}
			continue
		}
		if last != nil && c.Fence <= last.Fence {
			res.violate(Fencing, fmt.Sprintf("the token of %q went from %d to %d", name, last.Fence, c.Fence), last, c)
		}
		first[outer], last = c, c
	}
}
