package redlock

import (
	"context"
	"time"

	"github.com/quorum/quorum/internal/backoff"
	"github.com/quorum/quorum/internal/queue"
)

// A call that does not wait still retries this often while its attempts
// collide with others, or all contenders could give up on a free name.
const (
	splitRetries = 6
	slotRetries  = 24
)

// acquire is the way of every kind of lock from a request to a lease.
func (c *Coordinator) acquire(ctx context.Context, req *request) (*Lease, error) {
	if c.isClosed() {
		return nil, ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if lease, err := c.reenter(ctx, req); lease != nil || err != nil {
		return lease, err
	}
	if len(c.observers) == 0 {
		return c.obtain(ctx, req)
	}
	start := c.clock.Now()
	lease, err := c.obtain(ctx, req)
	c.observe(ctx, EventWait, req, lease, start, err)
	return lease, err
}

func (c *Coordinator) obtain(ctx context.Context, req *request) (lease *Lease, err error) {
	var r *refusal
	switch {
	case req.noWait:
		lease, r = c.try(ctx, req)
	case c.noQueue:
		lease, r = c.retry(ctx, req)
	default:
		lease, r = c.queue(ctx, req)
	}
	if lease != nil {
		return lease, nil
	}
	return nil, c.explain(ctx, r.err)
}

// explain adds to reason that the caller's context or the coordinator has ended.
func (c *Coordinator) explain(ctx context.Context, reason error) error {
	switch {
	case c.isClosed():
		return ErrClosed
	case ctx.Err() != nil:
		return gaveUp(ctx, reason)
	default:
		return reason
	}
}

// try gives up on a name that is held, but not on a collision.
func (c *Coordinator) try(ctx context.Context, req *request) (*Lease, *refusal) {
	var last *refusal
	var turn queue.Turn
	var pauses backoff.Backoff
	for retries := 0; ; retries++ {
		lease, r := c.attempt(ctx, req, turn)
		if lease != nil {
			return lease, nil
		}
		r.settle(ctx, req)
		last, turn.Slots = latest(ctx, last, r), r.slots

		split, broken := r.split(), r.broken()
		again := len(r.slots) > 0 && retries < slotRetries || split && retries < splitRetries || broken && retries == 0
		if !again || ctx.Err() != nil {
			return nil, last
		}
		// Rivals drift apart only by pauses that are long beside an attempt.
		pauses.Min, pauses.Max = 2*r.took+time.Millisecond, max(c.retryDelay, 8*r.took)
		if (split || broken) && !c.sleep(ctx, pauses.Next()) {
			return nil, last
		}
	}
}
