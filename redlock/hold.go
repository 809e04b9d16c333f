package redlock

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/quorum/quorum/clock"
	"github.com/quorum/quorum/internal/alarm"
	"github.com/quorum/quorum/internal/claim"
	"github.com/quorum/quorum/internal/node"
	"github.com/quorum/quorum/internal/vote"
)

// A hold is the one mechanism under every kind of lock: a claim on the nodes,
// with its validity, renewal, loss and release. Callers see it through its root
// lease, and through the inner leases that re-entry adds.
type hold struct {
	*request
	c       *Coordinator
	claim   claim.Claim
	root    Lease
	granted time.Time

	mu       sync.Mutex // also guards the leases
	alarm    alarm.Alarm
	until    time.Time
	renewAt  time.Time // zero while no renewal is planned
	renewErr error     // why the last renewal failed
	ended    error     // set once: a lost hold stays lost
	fence    *fence

	// wire orders commands: none may follow the release, and no put-back may
	// fall between the rounds of a fence. It is apart from mu because a send to
	// a node that is down is answered on the spot.
	wire     sync.Mutex
	released bool
	fencing  bool
}

func (c *Coordinator) newHold(ctx context.Context, req *request, slot int, now time.Time) *hold {
	h := &hold{request: req, c: c}
	h.claim.Init(c.keys(req.names), req.mode, slot, req.wireTTL, c.owner, now)
	h.root.hold, h.root.values, h.root.mode = h, ctx, req.mode
	return h
}

// begin starts a hold that has won its vote. It reports false if no validity is
// left or the coordinator is closed.
func (h *hold) begin(now, until time.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.granted, h.until = now, until
	h.planRenewal(h.claim.Made.Add(h.ttl / renewalsPerTTL))
	return !clock.Reached(now, h.deadline()) && h.setAlarm()
}

// deadline is when the hold ends unless it is renewed.
func (h *hold) deadline() time.Time {
	deadline := h.until.Add(-h.grace)
	if h.maxHold > 0 && h.maxHold < deadline.Sub(h.granted) {
		return h.granted.Add(h.maxHold)
	}
	return deadline
}

func (h *hold) setAlarm() bool {
	at := h.deadline()
	if !h.renewAt.IsZero() && h.renewAt.Before(at) {
		at = h.renewAt
	}
	return h.c.schedule.Set(&h.alarm, h, at)
}

// Ring is the hold's timer, which runs whatever the network is doing.
func (h *hold) Ring() {
	var renew bool
	ended := h.update(func(now time.Time) error {
		if renew = !h.renewAt.IsZero() && clock.Reached(now, h.renewAt); renew {
			h.renewAt = time.Time{}
		}
		if !h.setAlarm() {
			return ErrClosed
		}
		return nil
	})
	if renew && ended == nil {
		h.renewInBackground()
	}
}

// check returns why the hold has ended, or nil. It reads the clock, so a process
// that was paused sees the loss without waiting for the timer.
func (h *hold) check() error { return h.update(func(time.Time) error { return nil }) }

// update runs change under the mutex if the hold is live, and ends the hold if
// that returns a cause. It returns why the hold has ended, or nil.
func (h *hold) update(change func(now time.Time) error) error {
	h.mu.Lock()
	if ended := h.ended; ended != nil {
		h.mu.Unlock()
		return ended
	}
	var cause error
	if now := h.c.clock.Now(); clock.Reached(now, h.deadline()) {
		cause = h.expired()
	} else if cause = change(now); cause == nil {
		h.mu.Unlock()
		return nil
	}

	h.ended = cause
	h.c.schedule.Cancel(&h.alarm)
	var live []*Lease
	for l := &h.root; l != nil; l = l.inner {
		if l.cause == nil {
			l.cause, live = cause, append(live, l)
		}
	}
	h.mu.Unlock()
	for _, l := range live {
		l.cancelContexts()
	}
	if cause != ErrUnlocked { //nolint:errorlint // It is never wrapped here, and this is the hot path.
		h.observeEnd(cause)
	}
	return cause
}

func (h *hold) expired() error {
	switch {
	case h.maxHold > 0 && h.deadline().Sub(h.granted) >= h.maxHold:
		return h.lost(fmt.Sprintf("reached its maximum hold of %v", h.maxHold))
	case h.renewErr != nil:
		// Not wrapped: ErrNoQuorum would suggest that the work never started.
		return h.lost("could not be renewed: " + h.renewErr.Error())
	default:
		return h.lost("ran out of validity")
	}
}

func (h *hold) lost(how string) error { return fmt.Errorf("%w: %s %s", ErrLost, h.describe(), how) }

func (h *hold) disowned() error { return h.lost("is no longer ours on a majority of the nodes") }

func (h *hold) observe(t EventType, start time.Time, err error) {
	h.c.observe(h.root.values, t, h.request, &h.root, start, err)
}

func (h *hold) observeEnd(err error) {
	if errors.Is(err, ErrLost) {
		h.observe(EventLoss, h.granted, err)
	}
	h.observe(EventHold, h.granted, err)
}

// release ends the hold, once its last lease is unlocked, and frees its keys.
func (h *hold) release(ctx context.Context) error {
	h.observe(EventUnlock, h.granted, h.check())
	if ctx.Err() != nil {
		ctx = context.WithoutCancel(ctx)
	}
	if h.c.gate.enter(ctx) {
		defer h.c.gate.leave()
	}
	// Even a hold that is lost may have keys left, and its work is over now.
	ended := h.update(func(time.Time) error { return ErrUnlocked })
	if ended != ErrUnlocked { //nolint:errorlint // As in update.
		h.sendRelease()
		return ended
	}

	h.c.nodes.Await(ctx)
	switch result := h.sendRelease().Wait(ctx); {
	case result.Outcome == vote.Refused:
		err := h.disowned()
		h.observeEnd(err)
		return err
	case result.Answered():
		// A majority of deletes would be too much to ask of a holder that won a
		// bare majority, one of whose nodes has died since.
		h.observeEnd(nil)
		return nil
	default:
		h.observeEnd(nil)
		return h.c.explain(ctx, h.c.noQuorum("releasing "+h.describe(), result))
	}
}

func (h *hold) sendRelease() *node.Poll {
	h.wire.Lock()
	defer h.wire.Unlock()
	h.released = true
	if h.minHold > 0 {
		if left := h.minHold - h.c.clock.Now().Sub(h.granted); left > 0 {
			defer h.c.nodes.Broadcast(new(h.claim.Alert()), nil)
			return h.c.nodes.Ask(h.claim.Linger(left), vote.Confirm)
		}
	}
	return h.c.nodes.Ask(h.claim.Release(), vote.Confirm)
}
