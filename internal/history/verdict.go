package history

import (
	"fmt"
	"time"
)

// examplesShown keeps a verdict on one screen.
const examplesShown = 3

// Verdict returns the lines that tell a service's owner what to act on. They may
// hold any text that a client recorded.
func (res *Result) Verdict() []string {
	var v verdict
	holds := res.Holds[Exclusive] + res.Holds[Read] + res.Holds[Semaphore]
	outcome := "FAIL"
	if res.Passed() {
		outcome = "PASS"
	}
	v.linef("%s: %s (%d fenced) of %s, under %s", outcome, count(holds, "hold"), res.Fenced, count(len(res.Tracks), "name"), count(len(res.run.Faults), "fault"))
	if res.run.Failure != "" {
		v.linef("the command failed: %s", res.run.Failure)
	}
	for _, group := range res.ByRule() {
		v.section(group[0].Rule.Title(), len(group), func(i int) string { return res.example(group[i]) })
		v.linef("  %s", group[0].Rule.Advice())
	}
	for _, rule := range []Rule{Exclusion, Overrun} {
		if !res.Broke(rule) {
			v.linef("%s: none", rule.Title())
		}
	}
	if len(res.Excused) > 0 {
		v.section("overruns that are no violation", len(res.Excused), func(i int) string { return res.example(res.Excused[i]) })
	}
	v.section("names that stayed ungranted", len(res.Ungranted), func(i int) string {
		u := res.Ungranted[i]
		text := fmt.Sprintf("%q from %s to %s, last refusal: %s", u.Name, res.clock(u.From), res.clock(u.To), u.Refusal)
		if !u.Disturbed {
			text += ", which no fault accounts for"
		}
		return text
	})
	v.linef("cost of the faults: %s lost", count(res.Lost, "lease"))
	v.linef("  under faults: %v", res.Disturbed)
	v.linef("  otherwise:    %v", res.Calm)
	if res.run.Torn > 0 {
		v.linef("dropped from the history: %s", count(res.run.Torn, "torn line"))
	}
	if res.run.Replay != "" {
		v.linef("replay: %s", res.run.Replay)
	}
	return v
}

func (res *Result) example(v Violation) string {
	if v.From.IsZero() {
		return v.What
	}
	return fmt.Sprintf("at %s, %s", res.clock(v.From), v.What)
}

func (c Cost) String() string {
	if c.Calls == 0 {
		return "no calls"
	}
	const precision = 100 * time.Microsecond
	return fmt.Sprintf("%s, %d refused; waits: median %v, 99th percentile %v, longest %v",
		count(c.Calls, "call"), c.Refused, c.MedianWait.Round(precision), c.P99Wait.Round(precision), c.LongestWait.Round(precision))
}

type verdict []string

func (v *verdict) linef(format string, args ...any) { *v = append(*v, fmt.Sprintf(format, args...)) }

func (v *verdict) section(title string, n int, example func(i int) string) {
	if n == 0 {
		v.linef("%s: none", title)
		return
	}
	v.linef("%s: %d", title, n)
	for i := range min(n, examplesShown) {
		v.linef("  %s", example(i))
	}
	if n > examplesShown {
		v.linef("  and %d more", n-examplesShown)
	}
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
