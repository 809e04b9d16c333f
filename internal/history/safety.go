package history

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// checkExclusion takes the holds of one name in the order of their grants. A hold
// that overlaps any later rival overlaps the first, so each is compared with
// that one alone, and the time is linear however many share the name.
func (res *Result) checkExclusion(name string, holds []*Call) {
	var writers, readers []*Call // that have met no rival yet
	slots := map[int][]*Call{}
	overruns := overrunJudge{res: res, name: name, holds: holds}
	for _, next := range holds {
		meet := func(rivals []*Call) []*Call {
			return slices.DeleteFunc(rivals, func(c *Call) bool {
				switch {
				case c.Parent == next.ID || next.Parent == c.ID:
					return false
				case c.held() && c.heldUntil().After(next.Granted):
					both := span{next.Granted, earlier(c.heldUntil(), next.heldUntil())}
					res.violateAt(Exclusion, name, both, fmt.Sprintf("%v and %v both held %q for %v", c.ID, next.ID, name, both.length()), c, next)
				case c.Unlocked.After(next.Granted):
					overruns.judge(c, next)
				}
				return true
			})
		}
		if next.held() {
			writers = meet(writers)
			if next.Kind != Read {
				readers = meet(readers)
			}
			if next.Kind == Semaphore {
				slots[next.Slot] = meet(slots[next.Slot])
			} else if len(slots) > 0 {
				for _, slot := range slices.Sorted(maps.Keys(slots)) {
					meet(slots[slot])
				}
				slots = map[int][]*Call{}
			}
		}
		switch next.Kind {
		case Read:
			readers = append(readers, next)
		case Semaphore:
			slots[next.Slot] = append(slots[next.Slot], next)
		default:
			writers = append(writers, next)
		}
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
	reentered := slices.ContainsFunc(holds, func(c *Call) bool { return c.Parent != ID{} })
	for _, c := range holds {
		if c.Fence == 0 || !c.held() {
			continue
		}
		outer := cmp.Or(c.Parent, c.ID)
		if kin, ok := first[outer]; ok {
			if c.Fence != kin.Fence {
				res.violateAt(Fencing, name, c.lease(), fmt.Sprintf("%v and %v share a lock but not its token", kin.ID, c.ID), kin, c)
			}
			continue
		}
		if last != nil && c.Fence <= last.Fence {
			res.violateAt(Fencing, name, c.lease(), fmt.Sprintf("the token of %q went from %d to %d", name, last.Fence, c.Fence), last, c)
		}
		if last = c; reentered {
			first[outer] = c
		}
	}
}
