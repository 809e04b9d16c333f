package history_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/history"
)

type (
	calls  = []history.Call
	faults = []history.Fault
)

func at(ms int) time.Time {
	return time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(ms) * time.Millisecond)
}

// hold is an exclusive hold of "a" that was unlocked in good time.
func hold(client string, from, to int, edits ...func(*history.Call)) history.Call {
	c := history.Call{
		ID: history.ID{Client: client}, Kind: history.Exclusive, Names: []string{"a"},
		Asked: at(from), Granted: at(from), Alive: at(from), Until: at(to + 500), Ended: at(to),
	}
	for _, edit := range edits {
		edit(&c)
	}
	return c
}

func reading(c *history.Call)    { c.Kind = history.Read }
func expiring(c *history.Call)   { c.Until = at(990) }
func insideP(c *history.Call)    { c.Parent = history.ID{Client: "p"} }
func unfinished(c *history.Call) { c.Ended = time.Time{} }

func aliveAt(ms int) func(*history.Call) { return func(c *history.Call) { c.Alive = at(ms) } }
func fence(n uint64) func(*history.Call) { return func(c *history.Call) { c.Fence = n } }
func of(names ...string) func(*history.Call) {
	return func(c *history.Call) { c.Names = names }
}

func slot(n int) func(*history.Call) {
	return func(c *history.Call) { c.Kind, c.Limit, c.Slot = history.Semaphore, 2, n }
}

func waitingSince(ms int) func(*history.Call) {
	return func(c *history.Call) { c.Waits, c.Asked = true, at(ms) }
}

func refused(c *history.Call) { c.Granted, c.Alive, c.Until = time.Time{}, time.Time{}, time.Time{} }

func onNodes(effect history.Effect, from, to int, nodes ...int) history.Fault {
	return history.Fault{What: "outage", Effect: effect, Nodes: nodes, From: at(from), To: at(to)}
}

func onClient(effect history.Effect, from, to int, client string) history.Fault {
	return history.Fault{What: "signal", Effect: effect, Client: client, From: at(from), To: at(to)}
}

func run(c calls, f faults) *history.Run {
	return &history.Run{Seed: 42, Nodes: 3, TTL: time.Second, Guard: time.Second, GrantWithin: 100 * time.Millisecond, Calls: c, Faults: f}
}

func expect(t *testing.T, r *history.Run, want history.Rule) {
	t.Helper()
	res := r.Check()
	other := slices.ContainsFunc(res.Violations, func(v history.Violation) bool { return v.Rule != want })
	if other || res.Broke(want) != (want != "") {
		t.Errorf("want the broken rule to be %q, got: %v", want, res.Err())
	}
}

