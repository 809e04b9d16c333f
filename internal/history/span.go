package history

import (
	"slices"
	"time"
)

type span struct{ from, to time.Time }

func (s span) length() time.Duration { return s.to.Sub(s.from) }

func (c *Call) lease() span { return span{c.Granted, c.LeaseEnd()} }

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

// overlaps returns the times that at least n of the spans cover.
func overlaps(n int, spans []span) []span {
	type change struct {
		at    time.Time
		depth int
	}
	var changes []change
	for _, s := range spans {
		changes = append(changes, change{s.from, +1}, change{s.to, -1})
	}
	slices.SortFunc(changes, func(a, b change) int { return a.at.Compare(b.at) })

	var covered []span
	var depth int
	for i, c := range changes {
		if depth >= n {
			covered = append(covered, span{changes[i-1].at, c.at})
		}
		depth += c.depth
	}
	return covered
}
