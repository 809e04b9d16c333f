package redlock

import (
	"context"
	"fmt"
	"time"

	"github.com/quorum/quorum/internal/backoff"
	"github.com/quorum/quorum/internal/queue"
)

const (
	// A call that does not wait still retries this often while its attempts
	// collide with others, or all contenders could give up on a free name.
	splitRetries = 6
	slotRetries  = 24

	// longestWarmUpNap lets a waiter notice older nodes that come back meanwhile.
	longestWarmUpNap = time.Second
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
	var turn queue.Turn
	var pauses backoff.Backoff
	var last *refusal
	for retries := 0; ; retries++ {
		lease, r := c.attempt(ctx, req, turn)
		if lease != nil {
			return lease, nil
		}
		r.settle(ctx, req)
		pauses.Min, pauses.Max = 2*r.took+time.Millisecond, max(c.retryDelay, 8*r.took)
		last = latest(ctx, last, r)
		switch turn.Slots = r.slots; {
		case ctx.Err() != nil:
			return nil, last
		case len(r.slots) > 0 && retries < slotRetries && !r.split():
		case len(r.slots) > 0 && retries < slotRetries, r.split() && retries < splitRetries, r.broken() && retries == 0:
			if !c.sleep(ctx, pauses.Next()) {
				return nil, r
			}
		default:
			return nil, r
		}
	}
}

// retry waits by polling, as other Redlock clients do.
func (c *Coordinator) retry(ctx context.Context, req *request) (*Lease, *refusal) {
	var last *refusal
	for {
		lease, r := c.try(ctx, req)
		if lease != nil {
			return lease, nil
		}
		if last = latest(ctx, last, r); c.endsWait(ctx, r) || !c.sleep(ctx, max(backoff.Jitter(c.retryDelay), r.nap())) {
			return nil, last
		}
	}
}

// queue waits in line for the name that is held. A call for several names never
// keeps its place for one while it waits for another: that could deadlock.
func (c *Coordinator) queue(ctx context.Context, req *request) (lease *Lease, r *refusal) {
	if len(req.names) == 1 && c.lines.Busy(c.key(req.names[0]), req.mode) {
		r = &refusal{held: true, err: fmt.Errorf("%w: %q", ErrHeld, req.names[0])}
	} else if lease, r = c.attempt(ctx, req, queue.Turn{}); lease != nil {
		return lease, nil
	} else if len(r.slots) > 0 {
		first := r
		if lease, r = c.attempt(ctx, req, queue.Turn{Slots: r.slots}); lease != nil {
			return lease, nil
		}
		r = latest(ctx, first, r)
	}
	pauses := backoff.Backoff{Min: time.Millisecond, Max: c.retryDelay}
	for !c.endsWait(ctx, r) {
		if lease, r = c.standInLine(ctx, req, r); lease != nil || r.hopeless(ctx) || !c.sleep(ctx, pauses.Next()) {
			break
		}
	}
	return lease, r
}

// standInLine returns when the wait is over, or when the caller would hold up
// the line for a reason of its own: another name is in the way, or its TTL is short.
func (c *Coordinator) standInLine(ctx context.Context, req *request, last *refusal) (*Lease, *refusal) {
	blocker := last.blocker
	place := c.lines.Join(c.key(req.names[blocker]), req.mode)
	defer place.Leave()
	for {
		turn, ok := place.Await(ctx)
		if !ok {
			if trouble := place.Trouble(); trouble != nil {
				return nil, &refusal{err: trouble}
			}
			return nil, last
		}
		lease, r := c.attempt(ctx, req, turn)
		if lease != nil {
			place.Granted()
			return lease, nil
		}
		if turn.Args == nil {
			r.settle(ctx, req)
		}
		switch last = latest(ctx, last, r); {
		case c.endsWait(ctx, r), r.late, r.held && r.blocker != blocker:
			return nil, last
		case r.held:
			place.Refused()
		default:
			place.Troubled(r.err, r.nap())
		}
	}
}

// latest keeps the last real reason when the end of ctx cut an attempt short.
func latest(ctx context.Context, last, r *refusal) *refusal {
	if last != nil && ctx.Err() != nil && !r.held {
		return last
	}
	return r
}

// endsWait reports whether to give up after r. Otherwise it logs a warm-up,
// which would look like a hang.
func (c *Coordinator) endsWait(ctx context.Context, r *refusal) bool {
	if r.hopeless(ctx) || ctx.Err() != nil || c.isClosed() {
		return true
	}
	if r.warmUp > 0 {
		c.logWarmUp(ctx, r)
	}
	return false
}

func (r *refusal) nap() time.Duration { return min(r.warmUp, longestWarmUpNap) }

// sleep reports false if ctx or the coordinator ended first.
func (c *Coordinator) sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
	case <-c.closed:
	}
	return false
}