func TestSafety(t *testing.T) {
	for name, tc := range map[string]struct {
		calls calls
		want  history.Rule
	}{
		"back to back":               {calls{hold("p", 0, 10), hold("q", 10, 20)}, ""},
		"two writers":                {calls{hold("q", 9, 20), hold("p", 0, 10)}, history.Exclusion},
		"different names":            {calls{hold("p", 0, 10), hold("q", 0, 10, of("b"))}, ""},
		"one name of several":        {calls{hold("p", 0, 10, of("b", "a")), hold("q", 5, 6)}, history.Exclusion},
		"a name given twice":         {calls{hold("p", 0, 10, of("a", "b", "a"))}, ""},
		"readers":                    {calls{hold("p", 0, 10, reading), hold("q", 5, 6, reading)}, ""},
		"writer under a long reader": {calls{hold("p", 0, 10, reading), hold("q", 1, 2, reading), hold("r", 5, 6)}, history.Exclusion},
		"different slots":            {calls{hold("p", 0, 10, slot(0)), hold("q", 0, 10, slot(1))}, ""},
		"a shared slot":              {calls{hold("p", 0, 10, slot(1)), hold("q", 5, 10, slot(1))}, history.Exclusion},
		"a slot past the limit":      {calls{hold("p", 0, 10, slot(2))}, history.Capacity},
		"re-entry":                   {calls{hold("p", 0, 10), hold("i", 1, 12, insideP)}, ""},
		"inner leases at once":       {calls{hold("p", 0, 10), hold("i", 1, 5, insideP), hold("j", 4, 6, insideP)}, history.Exclusion},
		"inner lease left exposed":   {calls{hold("p", 0, 10), hold("i", 1, 15, insideP), hold("q", 11, 20)}, history.Exclusion},

		"paused, and noticed on waking":  {calls{hold("p", 0, 5000, expiring), hold("q", 1000, 1100)}, ""},
		"paused, and trusted its lease":  {calls{hold("p", 0, 5000, expiring, aliveAt(4999)), hold("q", 1000, 1100)}, history.Exclusion},
		"killed, and succeeded in time":  {calls{hold("p", 0, 0, unfinished, expiring), hold("q", 1000, 1100)}, ""},
		"killed, and succeeded too soon": {calls{hold("p", 0, 0, unfinished, expiring), hold("q", 980, 1100)}, history.Exclusion},
		"over at the first look":         {calls{hold("p", 0, 10), hold("q", 5, 6, func(c *history.Call) { c.Alive = time.Time{} })}, ""},

		"tokens rise":           {calls{hold("p", 0, 1, fence(7)), hold("q", 2, 3), hold("r", 4, 5, fence(8))}, ""},
		"a token repeats":       {calls{hold("p", 0, 1, fence(7)), hold("q", 2, 3), hold("r", 4, 5, fence(7))}, history.Fencing},
		"a token falls":         {calls{hold("p", 0, 1, fence(7), of("b", "a")), hold("q", 2, 3, fence(6))}, history.Fencing},
		"tokens of other names": {calls{hold("p", 0, 1, fence(7), of("b")), hold("q", 2, 3, fence(6))}, ""},
		"an inner lease shares": {calls{hold("p", 0, 9, fence(7)), hold("i", 2, 3, fence(7), insideP)}, ""},
		"an inner lease strays": {calls{hold("p", 0, 9, fence(7)), hold("i", 2, 3, fence(8), insideP)}, history.Fencing},

		"a strange error": {calls{hold("p", 0, 1, func(c *history.Call) { c.Error = "boom" })}, history.Errors},
	} {
		t.Run(name, func(t *testing.T) { expect(t, run(tc.calls, nil), tc.want) })
	}
}

func TestProgress(t *testing.T) {
	grantedAt := func(ms int) history.Call { return hold("w", ms, ms+1, waitingSince(0)) }
	broken := hold("op", 0, 10, refused, func(c *history.Call) { c.Kind = history.Break })
	for name, tc := range map[string]struct {
		calls  calls
		faults faults
		want   history.Rule
	}{
		"no grant at all":         {calls{hold("p", 0, 1, refused)}, nil, history.Progress},
		"at the bound":            {calls{grantedAt(100)}, nil, ""},
		"past the bound":          {calls{grantedAt(101)}, nil, history.Progress},
		"behind holders":          {calls{hold("p", 90, 500), hold("q", 590, 900), grantedAt(990)}, nil, ""},
		"idle between holders":    {calls{hold("p", 0, 500), hold("q", 700, 900), grantedAt(901)}, nil, history.Progress},
		"behind another name":     {calls{hold("p", 0, 500, of("b")), grantedAt(500)}, nil, history.Progress},
		"gave up on a free name":  {calls{hold("p", 0, 1), hold("w", 0, 500, waitingSince(0), refused)}, nil, history.Progress},
		"never answered":          {calls{hold("p", 900, 901), hold("w", 0, 0, waitingSince(0), refused, unfinished)}, nil, history.Progress},
		"behind a tombstone":      {calls{broken, grantedAt(1100)}, nil, ""},
		"a tombstone that lasts":  {calls{broken, grantedAt(1200)}, nil, history.Progress},
		"behind an expired lease": {calls{hold("p", 0, 1500, expiring), grantedAt(1500)}, nil, history.Progress},
		"behind a slow unlock":    {calls{hold("p", 0, 1500, expiring, aliveAt(500)), grantedAt(1500)}, nil, ""},
		"a reader behind readers": {calls{hold("p", 0, 500, reading), hold("w", 500, 501, reading, waitingSince(0))}, nil, history.Progress},
		"a reader behind a waiting writer": {
			calls{hold("p", 0, 500, reading), hold("q", 500, 600, waitingSince(0)), hold("w", 600, 601, reading, waitingSince(1))}, nil, "",
		},
		"a slot is free":          {calls{hold("p", 0, 500, slot(0)), hold("w", 500, 501, slot(1), waitingSince(0))}, nil, history.Progress},
		"all slots are taken":     {calls{hold("p", 0, 500, slot(0)), hold("q", 0, 500, slot(1)), hold("w", 500, 501, slot(1), waitingSince(0))}, nil, ""},
		"a minority is down":      {calls{grantedAt(500)}, faults{onNodes(history.Unreachable, 0, 500, 0), onNodes(history.Forgetful, 0, 500, 0)}, history.Progress},
		"a majority is down":      {calls{grantedAt(1600)}, faults{onNodes(history.Unreachable, 0, 500, 0), onNodes(history.Unreachable, 0, 900, 2)}, ""},
		"slow after an outage":    {calls{grantedAt(1601)}, faults{onNodes(history.Unreachable, 0, 500, 0), onNodes(history.Unreachable, 0, 900, 2)}, history.Progress},
		"within the guard":        {calls{grantedAt(3600)}, faults{onNodes(history.Forgetful, 0, 500, 0, 1)}, ""},
		"slow after the guard":    {calls{grantedAt(3601)}, faults{onNodes(history.Forgetful, 0, 500, 0, 1)}, history.Progress},
		"a crash costs a TTL":     {calls{hold("p", 0, 0, unfinished), grantedAt(1500)}, faults{onClient(history.Killed, 400, 400, "p")}, ""},
		"a crash costs more":      {calls{hold("p", 0, 0, unfinished), grantedAt(1501)}, faults{onClient(history.Killed, 400, 400, "p")}, history.Progress},
		"the waiter is paused":    {calls{grantedAt(5000)}, faults{onClient(history.Paused, 0, 5000, "w")}, ""},
		"somebody else is paused": {calls{grantedAt(5000)}, faults{onClient(history.Paused, 0, 5000, "p")}, history.Progress},
		"the waiter is killed": {
			calls{hold("p", 9000, 9001), hold("w", 0, 0, waitingSince(0), refused, unfinished)}, faults{onClient(history.Killed, 50, 50, "w")}, "",
		},
	} {
		t.Run(name, func(t *testing.T) { expect(t, run(tc.calls, tc.faults), tc.want) })
	}
}

