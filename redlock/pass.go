package redlock

import (
	"context"
	"time"

	"github.com/quorum/quorum/clock"
	"github.com/quorum/quorum/internal/protocol"
	"github.com/quorum/quorum/internal/queue"
)

// pass tells the name's line that root's work has ended, and reports whether the
// next caller has got the hold.
func (h *hold) pass(root *Lease, now time.Time) bool {
	if h.claim.Mode != protocol.Exclusive || len(h.names) > 1 {
		return false
	}
	terms := root.req.passTerms()
	if !h.isPassable(root.req, now) {
		terms = queue.Terms{}
	}
	return h.c.lines.Unlocked(h.claim.Key(), terms, h)
}

// isPassable keeps a passed hold's validity close to that of a new grant.
func (h *hold) isPassable(req *request, now time.Time) bool {
	last := earlier(h.granted.Add(queue.PassTime), h.claim.Made.Add(req.terms.trust/10))
	return !clock.Reached(now, last) && !h.c.isClosing()
}

// inherit is attempt for a caller that was passed a hold. Its lease has its own
// context, terms and fencing token, and shares the validity.
func (c *Coordinator) inherit(ctx context.Context, req *request, t turn) (*Lease, *refusal) {
	h := t.Hold
	lease := &Lease{hold: h, req: req, values: ctx}
	_ = h.update(func(now time.Time) error {
		if h.isPassable(req, now) {
			lease.granted, h.root, h.vacant = now, lease, false
			if h.upkeep.step == nothing && !h.upkeep.queued {
				h.planRenewal(h.claim.Made)
			} else {
				h.setAlarm()
			}
		}
		return nil
	})
	if lease.granted.IsZero() {
		h.discard()
		return nil, &refusal{held: true, err: held(req.names[0])}
	}
	return lease, nil
}

// discard is release for a hold that was passed to a caller who cannot use it.
func (h *hold) discard() {
	h.letGo()
	h.c.nodes.TellAll(h.claim.Release())
	h.c.leave()
}
