package workload

import (
	"context"
	"time"

	"github.com/quorum/quorum/internal/history"
	"github.com/quorum/quorum/redlock"
)

// looksPerTTL is how often a holder looks at its lease: enough to see each renewal.
const looksPerTTL = 8

// take makes the call, works under the lease if there is one, and unlocks.
func (w *worker) take(ctx context.Context, c history.Call, lock func(context.Context) (*redlock.Lease, error)) {
	if call, lease := w.obtain(ctx, c, lock); lease != nil {
		w.work(ctx, call, lease)
		w.finish(call, lease.Unlock(ctx))
	}
}

// obtain makes the call. The lease is nil if it was refused.
func (w *worker) obtain(ctx context.Context, c history.Call, lock func(context.Context) (*redlock.Lease, error)) (*history.Call, *redlock.Lease) {
	ctx, cancel := w.patience(ctx)
	defer cancel()
	call := w.ask(c)
	lease, err := lock(ctx)
	if err != nil {
		w.finish(call, err)
		return call, nil
	}
	w.granted(call, lease)
	return call, lease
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
		token, err := lease.Fence(ctx)
		c.Fence = token
		w.note(c, err)
	}
	if w.oneIn(10) {
		w.note(c, lease.Extend(ctx))
	}
	length := w.upTo(w.TTL / 10)
	if w.oneIn(8) {
		length = w.upTo(2 * w.TTL)
	}
	// Half the workers are slow to stop, so that their Unlock meets a successor's key.
	heedless := w.oneIn(2)
	for end := time.Now().Add(length); w.look(c, lease) || heedless; {
		left := time.Until(end)
		if left <= 0 || !sleep(ctx, min(left, w.TTL/looksPerTTL)) {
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
	}
	w.Record(*c)
	return alive
}
