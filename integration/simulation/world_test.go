package simulation

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/internal/history"
	"github.com/quorum/quorum/internal/memnode"
	"github.com/quorum/quorum/internal/workload"
	"github.com/quorum/quorum/redlock"
)

// probeInterval is the longest that a client takes to see a node's evictions.
const probeInterval = 5 * time.Second

// A world is a schedule being played.
type world struct {
	schedule
	t       *testing.T
	start   time.Time
	servers []*memnode.Node
	log     history.Log
	running sync.WaitGroup

	// Only the goroutine that plays the schedule uses these.
	dice     dice
	clients  []*client // the newest on each host
	launched int
	injected []history.Fault
}

// A client is one process.
type client struct {
	world  *world
	host   int
	name   string
	routes []*route
	stop   context.CancelFunc // its callers
	close  context.CancelFunc // its coordinator
	// dead silences its reports and its connections in one step. Its goroutines
	// still have to wind down, but nothing that they do is seen.
	dead atomic.Bool
}

// simulate plays s in a bubble of fake time, which no goroutine may outlive.
func simulate(t *testing.T, s schedule) (result *history.Result) {
	defer func() {
		if result == nil {
			t.Logf("seed %d did not finish", s.seed)
		}
	}()
	synctest.Test(t, func(t *testing.T) {
		hung := time.AfterFunc(s.length+time.Minute, func() { panic(fmt.Sprintf("seed %d: a client hangs", s.seed)) })
		defer hung.Stop()
		w := &world{schedule: s, t: t, start: time.Now(), dice: newDice(s.seed, 1), clients: make([]*client, len(s.hosts))}
		result = w.play().Check()
	})
	return result
}

func (w *world) elapsed() time.Duration { return time.Since(w.start) }

// nodeTimeout is the library's default.
func (w *world) nodeTimeout() time.Duration { return min(w.ttl/5, 500*time.Millisecond) }

func (w *world) play() *history.Run {
	for _, skew := range w.nodes {
		now := func() time.Time { return skew.now(w.start) }
		w.servers = append(w.servers, memnode.New(memnode.Config{Now: now, Uptime: time.Hour, Evicts: w.has(evict)}))
	}
	for host := range w.hosts {
		w.launch(host)
	}
	for _, step := range w.steps() {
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

	time.Sleep(max(w.ttl, w.queueLife()) + 2*w.latency)
	run := &history.Run{
		Seed: w.seed, Nodes: len(w.nodes), TTL: w.ttl, Guard: w.ttl, GrantWithin: w.grantWithin(),
		Faults: w.injected, Calls: w.log.Calls(),
	}
	for _, server := range w.servers {
		run.Keys = append(run.Keys, server.Keys())
		server.Stop()
	}
	return run
}

func (w *world) launch(host int) {
	w.launched++
	ctx, stop := context.WithCancel(context.Background())
	c := &client{world: w, host: host, name: fmt.Sprintf("c%d@%d", w.launched, host), stop: stop}
	w.clients[host] = c

	var pools []*redis.Pool
	for node := range w.servers {
		r := &route{client: c, node: node, dice: newDice(w.seed, w.dice.Uint64()), latency: w.latency/10 + w.dice.upTo(w.latency*9/10)}
		c.routes, pools = append(c.routes, r), append(pools, &redis.Pool{DialContext: r.dial})
	}
	clock := hostClock{w, host}
	locks, err := redlock.New(pools, append([]redlock.Option{
		redlock.WithTTL(w.ttl), redlock.WithOwner(c.name), redlock.WithClock(clock), redlock.WithLogger(slog.New(slog.DiscardHandler)),
	}, w.options...)...)
	if err != nil {
		w.t.Fatal(err)
	}
	// Only one goroutine calls Close. A second would wait on a mutex, and that
	// stops the bubble's clock.
	open, closeLocks := context.WithCancel(context.Background())
	c.close = closeLocks
	w.running.Go(func() {
		<-open.Done()
		locks.Close()
	})
	w.running.Go(func() {
		defer closeLocks()
		workload.Run(ctx, locks, workload.Config{
			Client: c.name, Seed: w.seed, Workers: w.workers, TTL: w.ttl, Mix: w.mix, Remaining: clock.remaining,
			Record: func(call history.Call) {
				if !c.dead.Load() {
					w.log.Record(call)
				}
			},
		})
	})
}
