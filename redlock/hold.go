package redlock

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/quorum/quorum/clock"
	"github.com/quorum/quorum/internal/alarm"
	"github.com/quorum/quorum/internal/node"
	"github.com/quorum/quorum/internal/protocol"
	"github.com/quorum/quorum/internal/vote"
)

// endingTime is what it takes to end one lease while the workers of those before
// it are waking up. Leases that are cut off from the nodes all run out together,
// so each ends early by that much for every other.
const endingTime = 8 * time.Microsecond

// A hold is the one mechanism under every kind of lock: a claim on the nodes,
// with its validity, renewal, loss and release. Callers see it through its root
// lease, and through the inner leases that re-entry adds. Passing it to the next
// caller replaces the root.
type hold struct {
	c       *Coordinator
	names   []string
	claim   protocol.Claim
	take    node.Round
	granted time.Time
	first   Lease

	// mu also guards the leases. Renewals and put-backs are posted under it, and
	// only while the hold is live, so none can follow the release and leave an
	// orphan. Under it may be taken the mutexes of the schedule, the renewer and
	// the nodes, and no user's code runs but the clock's.
	mu      sync.Mutex
	root    *Lease
	vacant  bool      // every lease is unlocked, and the hold is about to be passed or released
	until   time.Time // the end of the validity
	expires time.Time // up to when the keys last on nodes that keep their data
	ends    time.Time // until, less the grace period and the time to end other leases
	upkeep  upkeep
	fencing int   // the fences under way, between whose rounds no put-back may fall
	ended   error // set once: a lost hold stays lost
	alarm   alarm.Alarm
}

func (c *Coordinator) newHold(ctx context.Context, req *request, slot int, now time.Time) *hold {
	h := &hold{c: c, names: req.names}
	h.root, h.first.hold, h.first.req, h.first.values = &h.first, h, req, ctx
	h.claim.Init(c.config.keyspace.Keys(req.names), req.mode, slot, max(req.terms.ttl, req.terms.minHold), req.terms.owner, now)
	return h
}

// ask sends the attempt to every node.
func (h *hold) ask(queued *protocol.Turn) *node.Round {
	req := h.first.req
	if req.terms.minHold > 0 {
		h.c.nodes.TellAll(h.claim.StartMinHold(req.terms.minHold, req.terms.ttl))
	}
	if h.take.Rule = vote.Grant; req.handle != nil {
		h.take.Command = h.claim.Resume(req.handle)
	} else {
		h.take.Command = h.claim.Take(queued)
	}
	h.c.nodes.Post(&h.take)
	return &h.take
}

// undo is the release of an attempt that failed.
func (h *hold) undo() protocol.Command {
	switch req := h.first.req; {
	case req.handle != nil:
		return h.claim.UndoResume(req.handle)
	case req.terms.minHold > 0:
		return h.claim.ReleaseAfter(0)
	default:
		return h.claim.Release()
	}
}

// begin starts a hold that has won the round which began at start. It reports
// false if no validity is left or the coordinator is closing.
func (h *hold) begin(start, now time.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	terms := h.terms()
	h.granted, h.first.granted = now, now
	h.extend(start, h.c.config.drift.ValidUntil(start, terms.ttl))
	h.plan(reviewGrant, now.Add(min(repairDelay, terms.trust/renewalsPerTrust)))
	// Shutdown rings the alarms that are set, so the stage is read after setting this one.
	if alarm.Due(now, h.ends) || h.c.isClosing() {
		h.c.schedule.Cancel(&h.alarm)
		h.ended = ErrClosed
		return false
	}
	return true
}

func (h *hold) terms() *terms { return h.root.req.terms }

