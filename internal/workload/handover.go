package workload

import (
	"context"

	"github.com/quorum/quorum/internal/backoff"
	"github.com/quorum/quorum/internal/history"
)

// resumers is how many of a client's callers stand by for a handle. With more
// than one, rivals can be in one process.
const resumers = 2

// A Handle is a detached lease on its way to whoever resumes it.
type Handle struct {
	text     string
	detached history.Call
}

// handOver detaches a lease, and gives its handle to up to three rivals at once.
// Now and then it gives it to none, and the keys must expire.
func (w *worker) handOver(ctx context.Context) {
	call := w.waitFor(history.Exclusive, w.name())
	call.Terms.MinHold = 0
	c, lease := w.obtain(ctx, call, w.patience())
	if lease == nil {
		return
	}
	w.fence(ctx, c, lease)
	c.Keep = w.TTL
	w.work(ctx, c, lease)
	text, err := lease.Detach(ctx, c.Keep)
	c.Detached = err == nil
	w.finish(c, err)
	// This is a caller's deferred Unlock, which must leave a detached lock alone.
	_ = lease.Unlock(ctx)
	if err != nil {
		return
	}
	// Some handles arrive when the keys are about to expire, or have.
	if w.oneIn(4) && !backoff.Sleep(ctx.Done(), w.upTo(c.Keep*5/4)) {
		return
	}
	for range w.random.IntN(4) {
		select {
		case w.Handles <- Handle{text, *c}:
		default:
		}
	}
}

// standBy resumes the handles that it is given, until ctx ends.
func (w *worker) standBy(ctx context.Context) {
	for {
		select {
		case handle := <-w.Handles:
			w.resume(ctx, handle)
		case <-ctx.Done():
			return
		}
	}
}

func (w *worker) resume(ctx context.Context, handle Handle) {
	c := w.ask(history.Call{Kind: history.Exclusive, Names: handle.detached.Names, Terms: w.terms(), Resumes: handle.detached.ID})
	asking, cancel := context.WithTimeout(ctx, w.TTL)
	defer cancel()
	lease, err := w.locks.Resume(asking, handle.text, w.overrides(c.Terms)...)
	if w.answered(c, lease, err) {
		w.fence(ctx, c, lease)
		w.work(ctx, c, lease)
		w.finish(c, lease.Unlock(ctx))
	}
}
