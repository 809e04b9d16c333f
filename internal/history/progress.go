package history

import (
	"fmt"
	"slices"
	"time"
)

// uptimeError is how much younger than it is a client may take a node to be:
// INFO gives whole seconds, and the client takes one more off.
const uptimeError = 2 * time.Second

type span struct{ from, to time.Time }

// checkProgress finds the longest stretch of each wait that nothing excuses.
func (res *Result) checkProgress(holds map[string][]*Call) {
	if len(holds) == 0 {
		res.violate(Progress, "nothing was ever granted")
	}
	taken := res.taken(holds)
	outages := merge(append(res.withoutMajority(), res.abandoned()...))
	for i := range res.run.Calls {
		c := &res.run.Calls[i]
		if !c.Waits {
			continue
		}
		wait := res.wait(c)
		excuses := append(res.absences(c.ID.Client), within(outages, wait)...)
		for _, name := range c.Names {
			excuses = append(excuses, within(taken[name], wait)...)
		}
		stall := longestGap(wait, merge(excuses))
		length := stall.to.Sub(stall.from)
		res.LongestStall = max(res.LongestStall, length)
		if length > res.run.GrantWithin {
			res.violate(Progress, fmt.Sprintf("%v waited for %v from %s, with %q free and a majority able to vote; the bound is %v",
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

// taken is when each name was held, or may have borne a tombstone.
func (res *Result) taken(holds map[string][]*Call) map[string][]span {
	taken := map[string][]span{}
	for name, calls := range holds {
		for _, c := range calls {
			// A renewal can prolong keys and still come too late for its lease. A
			// client that is slow to unlock then counts as if it had crashed.
			lingers := earlier(c.Ended, c.Alive.Add(res.run.TTL))
			taken[name] = append(taken[name], span{c.Granted, later(c.heldUntil(), lingers)})
		}
	}
	for _, c := range res.run.Calls {
		if c.Kind == Break {
			name := c.Names[0]
			taken[name] = append(taken[name], span{c.Asked, later(c.Asked, c.Ended).Add(res.run.TTL)})
		}
	}
	for name, spans := range taken {
		taken[name] = merge(spans)
	}
	return taken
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
func (res *Result) absences(client string) []span {
	var spans []span
	for _, f := range res.run.Faults {
		switch {
		case f.Client != client:
		case f.Effect == Paused:
			spans = append(spans, span{f.From, f.To})
		case f.Effect == Killed:
			spans = append(spans, span{f.From, res.end})
		}
	}
	return spans
}

// withoutMajority is when too few nodes were sound. A node is sound again one
// TTL after a fault, when its orphans have expired, and once it is past the guard.
func (res *Result) withoutMajority() []span {
	r := res.run
	unsound := make([][]span, r.Nodes)
	for _, f := range r.Faults {
		recovery := r.TTL
		if f.Effect == Forgetful {
			recovery = max(recovery, r.Guard+uptimeError)
		}
		for _, node := range f.Nodes {
			unsound[node] = append(unsound[node], span{f.From, f.To.Add(recovery)})
		}
	}

	type change struct {
		at    time.Time
		sound int
	}
	var changes []change
	for _, spans := range unsound {
		for _, s := range merge(spans) {
			changes = append(changes, change{s.from, -1}, change{s.to, +1})
		}
	}
	slices.SortFunc(changes, func(a, b change) int { return a.at.Compare(b.at) })

	var spans []span
	sound := r.Nodes
	for i, c := range changes {
		if sound <= r.Nodes/2 {
			spans = append(spans, span{changes[i-1].at, c.at})
		}
		sound += c.sound
	}
	return spans
}

// merge sorts spans and joins those that touch, in place.
func merge(spans []span) []span {
	slices.SortFunc(spans, func(a, b span) int { return a.from.Compare(b.from) })
	merged := spans[:0]
	for _, s := range spans {
		if last := len(merged) - 1; last >= 0 && !s.from.After(merged[last].to) {
			merged[last].to = later(merged[last].to, s.to)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}

// within returns those of the merged spans that reach into window.
func within(merged []span, window span) []span {
	first, _ := slices.BinarySearchFunc(merged, window.from, func(s span, t time.Time) int { return s.to.Compare(t) })
	end, _ := slices.BinarySearchFunc(merged[first:], window.to, func(s span, t time.Time) int { return s.from.Compare(t) })
	return merged[first : first+end]
}

// longestGap returns the longest part of window that the merged spans leave open.
func longestGap(window span, merged []span) span {
	var longest span
	from := window.from
	for _, s := range slices.Concat(within(merged, window), []span{{window.to, window.to}}) {
		if s.from.Sub(from) > longest.to.Sub(longest.from) {
			longest = span{from, s.from}
		}
		from = later(from, s.to)
	}
	return longest
}
