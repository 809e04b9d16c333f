package redlock

import (
	"context"
	"time"

	"github.com/quorum/quorum/internal/backoff"
	"github.com/quorum/quorum/internal/node"
	"github.com/quorum/quorum/internal/vote"
)

const (
	renewalsPerTrust = 3
	// A grant that some node refused or missed would not survive the loss of
	// another. For repairTime, it is renewed and put back every repairDelay,
	// which lets the rivals that were in its way release first.
	repairDelay = 100 * time.Millisecond
	repairTime  = 400 * time.Millisecond
)

// upkeep is what a hold does next to stay valid, and when.
type upkeep struct {
	step    step
	at      time.Time
	queued  bool  // with the renewer
	failure error // of the last renewal
}

type step uint8

const (
	nothing      step = iota
	reviewGrant       // see whether every node granted the name
	renew             // hand the hold to the renewer
	suspectNodes      // a renewal is taking so long that its connections may be dead
)

func (h *hold) plan(next step, at time.Time) {
	h.upkeep.step, h.upkeep.at = next, at
	h.setAlarm()
}

// planRenewal follows a round that began at start. A lease without renewal needs
// no more once it is valid for as long as its keys last.
func (h *hold) planRenewal(start time.Time) {
	if terms := h.terms(); terms.noRenewal && !h.until.Before(h.expires) {
		h.plan(nothing, time.Time{})
	} else {
		h.plan(renew, start.Add(terms.trust/renewalsPerTrust))
	}
}

func (h *hold) takeStep(now time.Time) {
	step := h.upkeep.step
	if step == reviewGrant {
		if votes := h.take.Result(); votes.No == 0 && votes.Yes >= h.c.nodes.Answering() {
			h.planRenewal(h.claim.Made)
			return
		}
	}
	h.plan(nothing, time.Time{})
	if step == suspectNodes {
		h.c.nodes.Suspect(h.patience() / 2)
	} else if !h.upkeep.queued {
		h.upkeep.queued = true
		h.c.renewer.add(dueHold{hold: h, ends: h.ends, behind: now.Add(h.terms().trust / 4)}, h.upkeep.failure != nil)
	}
}

// patience is how long a renewal may take before new connections are tried,
// whatever the node timeout is.
func (h *hold) patience() time.Duration { return h.terms().trust / 12 }

// Extend renews the lease now, for a full TTL. After [ErrNoQuorum] the lease is
// as valid as it was. A lease that has ended gives [ErrLost] or [ErrClosed].
func (l *Lease) Extend(ctx context.Context) error {
	if err := l.gone(); err != nil {
		return err
	}
	h := l.hold
	permit, r := h.c.admit(ctx, node.HolderWork, h.first.req.weight())
	if r != nil {
		return h.c.explain(ctx, r.err)
	}
	var result node.Result
	if round := h.renew(permit, false); round != nil {
		result = round.Wait(ctx)
	}
	if err := l.gone(); err != nil || result.Outcome == vote.Won {
		return err
	}
	return h.c.explain(ctx, h.c.noQuorum("renewing", h.names, result))
}

// A renewal is one round of votes for more validity. The nodes' readers act on
// its outcome, so that no goroutine has to wait for it.
type renewal struct {
	round    node.Round
	hold     *hold
	start    time.Time
	expires  time.Time // up to when the keys last if it is won
	watchdog bool
}

// renew starts a renewal. It returns nil if the hold needs none.
func (h *hold) renew(permit node.Permit, watchdog bool) *node.Round {
	var r *renewal
	_ = h.update(func(now time.Time) error {
		if watchdog {
			h.upkeep.queued = false
			// Only a caller that inherits the hold needs it to last.
			if h.vacant {
				h.plan(renew, now.Add(repairDelay))
				return nil
			}
			h.plan(suspectNodes, now.Add(h.patience()))
		}
		terms := h.terms()
		r = &renewal{hold: h, start: now, expires: h.expires, watchdog: watchdog}
		if !watchdog || !terms.noRenewal {
			r.expires = h.c.config.drift.ValidUntil(now, terms.ttl)
		}
		r.round.Rule, r.round.Listener, r.round.Permit = vote.Confirm, r, permit
		if keep := r.keep(now); keep == terms.ttl {
			r.round.Command = h.claim.Renew(keep)
		} else {
			r.round.Command = h.claim.Confirm(keep)
		}
		h.c.nodes.Post(&r.round)
		return nil
	})
	if r == nil {
		permit.Return()
		return nil
	}
	return &r.round
}

// keep is for how long from now the keys must last.
func (r *renewal) keep(now time.Time) time.Duration {
	h := r.hold
	return max(r.expires.Sub(now)+h.c.config.drift.Drift(h.terms().ttl), h.minHoldLeft(now))
}

// Decided implements [node.Listener]. Validity runs from the sending, so a yes
// is a yes however late it comes.
func (r *renewal) Decided(result node.Result) {
	h := r.hold
	var root *Lease
	var failure error
	ended := h.update(func(now time.Time) error {
		root = h.root
		if lost := h.disowned(result.Outcome, result.Replies...); lost != nil {
			return lost
		}
		if result.Outcome == vote.Won {
			h.upkeep.failure = nil
			h.extend(r.start, r.expires)
			h.planRenewal(r.start)
		} else if failure = h.c.noQuorum("renewing", h.names, result); r.watchdog {
			h.upkeep.failure = failure
			h.plan(renew, now.Add(backoff.Jitter(min(h.c.config.retryDelay, h.terms().trust/20))))
		}
		r.putBack(now, result.Replies...)
		return nil
	})
	if failure != nil {
		h.c.nodes.Hurry()
	} else if ended != nil {
		failure = ended
	}
	if root != nil {
		root.observeLater(EventRenewal, r.start, failure)
	}
}

// Trailed implements [node.Listener].
func (r *renewal) Trailed(reply node.Reply) {
	if !reply.Lacks() {
		return
	}
	_ = r.hold.update(func(now time.Time) error {
		lost := r.hold.disowned(vote.Pending, reply)
		if lost == nil {
			r.putBack(now, reply)
		}
		return lost
	})
}

// putBack restores a live hold on the nodes that lack it, so that a narrow grant
// or a restart does not leave it one failure from being lost. A put-back is no
// vote. It is never sent again, as it could then land behind the release.
func (r *renewal) putBack(now time.Time, replies ...node.Reply) {
	h := r.hold
	var sent bool
	for i := range replies {
		if replies[i].Lacks() && h.fencing == 0 {
			h.c.nodes.Tell(replies[i].Node, new(h.claim.PutBack(max(r.keep(now), time.Millisecond))))
			sent = true
		}
	}
	soon := now.Add(repairDelay)
	if sent && now.Sub(h.granted) < repairTime && (h.upkeep.step == nothing || soon.Before(h.upkeep.at)) {
		h.plan(renew, soon)
	}
}
