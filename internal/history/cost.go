package history

import (
	"maps"
	"slices"
	"time"
)

// Cost is how some of a run's calls fared.
type Cost struct {
	Calls, Refused, Lost int
	// The waits are from the call to its grant or refusal.
	MedianWait, P99Wait, LongestWait time.Duration
}

func (res *Result) countCost() {
	waits := map[*Cost][]time.Duration{}
	for i := range res.run.Calls {
		c := &res.run.Calls[i]
		if c.Kind == Break {
			continue
		}
		wait, cost := res.wait(c), &res.Calm
		if res.disturbed(span{wait.from, later(wait.to, c.LeaseEnd())}) {
			cost = &res.Disturbed
		}
		cost.Calls++
		if c.Granted.IsZero() {
			cost.Refused++
		}
		if c.Lost {
			cost.Lost++
		}
		waits[cost] = append(waits[cost], wait.length())
	}
	for cost, sorted := range waits {
		slices.Sort(sorted)
		n := len(sorted)
		cost.MedianWait, cost.P99Wait, cost.LongestWait = sorted[n/2], sorted[n*99/100], sorted[n-1]
	}
}

// disturbed reports whether a fault or its aftermath reaches into the span.
func (res *Result) disturbed(s span) bool { return len(within(res.disturbances, s)) > 0 }

// Ungranted is a name that callers went on wanting after its last hold, if it had any.
type Ungranted struct {
	Name     string
	From, To time.Time // from the first of those calls to the last refusal
	Refusal  Refusal   // the last one
	// Disturbed is false if even the last refusal came when no fault accounted for it.
	Disturbed bool
}

// handOver is how long a name may be free before its waiter counts as left out.
// It keeps a service's shutdown, which ends holds and waits at once, off the list.
const handOver = time.Second

func (res *Result) findUngranted(holds map[string][]*Call) {
	last := make(map[string]*Call, len(holds))
	for name, calls := range holds {
		last[name] = slices.MaxFunc(calls, func(a, b *Call) int { return a.LeaseEnd().Compare(b.LeaseEnd()) })
	}
	found := map[string]Ungranted{}
	for _, calls := range [][]Call{res.run.Calls, res.run.Attempts} {
		for i := range calls {
			c := &calls[i]
			for _, name := range c.Names {
				wait, leftOut := c.leftOut(last[name])
				if !leftOut {
					continue
				}
				u, known := found[name]
				if !known || wait.from.Before(u.From) {
					u.Name, u.From = name, wait.from
				}
				if wait.to.After(u.To) {
					u.To, u.Refusal, u.Disturbed = wait.to, c.Refusal, res.disturbed(span{wait.to, wait.to})
				}
				found[name] = u
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		res.Ungranted = append(res.Ungranted, found[name])
	}
}

// leftOut returns the part of a refused call that came after a name's last hold,
// which may be nil.
func (c *Call) leftOut(last *Call) (wait span, ok bool) {
	wait = span{c.Asked, c.Ended}
	switch {
	case c.Refusal == "" || c.Refusal == Canceled && wait.length() < handOver:
		return wait, false
	case last == nil:
		return wait, true
	case c.Refusal != NoQuorum && !last.Lost && !last.Unlocked.IsZero():
		// A minimum hold or a detached lease keeps a name on purpose.
		return wait, false
	}
	return span{later(wait.from, last.LeaseEnd()), wait.to}, wait.to.After(last.LeaseEnd().Add(handOver))
}