func TestLongestStallMatchesANaiveCount(t *testing.T) {
	const end = 6000
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		r := run(calls{hold("w", end, end, waitingSince(0))}, nil)
		var held [2 * end]bool
		var unsound [2 * end][3]bool
		for i := range random.IntN(6) {
			from, length := random.IntN(end), random.IntN(500)
			r.Calls = append(r.Calls, hold(string(rune('a'+i)), from, from+length+1))
			copy(held[from:], slices.Repeat([]bool{true}, length+1))
		}
		for range random.IntN(6) {
			from, length, node := random.IntN(end), random.IntN(500), random.IntN(3)
			r.Faults = append(r.Faults, onNodes(history.Unreachable, from, from+length, node))
			for ms := range length + 1000 {
				unsound[from+ms][node] = true
			}
		}
		stall, longest := 0, 0
		for ms := range end {
			stall++
			if u := unsound[ms]; held[ms] || u[0] && u[1] || u[0] && u[2] || u[1] && u[2] {
				stall = 0
			}
			longest = max(longest, stall)
		}
		if got, want := r.Check().LongestStall, time.Duration(longest)*time.Millisecond; got != want {
			t.Fatalf("seed %d: longest stall %v, want %v", seed, got, want)
		}
	}
}

func TestOnlyTheFenceCounterAndTheWitnessMayLast(t *testing.T) {
	r := run(calls{hold("p", 0, 1)}, nil)
	r.Keys = [][]string{{"redlock:fence"}, {"app:redlock:fence", "app:redlock:witness"}, nil}
	expect(t, r, "")
	r.Keys[2] = []string{"redlock:queue:a"}
	expect(t, r, history.Cleanup)
}

func TestReportGivesSeedScheduleAndTimeline(t *testing.T) {
	err := run(calls{hold("p", 0, 1000), hold("q", 500, 2000, waitingSince(450))},
		faults{onNodes(history.Forgetful, 200, 400, 0, 1), onClient(history.Killed, 9000, 9000, "q")}).Check().Err()
	for _, want := range []string{
		"seed 42",
		"0.2000s to    0.4000s  outage, nodes [0 1]",
		"9.0000s to    9.0000s  signal, client q",
		`exclusion: p#0 and q#0 both held "a" for 500ms`,
		"|                   #####################                    | p#0",
		"|                            .###############################| q#0",
		"|                       xxxxx                                | outage",
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Fatalf("no %q in:\n%v", want, err)
		}
	}
}
