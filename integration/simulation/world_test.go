package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quorum/quorum/internal/history"
	"github.com/quorum/quorum/internal/memnode"
	"github.com/quorum/quorum/internal/workload"
)

// A world is a schedule being played.
type world struct {
	schedule
	t         *testing.T
	start     time.Time
	addresses []atomic.Pointer[memnode.Node] // where each node's address leads
	handles   chan workload.Handle
	log       history.Log
	running   sync.WaitGroup

	// Only the goroutine that plays the schedule uses these.
	dice     dice
	servers  []*memnode.Node // also those that no address leads to any more
	clients  []*client       // the newest on each host
	launched []*client
	told     []history.Fault
}

// simulate plays s in a bubble of fake time, which no goroutine may outlive.
func simulate(t *testing.T, s schedule) (result *history.Result) {
	defer func() {
		if result == nil {
			t.Logf("seed %d did not finish", s.seed)
		}
	}()
	synctest.Test(t, func(t *testing.T) {
		hung := time.AfterFunc(s.length+s.longTTL+time.Minute, func() { panic(fmt.Sprintf("seed %d: a client hangs", s.seed)) })
		defer hung.Stop()
		w := &world{
			schedule: s, t: t, start: time.Now(), dice: newDice(s.seed, 1), handles: make(chan workload.Handle),
			addresses: make([]atomic.Pointer[memnode.Node], len(s.nodes)), clients: make([]*client, len(s.hosts)),
		}
		result = w.play().Check()
	})
	return result
}

func (w *world) elapsed() time.Duration { return time.Since(w.start) }

func (w *world) play() *history.Run {
	for node := range w.nodes {
		w.startServer(node, time.Hour)
	}
	for host := range w.hosts {
		w.launch(host)
	}
	var steps []step
	for _, f := range w.faults {
		steps = append(steps, w.steps(f)...)
	}
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })
	for _, step := range steps {
		time.Sleep(step.at - w.elapsed())
		step.do()
	}
	time.Sleep(w.length - w.elapsed())
	for _, c := range w.clients {
		// Clients that die leave it to the keys' TTLs to clean up.
		c.dead.Store(w.seed%2 == 0)
		c.stop()
	}
	w.running.Wait()

	// The note of a minimum hold lasts for a TTL beyond that hold, and a tombstone for a guard.
	time.Sleep(max(w.longTTL+w.pace, w.guard, w.queueLife()) + 2*w.latency)
	w.tellOfLasting()
	run := &history.Run{
		Seed: w.seed, Nodes: len(w.nodes), TTL: w.longTTL, Guard: w.guard,
		GrantWithin: w.grantWithin(), RejoinWithin: w.rejoinWithin(), Faults: w.told, Calls: w.log.Calls(),
	}
	for node := range w.nodes {
		run.Keys = append(run.Keys, w.server(node).Keys())
	}
	for _, server := range w.servers {
		server.Stop()
	}
	return run
}

func (w *world) server(node int) *memnode.Node { return w.addresses[node].Load() }

// startServer points a node's address at a new server. The old one stays up.
func (w *world) startServer(node int, uptime time.Duration) *memnode.Node {
	now := func() time.Time { return w.nodes[node].now(w.start) }
	server := memnode.New(memnode.Config{Now: now, Uptime: uptime})
	w.replicate(server)
	w.servers = append(w.servers, server)
	w.addresses[node].Store(server)
	return server
}

// replicate gives a server that has just started its replica, if the fleet has any.
func (w *world) replicate(server *memnode.Node) {
	if w.has(promote, resync) {
		server.AttachReplica()
	}
}
