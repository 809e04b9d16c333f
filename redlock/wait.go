package redlock

import (
	"context"
	"fmt"
	"time"

	"github.com/quorum/quorum/internal/backoff"
	"github.com/quorum/quorum/internal/queue"
)

// longestWarmUpNap lets a waiter notice older nodes that come back meanwhile.
const longestWarmUpNap = time.Second

// retry waits by polling, as other Redlock clients do.
func (c *Coordinator) retry(ctx context.Context, req *request) (*Lease, *refusal) {
	var last *refusal
	for {
		lease, r := c.try(ctx, req)
		if lease != nil {
			return lease, nil
		}
		if last = latest(ctx, last, r); !c.pauseAfter(ctx, r) {
			return nil, last
		}
	}
}

// queue waits in line for the name that is held. A call for several names never
// keeps its place for one while it waits for another: that could deadlock.
func (c *Coordinator) queue(ctx context.Context, req *request) (lease *Lease, r *refusal) {
	if lease, r = c.tryOutOfTurn(ctx, req); lease != nil {
		return lease, nil
	}
	pauses := backoff.Backoff{Min: time.Millisecond, Max: c.retryDelay}
	for !c.endsWait(ctx, r) {
		if lease, r = c.standInLine(ctx, req, r); lease != nil || r.hopeless(ctx) || !c.sleep(ctx, pauses.Next()) {
			break
		}
	}
	return lease, r
}

// tryOutOfTurn is all that a name costs while nobody waits for it.
func (c *Coordinator) tryOutOfTurn(ctx context.Context, req *request) (*Lease, *refusal) {
	if len(req.names) == 1 && c.lines.Busy(c.key(req.names[0]), req.mode) {
		return nil, &refusal{held: true, err: fmt.Errorf("%w: %q", ErrHeld, req.names[0])}
	}
	lease, first := c.attempt(ctx, req, queue.Turn{})
	if lease != nil || len(first.slots) == 0 {
		return lease, first
	}
	// The first slot was a guess, and the nodes have named free ones.
	lease, second := c.attempt(ctx, req, queue.Turn{Slots: first.slots})
	if lease != nil {
		return lease, nil
	}
	return nil, latest(ctx, first, second)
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

// pauseAfter waits for the next poll, and reports false if there is to be none.
func (c *Coordinator) pauseAfter(ctx context.Context, r *refusal) bool {
	return !c.endsWait(ctx, r) && c.sleep(ctx, max(backoff.Jitter(c.retryDelay), r.nap()))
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
