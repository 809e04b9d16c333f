package chaostest

import (
	"strings"
	"sync"
	"time"

	"github.com/quorum/quorum/internal/chaos"
)

// A Fault is something that goes wrong.
type Fault string

// The faults.
const (
	Kill    Fault = "kill"    // the server dies, and comes back empty when healed
	Pause   Fault = "pause"   // the server stands still
	Restart Fault = "restart" // the server dies, and comes back empty at once
	Flush   Fault = "flush"   // the server is emptied, and its connections stay open
	Cut     Fault = "cut"     // the network drops all traffic
	Delay   Fault = "delay"   // a round trip takes from a fiftieth to a tenth of the TTL
	Freeze  Fault = "freeze"  // a process of [Cluster.Spawn] stands still while it holds a lock
)

// Inject strikes the nodes with a fault until heal is called, or the test ends.
// [Freeze] takes no nodes: it waits for a holder, and fails the test without one.
func (c *Cluster) Inject(fault Fault, nodes ...int) (heal func()) {
	c.t.Helper()
	faults, err := chaos.ParseFaults(string(fault))
	must(c.t, err)
	var undo func() error
	switch {
	case len(faults) != 1:
		c.t.Fatalf("chaostest: Inject takes one fault, not %q", fault)
	case faults[0].Name != chaos.Freeze.Name:
		undo, err = c.harness.Inject(faults[0], nodes...)
	case len(nodes) > 0:
		c.t.Fatal("chaostest: Freeze strikes a process; use Pause for nodes")
	default:
		_, undo, err = c.harness.FreezeHolder(c.t.Context(), c.harness.TTL+30*time.Second)
	}
	heal = c.atLatestOnCleanup(string(fault), undo)
	must(c.t, err)
	return heal
}

// Run injects the seed's schedule of the given faults for that long, on a
// minority, a majority and all of the nodes. It returns with every fault healed
// and every node voting. The default is all faults, with [Freeze] only after a
// [Cluster.Spawn].
func (c *Cluster) Run(length time.Duration, faults ...Fault) {
	c.t.Helper()
	if len(faults) == 0 {
		faults = []Fault{Kill, Pause, Restart, Flush, Cut, Delay}
		if c.spawned {
			faults = append(faults, Freeze)
		}
	}
	var names []string
	for _, fault := range faults {
		names = append(names, string(fault))
	}
	chosen, err := chaos.ParseFaults(strings.Join(names, ","))
	must(c.t, err)
	must(c.t, c.harness.Play(c.t.Context(), chosen, length, func(step string) { c.t.Log("chaostest:", step) }))
	must(c.t, c.harness.AwaitVotes(c.t.Context()))
}

// atLatestOnCleanup returns a function that calls finish once, and reports its error.
func (c *Cluster) atLatestOnCleanup(what string, finish func() error) func() {
	once := sync.OnceFunc(func() {
		if err := finish(); err != nil {
			c.t.Errorf("chaostest: %s: %v", what, err)
		}
	})
	c.t.Cleanup(once)
	return once
}
