package history

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	violationsShown = 5
	timelineWidth   = 60
)

// String sums up the evidence in one line.
func (res *Result) String() string {
	return fmt.Sprintf("%d exclusive, %d read and %d semaphore holds (%d fenced, %d lost) under %d faults; longest stall %v",
		res.Holds[Exclusive], res.Holds[Read], res.Holds[Semaphore], res.Fenced, res.Lost,
		len(res.run.Faults), res.LongestStall.Round(time.Millisecond))
}

// Err is nil for a run that kept every rule. Otherwise its text gives the seed,
// the schedule of faults, and the first violations, each on a timeline.
func (res *Result) Err() error {
	if len(res.Violations) == 0 {
		return nil
	}
	r := res.run
	var b strings.Builder
	fmt.Fprintf(&b, "seed %d: %d violation(s) on %d node(s), TTL %v, guard %v\n%v\n\nfaults:\n",
		r.Seed, len(res.Violations), r.Nodes, r.TTL, r.Guard, res)
	faults := slices.SortedStableFunc(slices.Values(r.Faults), func(a, b Fault) int { return a.From.Compare(b.From) })
	for _, f := range faults {
		fmt.Fprintf(&b, "  %10s to %10s  %v\n", res.clock(f.From), res.clock(f.To), f)
	}
	for _, v := range res.Violations[:min(violationsShown, len(res.Violations))] {
		fmt.Fprintf(&b, "\n%s: %s\n", v.Rule, v.What)
		res.drawTimeline(&b, v.Calls, faults)
	}
	return errors.New(b.String())
}

func (f Fault) String() string {
	text := f.What
	if len(f.Nodes) > 0 {
		text += fmt.Sprintf(", nodes %v", f.Nodes)
	}
	if f.Client != "" {
		text += ", client " + f.Client
	}
	return text
}

// drawTimeline draws waits (.), holds (#), work past its lease (!), and the
// faults (x) from a TTL before.
func (res *Result) drawTimeline(b *strings.Builder, calls []*Call, faults []Fault) {
	if len(calls) == 0 {
		return
	}
	window := res.wait(calls[0])
	for _, c := range calls {
		window = span{earlier(window.from, c.Asked), later(window.to, later(c.Unlocked, later(res.wait(c).to, c.heldUntil())))}
	}
	window.from = window.from.Add(-res.run.TTL)

	fmt.Fprintf(b, "  %-*s%*s\n", timelineWidth/2+1, res.clock(window.from), timelineWidth/2+1, res.clock(window.to))
	for _, c := range calls {
		row := blankRow()
		paint(row, window, res.wait(c), '.')
		if c.Unlocked.After(c.LeaseEnd()) {
			paint(row, window, span{c.LeaseEnd(), c.Unlocked}, '!')
		}
		if c.held() {
			paint(row, window, span{c.Granted, c.heldUntil()}, '#')
		}
		fmt.Fprintf(b, "  |%s| %s\n", row, res.describe(c))
	}
	for _, f := range faults {
		if lasted := (span{f.From, later(f.From, f.To)}); !lasted.to.Before(window.from) && !lasted.from.After(window.to) {
			row := blankRow()
			paint(row, window, lasted, 'x')
			fmt.Fprintf(b, "  |%s| %v\n", row, f)
		}
	}
}

func blankRow() []byte { return slices.Repeat([]byte{' '}, timelineWidth) }

func paint(row []byte, window, s span, mark byte) {
	column := func(t time.Time) int {
		return min(max(0, int(t.Sub(window.from)*timelineWidth/(window.to.Sub(window.from)+1))), timelineWidth-1)
	}
	for i := column(s.from); i <= column(s.to); i++ {
		row[i] = mark
	}
}

func (res *Result) describe(c *Call) string {
	text := fmt.Sprintf("%v %s %q asked %s", c.ID, c.Kind, c.Names, res.clock(c.Asked))
	if c.held() {
		text += fmt.Sprintf(", granted %s, seen alive %s, valid until %s", res.clock(c.Granted), res.clock(c.Alive), res.clock(c.Until))
		if c.Kind == Semaphore {
			text += fmt.Sprintf(", slot %d", c.Slot)
		}
	}
	if c.Parent != (ID{}) {
		text += fmt.Sprintf(", inside %v", c.Parent)
	}
	return text + ", ended " + res.clock(c.Ended)
}

// clock gives a time as the seconds since the run's start.
func (res *Result) clock(t time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return fmt.Sprintf("%.4fs", t.Sub(res.start).Seconds())
}
