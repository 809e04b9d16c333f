// Package workload is the client of every chaos run: a seeded loop over all
// kinds of lock, on few names, that reports to a history.
package workload

import (
	"cmp"
	"context"
	"errors"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorum/quorum/internal/backoff"
	"github.com/quorum/quorum/internal/history"
	"github.com/quorum/quorum/redlock"
)

// Config describes one client.
type Config struct {
	Client  string // unique in the run
	Seed    uint64 // may be the same for all clients
	Workers int    // concurrent callers
	// TTL sets the pace: most holds take up to a tenth of it and some up to three
	// TTLs, and a caller waits for up to ten.
	TTL time.Duration
	// Defaults are the terms that the coordinator was given, by [Options]. The
	// default is TTL alone.
	Defaults history.Terms
	// LongTTL and MinHold, if they are set, are what some calls ask for.
	LongTTL, MinHold time.Duration
	// Mix is what the callers draw from. The default is [Everything].
	Mix    []Operation
	Record func(history.Call)
	// Handles, if it is set, is shared by the clients that resume each other's leases.
	Handles chan Handle
	// Remaining is the true time left until an instant on the coordinator's
	// clock. The default is [time.Until].
	Remaining func(time.Time) time.Duration
	// Pause, if it is set, changes how long a caller waits before its next operation.
	Pause func(usual time.Duration) time.Duration
}

// Run calls on locks until ctx ends, and returns when all that it held is unlocked.
func Run(ctx context.Context, locks *redlock.Coordinator, cfg Config) {
	if cfg.Mix == nil {
		cfg.Mix = Everything
	}
	if cfg.Remaining == nil {
		cfg.Remaining = time.Until
	}
	if cfg.Pause == nil {
		cfg.Pause = func(usual time.Duration) time.Duration { return usual }
	}
	cfg.Defaults.TTL = cmp.Or(cfg.Defaults.TTL, cfg.TTL)
	client := fnv.New64()
	_, _ = client.Write([]byte(cfg.Client))
	seeds := rand.New(rand.NewPCG(cfg.Seed, client.Sum64()))

	var calls atomic.Int64
	var workers sync.WaitGroup
	first := &worker{Config: cfg, locks: locks, calls: &calls, random: seeds}
	for range cfg.Workers {
		w := first.fork()
		workers.Go(func() {
			for backoff.Sleep(ctx.Done(), w.Pause(w.upTo(w.TTL/4))) {
				w.Mix[w.random.IntN(len(w.Mix))](w, ctx)
			}
		})
	}
	if cfg.Handles != nil {
		first.together(resumers, func(w *worker) { w.standBy(ctx) })
	}
	workers.Wait()
}

// worker is one goroutine's share of a client.
type worker struct {
	Config
	locks  *redlock.Coordinator
	calls  *atomic.Int64
	random *rand.Rand
}

func (w *worker) fork() *worker {
	child := *w
	child.random = rand.New(rand.NewPCG(w.random.Uint64(), w.random.Uint64()))
	return &child
}

func (w *worker) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func (w *worker) upTo(d time.Duration) time.Duration {
	return time.Duration(w.random.Int64N(int64(d)))
}

// patience bounds a wait. Some end early, to leave the queue in mid-wait.
func (w *worker) patience() time.Duration {
	if w.oneIn(5) {
		return w.upTo(w.TTL / 2)
	}
	return 10 * w.TTL
}

// together runs f on n workers at once.
func (w *worker) together(n int, f func(*worker)) {
	var running sync.WaitGroup
	for range n {
		child := w.fork()
		running.Go(func() { f(child) })
	}
	running.Wait()
}

// ask reports a call that is about to be made.
func (w *worker) ask(c history.Call) *history.Call {
	c.ID = history.ID{Client: w.Client, Seq: int(w.calls.Add(1))}
	c.Asked = time.Now()
	w.Record(c)
	return &c
}

// finish reports the end of a call, unless that is known, and a strange error.
func (w *worker) finish(c *history.Call, err error) {
	if c.Ended.IsZero() {
		c.Ended = time.Now()
	}
	w.note(c, err)
	w.Record(*c)
}

var expected = []error{
	redlock.ErrHeld, redlock.ErrNoQuorum, redlock.ErrLost, redlock.ErrClosed, context.Canceled, context.DeadlineExceeded,
}

func (w *worker) note(c *history.Call, err error) {
	c.Lost = c.Lost || errors.Is(err, redlock.ErrLost)
	if err != nil && !slices.ContainsFunc(expected, func(e error) bool { return errors.Is(err, e) }) {
		c.Error = err.Error()
	}
}
