package redlock

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/quorum/quorum/internal/backoff"
	"github.com/quorum/quorum/internal/protocol"
	"github.com/quorum/quorum/internal/queue"
)

const (
	// A call that does not wait still retries this often while its attempts
	// collide with others. Otherwise twenty processes could split the nodes, all
	// give up, and leave a job undone.
	splitRetries = 6
	slotRetries  = 24
	// longestWarmUpNap lets a waiter notice older nodes that come back meanwhile.
	longestWarmUpNap = time.Second
)

type turn = queue.Turn[*hold]

var outOfTurn = turn{Slot: protocol.NoSlot}

// A waiter is one call for a lock. It decides when the call has its next turn.
type waiter struct {
	c    *Coordinator
	req  *request
	last *refusal // the last real reason

	splits, guesses int
	pauses          backoff.Backoff

	place       *queue.Place[*hold]
	blocker     int // the index of the name in whose line the place is
	reservation reservation
}

// queues reports whether the call waits in line. Otherwise it polls, or does not wait.
func (w *waiter) queues() bool {
	return !w.req.terms.noWait && !w.c.config.noQueue && w.req.handle == nil
}

// firstTurn comes at once, unless other callers here are ahead.
func (w *waiter) firstTurn(ctx context.Context) (turn, bool) {
	if req := w.req; w.queues() && len(req.names) == 1 {
		if w.place = w.c.lines.JoinIfAhead(w.c.config.keyspace.Key(req.names[0]), req.mode, req.passTerms()); w.place != nil {
			return w.await(ctx)
		}
	}
	return outOfTurn, true
}

// nextTurn follows a turn that was refused. It reports false if there is to be none.
func (w *waiter) nextTurn(ctx context.Context, used turn, r *refusal) (turn, bool) {
	if !w.queues() || w.place != nil && used.Queued == nil {
		r.settle(ctx, w.req)
	}
	w.last = latest(ctx, w.last, r)
	switch {
	case r.final || ctx.Err() != nil:
		return turn{}, false
	case w.place == nil && w.hasCollided(r):
		return w.retry(ctx, r)
	case w.req.terms.noWait || w.c.endsWait(ctx, r):
		return turn{}, false
	case !w.queues():
		w.splits, w.guesses = 0, 0
		return outOfTurn, w.c.sleep(ctx, w.c.pollPause(r))
	default:
		return w.standInLine(ctx, r)
	}
}

// hasCollided reports whether trying again soon could succeed although the name
// looked held. A call that queues leaves that to its line.
func (w *waiter) hasCollided(r *refusal) bool {
	if w.queues() {
		return len(r.slots) > 0 && w.guesses == 0
	}
	return len(r.slots) > 0 && w.guesses < slotRetries ||
		(r.split() || r.held && w.req.handle != nil) && w.splits < splitRetries ||
		r.broken(w.c.config.nodeTimeout) && w.splits == 0
}

func (w *waiter) retry(ctx context.Context, r *refusal) (turn, bool) {
	next := outOfTurn
	if len(r.slots) > 0 {
		w.guesses++
		next.Slot = r.slots[rand.N(len(r.slots))]
		if w.queues() || !r.split() {
			return next, true
		}
	}
	if w.splits++; !r.held {
		// The next attempt waits for the new connections by itself.
		return next, true
	}
	// Rivals drift apart only by pauses that are long beside an attempt.
	w.pauses.Min, w.pauses.Max = 2*r.took+time.Millisecond, max(w.c.config.retryDelay, 8*r.took)
	return next, w.c.sleep(ctx, w.pauses.Next())
}

// standInLine waits in the line of the name that is held. A caller gives up its
// place if it would hold up the line for a reason of its own: another of its
// names is in the way, or its TTL is too short. Waiting first in one line for
// another name would deadlock with that name's holder, should it want this one.
func (w *waiter) standInLine(ctx context.Context, r *refusal) (turn, bool) {
	switch {
	case w.place == nil:
	case r.late || r.held && r.blocker != w.blocker:
		_ = w.leaveLine()
		w.pauses.Min, w.pauses.Max = time.Millisecond, w.c.config.retryDelay
		if r.late && !w.c.sleep(ctx, w.pauses.Next()) {
			return turn{}, false
		}
	case r.held:
		w.place.Refused(nil, 0)
	default:
		w.place.Refused(r.err, min(r.warmUp, longestWarmUpNap))
	}
	if w.place == nil {
		w.blocker = r.blocker
		w.place = w.c.lines.Join(w.c.config.keyspace.Key(w.req.names[w.blocker]), w.req.mode, w.req.passTerms())
	}
	return w.await(ctx)
}

func (w *waiter) await(ctx context.Context) (turn, bool) {
	t, ok := w.awaitKeepingReservation(ctx)
	if !ok {
		if trouble := w.leaveLine(); trouble != nil {
			w.last = &refusal{err: trouble}
		}
	} else if t.Queued != nil && len(w.req.names) > 1 {
		t.Queued.Index = w.blocker
		w.reserve(t.Queued)
	}
	return t, ok
}

// leaveLine returns what keeps the line from a majority's vote, or nil.
func (w *waiter) leaveLine() (trouble error) {
	unused, trouble := w.place.Leave()
	if w.place = nil; unused != nil {
		unused.discard()
	}
	return trouble
}

func (w *waiter) granted() {
	if w.place != nil {
		w.place.Granted()
	}
	w.cancelReservation()
}

// giveUp returns why the call has no lease.
func (w *waiter) giveUp() error {
	if w.place != nil {
		_ = w.leaveLine()
	}
	if w.cancelReservation(); w.last == nil {
		return held(w.req.names[0])
	}
	return w.last.err
}

func held(name string) error { return fmt.Errorf("%w: %q", ErrHeld, name) }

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
	if r.hopeless(ctx) || ctx.Err() != nil || c.isClosing() {
		return true
	}
	if r.warmUp > 0 {
		c.logWarmUp(ctx, r)
	}
	return false
}

// pollPause is the time until the next try of a call that no message will wake.
func (c *Coordinator) pollPause(r *refusal) time.Duration {
	return max(backoff.Jitter(c.config.retryDelay), min(r.warmUp, longestWarmUpNap))
}
