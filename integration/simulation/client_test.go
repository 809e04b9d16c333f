package simulation

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/internal/history"
	"github.com/quorum/quorum/internal/workload"
	"github.com/quorum/quorum/redlock"
)

// A client is one process.
type client struct {
	profile
	world             *world
	host              int
	name              string
	started, replaced time.Duration // replaced is 0 until then
	struck            bool          // a fault has ended it
	routes            []*route
	stop              context.CancelFunc // its callers
	close             context.CancelFunc // its coordinator
	graceful          atomic.Bool        // it closes by Shutdown
	// dead silences its reports and its connections in one step. Its goroutines
	// still have to wind down, but nothing that they do is seen.
	dead atomic.Bool
}

func clientName(launch, host int) string { return fmt.Sprintf("c%d@%d", launch, host) }

// launch starts a client, in place of the one that the host has.
func (w *world) launch(host int) {
	if old := w.clients[host]; old != nil {
		old.replaced = w.elapsed()
		if !old.struck {
			w.tell(fault{kind: exit, from: old.replaced, to: old.replaced}, old.name)
		}
		old.stop()
	}
	c := &client{
		profile: w.profiles[len(w.launched)%len(w.profiles)],
		world:   w, host: host, name: clientName(len(w.launched), host), started: w.elapsed(),
	}
	w.clients[host], w.launched = c, append(w.launched, c)

	var pools []*redis.Pool
	for node := range w.nodes {
		r := newRoute(c, node)
		c.routes, pools = append(c.routes, r), append(pools, &redis.Pool{DialContext: r.dial})
	}
	locks, err := redlock.New(pools, c.options()...)
	if err != nil {
		w.t.Fatal(err)
	}
	c.run(locks)
}

func (c *client) clock() hostClock { return hostClock{c.world, c.host} }

func (c *client) options() []redlock.Option {
	w := c.world
	opts := append(workload.Options(c.terms),
		redlock.WithOwner(c.name), redlock.WithClock(c.clock()), redlock.WithDriftFactor(w.drift),
		redlock.WithLogger(slog.New(slog.DiscardHandler)))
	if c.nodeTimeout != 0 {
		opts = append(opts, redlock.WithNodeTimeout(c.nodeTimeout))
	}
	if c.noQueue {
		opts = append(opts, redlock.WithoutQueue(), redlock.WithRetryDelay(w.pace/20))
	}
	switch {
	case c.noGuard:
		opts = append(opts, redlock.WithRestartGuard(0))
	case w.guard != defaultGuard:
		opts = append(opts, redlock.WithRestartGuard(w.guard))
	}
	return append(opts, w.options...)
}

func (c *client) run(locks *redlock.Coordinator) {
	w := c.world
	calling, stop := context.WithCancel(context.Background())
	open, closeLocks := context.WithCancel(context.Background())
	c.stop, c.close = stop, closeLocks
	w.running.Go(func() {
		<-open.Done()
		if !c.graceful.Load() {
			locks.Close()
			return
		}
		ctx, cancel := context.WithTimeout(context.Background(), w.shutdownTime())
		defer cancel()
		_ = locks.Shutdown(ctx)
	})
	w.running.Go(func() {
		defer closeLocks()
		workload.Run(calling, locks, workload.Config{
			Client: c.name, Seed: w.seed, Workers: w.workers, Mix: w.mix, Handles: w.handles,
			TTL: w.pace, Defaults: c.terms, LongTTL: w.longTTL, MinHold: w.pace * 3 / 4,
			Remaining: c.clock().remaining,
			Pause:     func(usual time.Duration) time.Duration { return w.pause(w.elapsed(), usual) },
			Record: func(call history.Call) {
				if !c.dead.Load() {
					w.log.Record(call)
				}
			},
		})
	})
}
