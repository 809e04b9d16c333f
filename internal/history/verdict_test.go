package history_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/history"
)

func unlockedAt(ms int) func(*history.Call) { return func(c *history.Call) { c.Unlocked = at(ms) } }

func lost(c *history.Call) { c.Lost = true }

func refusal(from, to int, why history.Refusal) history.Call {
	return hold("w", from, to, refused, func(c *history.Call) { c.Refusal = why })
}

// service is a run without a bound on waits.
func service(c calls, f faults) *history.Run {
	r := run(c, f)
	r.GrantWithin = 0
	return r
}

func TestWorkPastItsLease(t *testing.T) {
	late := func(unlocked int, edits ...func(*history.Call)) history.Call {
		return hold("p", 0, unlocked, append(edits, expiring, unlockedAt(unlocked))...)
	}
	next, fencedNext := hold("q", 1000, 1100), hold("q", 1000, 1100, fence(8))
	pause := faults{onClient(history.Paused, 500, 3000, "p")}
	for name, tc := range map[string]struct {
		calls   calls
		faults  faults
		want    history.Rule
		excused int
	}{
		"into a successor's":         {calls{late(1001), next}, nil, history.Overrun, 0},
		"with a token":               {calls{late(1001, fence(7)), fencedNext}, nil, "", 1},
		"only the successor's token": {calls{late(1001), fencedNext}, nil, history.Overrun, 0},
		"ended before the successor": {calls{late(1000), next}, nil, "", 0},
		"no successor":               {calls{late(5000), hold("q", 1000, 1100, of("b"))}, nil, "", 0},
		"among readers":              {calls{late(5000, reading), hold("q", 1000, 1100, reading)}, nil, "", 0},
		"a reader into a writer's":   {calls{late(5000, reading), hold("r", 995, 996, reading), next}, nil, history.Overrun, 0},
		"another slot":               {calls{late(5000, slot(0)), hold("q", 1000, 1100, slot(1))}, nil, "", 0},
		"the same slot":              {calls{late(5000, slot(1)), hold("q", 1000, 1100, slot(1))}, nil, history.Overrun, 0},
		"one name of several":        {calls{late(5000, of("b", "a")), next}, nil, history.Overrun, 0},
		"killed":                     {calls{hold("p", 0, 0, unfinished, expiring), next}, nil, "", 0},

		"paused without a token":       {calls{late(3001), next}, pause, history.Overrun, 0},
		"paused before its token":      {calls{late(3001), fencedNext}, pause, "", 1},
		"paused, and went on":          {calls{late(4500), fencedNext}, pause, history.Overrun, 0},
		"paused, and never has tokens": {calls{hold("p", -9, -8, numbered, unlockedAt(-8)), late(3001), fencedNext}, pause, history.Overrun, 0},
		"a paused reader":              {calls{late(3001, reading), next}, pause, "", 1},
		"a paused reader that went on": {calls{late(4500, reading), next}, pause, history.Overrun, 0},
		"another reader was paused":    {calls{late(3001, reading), next}, faults{onClient(history.Paused, 500, 3000, "x")}, history.Overrun, 0},
	} {
		t.Run(name, func(t *testing.T) {
			r := service(tc.calls, tc.faults)
			expect(t, r, tc.want)
			if got := r.Check().Excused; len(got) != tc.excused {
				t.Errorf("excused: %v", got)
			}
		})
	}
}

func TestExclusionMatchesAComparisonOfAllPairs(t *testing.T) {
	kinds := []func(*history.Call){numbered, reading, reading, slot(0), slot(1)}
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		var holds calls
		for i, from := range random.Perm(100)[:8] {
			holds = append(holds, hold(fmt.Sprint(i), from, from+1+random.IntN(20), kinds[random.IntN(len(kinds))]))
		}
		var want, got []string
		for _, a := range holds {
			if slices.ContainsFunc(holds, func(b history.Call) bool {
				shares := a.Kind == b.Kind && (a.Kind == history.Read || a.Slot != b.Slot)
				return !shares && b.Granted.After(a.Granted) && b.Granted.Before(a.Ended)
			}) {
				want = append(want, a.ID.Client)
			}
		}
		for _, v := range service(holds, nil).Check().Violations {
			got = append(got, v.Calls[0].ID.Client)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Fatalf("seed %d: reported %v, want %v", seed, got, want)
		}
	}
}

func TestUngrantedNames(t *testing.T) {
	other, clean := hold("o", 0, 1, of("b")), hold("p", 0, 10, unlockedAt(10))
	for name, tc := range map[string]struct {
		calls, attempts calls
		listed          bool
	}{
		"never granted":            {calls{other, refusal(0, 1, history.Held)}, nil, true},
		"a wait that never ended":  {calls{other}, calls{refusal(0, 1, history.NoQuorum)}, true},
		"granted later":            {calls{refusal(0, 5000, history.NoQuorum), hold("p", 6000, 6001)}, nil, false},
		"not granted again":        {calls{clean, refusal(20, 5000, history.NoQuorum)}, nil, true},
		"held after a loss":        {calls{hold("p", 0, 10, lost, unlockedAt(10)), refusal(20, 5000, history.Held)}, nil, true},
		"a minimum hold":           {calls{clean, refusal(5000, 5001, history.Held)}, nil, false},
		"a shutdown":               {calls{hold("p", 0, 5000), refusal(0, 5010, history.Canceled)}, nil, false},
		"a call during a shutdown": {calls{other, refusal(0, 1, history.Canceled)}, nil, false},
	} {
		r := service(tc.calls, nil)
		r.Attempts = tc.attempts
		if res := r.Check(); (len(res.Ungranted) == 1) != tc.listed || !res.Passed() {
			t.Errorf("%s: %+v, %v", name, res.Ungranted, res.Err())
		}
	}
}

func TestCostSetsTheDisturbedCallsApart(t *testing.T) {
	res := service(calls{
		hold("p", 2, 3, waitingSince(0)),
		hold("q", 4500, 5100, lost), refusal(5200, 5500, history.NoQuorum), hold("r", 6900, 6901, waitingSince(6200)),
	}, faults{onNodes(history.Unreachable, 5000, 5500, 0, 1)}).Check()
	const ms = time.Millisecond
	calm := history.Cost{Calls: 1, MedianWait: 2 * ms, P99Wait: 2 * ms, LongestWait: 2 * ms}
	disturbed := history.Cost{Calls: 3, Refused: 1, Lost: 1, MedianWait: 300 * ms, P99Wait: 700 * ms, LongestWait: 700 * ms}
	if res.Calm != calm || res.Disturbed != disturbed {
		t.Errorf("calm %+v, disturbed %+v", res.Calm, res.Disturbed)
	}
}

func TestNeitherAnEmptyRunNorAFailedCommandPasses(t *testing.T) {
	failed := service(calls{hold("p", 0, 1)}, nil)
	failed.Failure = "exit status 3"
	if service(nil, nil).Check().Passed() || failed.Check().Passed() {
		t.Error("passed")
	}
}
