package workload

import (
	"context"
	"time"

	"github.com/quorum/quorum/internal/backoff"
	"github.com/quorum/quorum/internal/history"
	"github.com/quorum/quorum/redlock"
)

// looksPerTTL is how often a holder looks at its lease: enough to see each renewal.
const looksPerTTL = 8

// take makes the call, works under the lease if there is one, and unlocks.
func (w *worker) take(ctx context.Context, c history.Call) {
	if call, lease := w.obtain(ctx, c, w.patience()); lease != nil {
		w.work(ctx, call, lease)
		w.finish(call, lease.Unlock(ctx))
	}
}

// obtain makes the call. The lease is nil if it was refused.
func (w *worker) obtain(ctx context.Context, c history.Call, patience time.Duration) (*history.Call, *redlock.Lease) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	call := w.ask(c)
	lease, err := w.request(ctx, c)
	w.answered(call, lease, err)
	return call, lease
}

// answered reports the outcome of a call, and whether it was granted.
func (w *worker) answered(c *history.Call, lease *redlock.Lease, err error) bool {
	if err != nil {
		w.finish(c, err)
		return false
	}
	w.granted(c, lease)
	return true
}

func (w *worker) granted(c *history.Call, lease *redlock.Lease) {
	c.Granted = time.Now()
	if c.Kind == history.Semaphore {
		c.Slot = lease.Slot()
	}
	w.look(c, lease)
}

// work keeps a lease for a while. The caller may unlock as soon as it returns.
func (w *worker) work(ctx context.Context, c *history.Call, lease *redlock.Lease) {
	if c.Kind == history.Exclusive && w.oneIn(2) {
		w.fence(ctx, c, lease)
	}
	if w.oneIn(10) {
		w.note(c, lease.Extend(ctx))
	}
	length := w.upTo(w.TTL / 10)
	if w.oneIn(8) {
		length = w.upTo(2 * w.TTL)
	}
	w.keep(ctx, c, lease, length)
}

func (w *worker) fence(ctx context.Context, c *history.Call, lease *redlock.Lease) {
	token, err := lease.Fence(ctx)
	c.Fence = token
	w.note(c, err)
}

// keep watches a lease for that long, and reports the end of the work.
func (w *worker) keep(ctx context.Context, c *history.Call, lease *redlock.Lease, length time.Duration) {
	// Half the workers are slow to stop, so that their Unlock meets a successor's key.
	heedless := w.oneIn(2)
	for end := time.Now().Add(length); w.look(c, lease) || heedless; {
		left := time.Until(end)
		if left <= 0 || !backoff.Sleep(ctx.Done(), min(left, w.TTL/looksPerTTL)) {
			break
		}
	}
	w.finish(c, nil)
}

// look reports what the lease promises. The time is read first, so that a pause
// between any two steps can only understate the promise.
func (w *worker) look(c *history.Call, lease *redlock.Lease) (alive bool) {
	now := time.Now()
	c.Until = now.Add(w.Remaining(lease.Until()))
	if alive = lease.Context().Err() == nil; alive {
		c.Alive = now
	} else {
		w.note(c, context.Cause(lease.Context()))
	}
	w.Record(*c)
	return alive
}
