package history

import (
	"fmt"
	"slices"
	"time"
)

// uptimeError is how much younger than it is a client may take a node to be:
// INFO gives whole seconds, and the client takes one more off.
const uptimeError = 2 * time.Second

// checkProgress finds the longest stretch of each wait that nothing excuses.
func (res *Result) checkProgress() {
	if len(res.run.Calls)+len(res.run.Attempts) == 0 {
		res.violate(Progress, "nothing was recorded")
	} else if len(res.Holds) == 0 {
		res.violate(Progress, "nothing was ever granted")
	}
	if res.run.GrantWithin == 0 {
		return
	}
	taken := map[demand][]span{}
	outages := merge(append(res.withoutMajority(), res.abandoned()...))
	reserved := res.reserved()
	for i := range res.run.Calls {
		c := &res.run.Calls[i]
		if !c.Waits {
			continue
		}
		wait := res.wait(c)
		excuses := append(res.absences(c), within(outages, wait)...)
		for _, name := range c.Names {
			d := demand{name, c.Kind, c.Limit}
			if _, known := taken[d]; !known {
				taken[d] = res.taken(d)
			}
			excuses = append(excuses, within(taken[d], wait)...)
			for _, r := range reserved[name] {
				// Callers of the same names go in turn, so they are no excuse for each other.
				if !slices.Equal(r.names, c.Names) {
					excuses = append(excuses, within([]span{r.span}, wait)...)
				}
			}
		}
		stall := longestGap(wait, merge(excuses))
		length := stall.to.Sub(stall.from)
		res.LongestStall = max(res.LongestStall, length)
		if length > res.run.GrantWithin {
			res.violate(Progress, fmt.Sprintf("%v waited for %v from %s, with room at %q and a majority able to vote; the bound is %v",
				c.ID, length, res.clock(stall.from), c.Names, res.run.GrantWithin), c)
		}
	}
}

func (res *Result) wait(c *Call) span {
	switch {
	case !c.Granted.IsZero():
		return span{c.Asked, c.Granted}
	case !c.Ended.IsZero():
		return span{c.Asked, c.Ended}
	default:
		return span{c.Asked, res.end}
	}
}

// A reservation is when a caller of several names may have kept others from them.
type reservation struct {
	names []string
	span  span
}

// reserved lists the reservations of each name. One that a fault keeps its caller
// from cancelling lasts for up to a TTL more.
func (res *Result) reserved() map[string][]reservation {
	reserved := map[string][]reservation{}
	for i := range res.run.Calls {
		c := &res.run.Calls[i]
		if !c.Waits || len(c.Names) < 2 {
			continue
		}
		wait := res.wait(c)
		if slices.ContainsFunc(res.run.Faults, func(f Fault) bool { return !f.From.After(wait.to) && !f.To.Before(wait.from) }) {
			wait.to = wait.to.Add(res.run.TTL)
		}
		for _, name := range c.Names {
			reserved[name] = append(reserved[name], reservation{c.Names, wait})
		}
	}
	return reserved
}

// A demand is what a waiter wants of one name.
type demand struct {
	name  string
	kind  Kind
	limit int
}

// taken is when a name had no room for the demand.
func (res *Result) taken(d demand) []span {
	var full, seats []span
	for i := range res.run.Calls {
		c := &res.run.Calls[i]
		if !slices.Contains(c.Names, d.name) {
			continue
		}
		shares := d.kind != Exclusive && c.Kind == d.kind && c.Parent == ID{}
		switch {
		case c.Kind == Break:
			full = append(full, span{c.Asked, later(c.Asked, c.Ended).Add(max(res.run.TTL, res.run.Guard))})
		case shares && c.held():
			seats = append(seats, res.occupied(c))
		case c.held():
			full = append(full, res.occupied(c))
		}
		// Room among those that share is not for a caller behind one that does not.
		if d.kind != Exclusive && !shares && c.Waits {
			full = append(full, res.wait(c))
		}
	}
	if d.kind == Semaphore {
		full = append(full, overlaps(d.limit, seats)...)
	}
	return merge(full)
}

// occupied is when a hold had its keys. A renewal can prolong them and still
// come too late for its lease, so a client that is slow to unlock counts as if
// it had crashed when it was last seen alive.
func (res *Result) occupied(c *Call) span {
	end := later(c.heldUntil(), earlier(c.Ended, c.Alive.Add(res.run.TTL)))
	return span{c.Granted, later(end, c.lingersUntil())}
}

// abandoned is when keys may be left of a client that stopped, be it holding a
// name or halfway through an attempt: for one TTL, and no longer.
func (res *Result) abandoned() []span {
	var spans []span
	for _, f := range res.run.Faults {
		if f.Effect == Paused || f.Effect == Killed {
			spans = append(spans, span{f.From, f.From.Add(res.run.TTL)})
		}
	}
	return spans
}

// absences is when a client was in no state to take a grant.
func (res *Result) absences(c *Call) []span {
	var spans []span
	for _, f := range res.run.Faults {
		switch {
		case !f.strikes(c):
		case f.Effect == Paused:
			spans = append(spans, span{f.From, f.To})
		case f.Effect == Killed:
			spans = append(spans, span{f.From, res.end})
		}
	}
	return spans
}

// disturbance is a fault with its aftermath. A node is sound again one TTL after
// a fault, when its orphans have expired, and once it is past the guard.
func (r *Run) disturbance(f Fault) span {
	recovery := r.TTL
	if f.Effect == Forgetful {
		recovery = max(recovery, r.Guard+uptimeError)
	}
	return span{f.From, f.To.Add(recovery)}
}

// withoutMajority is when too few nodes were sound.
func (res *Result) withoutMajority() []span {
	r := res.run
	unsound := make([][]span, r.Nodes)
	for _, f := range r.Faults {
		for _, node := range f.Nodes {
			unsound[node] = append(unsound[node], r.disturbance(f))
			if f.Effect == Forgetful && r.RejoinWithin > 0 {
				unsound[node] = append(unsound[node], res.outage(f, node))
			}
		}
	}

	var outages []span
	for _, spans := range unsound {
		outages = append(outages, merge(spans)...)
	}
	return overlaps(r.Nodes-r.Nodes/2, outages)
}
