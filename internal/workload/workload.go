// Package workload is the client of every chaos run: a seeded loop over all
// kinds of lock, on few names, that reports to a history.
package workload

import (
	"context"
	"errors"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorum/quorum/internal/history"
	"github.com/quorum/quorum/redlock"
)

// Config describes one client.
type Config struct {
	Client  string // unique in the run
	Seed    uint64 // may be the same for all clients
	Workers int    // concurrent callers
	// TTL is the coordinator's. It sets the pace: most holds take up to a tenth
	// of it and some up to two TTLs, and a caller waits for up to ten.
	TTL time.Duration
	// Mix is what the callers draw from. The default is [Everything].
	Mix    []Operation
	Record func(history.Call)
	// Remaining is the true time left until an instant on the coordinator's
	// clock. The default is [time.Until].
	Remaining func(time.Time) time.Duration
}

// Run calls on locks until ctx ends, and returns when all that it held is unlocked.
func Run(ctx context.Context, locks *redlock.Coordinator, cfg Config) {
	if cfg.Mix == nil {
		cfg.Mix = Everything
	}
	if cfg.Remaining == nil {
		cfg.Remaining = time.Until
	}
	client := fnv.New64()
	_, _ = client.Write([]byte(cfg.Client))
	seeds := rand.New(rand.NewPCG(cfg.Seed, client.Sum64()))

	var calls atomic.Int64
	var workers sync.WaitGroup
	for range cfg.Workers {
		w := (&worker{Config: cfg, locks: locks, calls: &calls, random: seeds}).fork()
		workers.Go(func() {
			for sleep(ctx, w.upTo(w.TTL/4)) {
				w.Mix[w.random.IntN(len(w.Mix))](w, ctx)
			}
		})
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
func (w *worker) patience(ctx context.Context) (context.Context, context.CancelFunc) {
	if w.oneIn(5) {
		return context.WithTimeout(ctx, w.upTo(w.TTL/2))
	}
	return context.WithTimeout(ctx, 10*w.TTL)
}

// options now and then shortens the TTL, or makes the lease one that runs out.
func (w *worker) options() []redlock.LockOption {
	var opts []redlock.LockOption
	if w.oneIn(4) {
		opts = append(opts, redlock.WithTTL(w.TTL/2))
	}
	switch w.random.IntN(10) {
	case 0, 1:
		opts = append(opts, redlock.WithoutRenewal())
	case 2:
		opts = append(opts, redlock.WithMaxHold(w.TTL))
	}
	return opts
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

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