// extend takes in a round that began at start and was won, after which the keys
// last until expires.
func (h *hold) extend(start, expires time.Time) {
	until := earlier(expires, h.c.config.drift.ValidUntil(start, h.terms().trust))
	if until.After(h.until) {
		h.until = until
	}
	if expires.After(h.expires) {
		h.expires = expires
	}
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// setAlarm works out when the hold ends, and sets its alarm for that or for its
// next step, whichever comes first.
func (h *hold) setAlarm() {
	terms := h.terms()
	crowd := min(time.Duration(h.c.busy.Load()-1)*endingTime, terms.trust/4)
	h.ends = h.until.Add(-max(terms.graceOfTrust(), min(terms.graceOfTrust()+crowd, terms.trust/2)))
	if terms.grace > 0 {
		h.ends = earlier(h.ends, h.expires.Add(-terms.grace))
	}
	at := h.ends
	if terms.maxHold > 0 && terms.maxHold < at.Sub(h.root.granted) {
		at = h.root.granted.Add(terms.maxHold)
	}
	if h.upkeep.step != nothing {
		at = earlier(at, h.upkeep.at)
	}
	h.c.schedule.Set(&h.alarm, h, at)
}

// Ring is the hold's timer, which runs whatever the network is doing. Every
// lease waits for it, so it only ends the hold or hands work to the renewer.
func (h *hold) Ring() {
	_ = h.update(func(now time.Time) error {
		if h.upkeep.step != nothing && alarm.Due(now, h.upkeep.at) {
			h.takeStep(now)
		} else {
			h.setAlarm()
		}
		return nil
	})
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
	now := h.c.now()
	cause := h.overdue(now)
	if cause == nil {
		cause = change(now)
	}
	stage := h.c.stage.Load()
	if cause == nil && stage == stageClosed {
		cause = ErrClosed
	}
	switch {
	case cause != nil:
		h.end(cause)
	case stage == stageShuttingDown:
		h.endLeases(ErrClosed)
	default:
		h.mu.Unlock()
	}
	return cause
}

func (h *hold) overdue(now time.Time) error {
	switch maxHold := h.terms().maxHold; {
	case maxHold > 0 && !h.vacant && clock.Reached(now, h.root.granted.Add(maxHold)):
		return h.lost("reached its maximum hold of", maxHold)
	case !alarm.Due(now, h.ends):
		return nil
	case h.upkeep.failure != nil:
		return h.lost("could not be renewed:", h.upkeep.failure)
	default:
		return h.lost("ran out of validity", nil)
	}
}

// end ends the hold and its leases, and lets go of the mutex.
func (h *hold) end(cause error) {
	h.ended = cause
	h.c.schedule.Cancel(&h.alarm)
	root, vacant := h.root, h.vacant
	h.endLeases(cause)
	if vacant {
		// Whoever passes or releases the hold reports on it, and leaves for it.
		return
	}
	if errors.Is(cause, ErrLost) {
		root.observeLater(EventLoss, root.granted, cause)
	}
	root.observeLater(EventHold, root.granted, cause)
	h.c.leave()
}

// endLeases gives each live lease its cause, and lets go of the mutex.
func (h *hold) endLeases(cause error) {
	contexts := make([]*leaseContext, 0, 4)
	for l := h.root; l != nil; l = l.inner {
		if l.cause == nil {
			l.cause, contexts = cause, append(contexts, l.contexts)
		}
	}
	h.mu.Unlock()
	for _, c := range contexts {
		c.cancelAll(cause)
	}
}

func (h *hold) lost(how string, detail any) error { return &lostError{h.names, how, detail} }

// disowned returns the loss that the replies to a question about the hold's own
// token amount to, or nil. One tombstone is enough: put-backs can outrun a
// forced release on the other nodes.
func (h *hold) disowned(outcome vote.Outcome, replies ...node.Reply) error {
	for i := range replies {
		if replies[i].Status == protocol.Gone {
			return h.lost("was released by force", nil)
		}
	}
	if outcome == vote.Refused {
		return h.lost("is no longer ours on a majority of the nodes", nil)
	}
	return nil
}

// minHoldLeft is how much of the minimum hold has yet to pass.
func (h *hold) minHoldLeft(now time.Time) time.Duration {
	return max(h.first.req.terms.minHold-max(now.Sub(h.granted), 0), 0)
}
