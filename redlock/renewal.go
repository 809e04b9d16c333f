package redlock

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quorum/quorum/internal/backoff"
	"github.com/quorum/quorum/internal/node"
	"github.com/quorum/quorum/internal/vote"
)

const (
	renewalsPerTTL = 3
	// maxRenewals bounds the watchdog's open polls. It is apart from the gate,
	// so that a burst of callers cannot cost a lease its renewal.
	maxRenewals = 8192
)

// Extend renews the lease now, for a full TTL. After [ErrNoQuorum] the lease is
// as valid as it was. A lease that has ended gives [ErrLost] or [ErrClosed].
func (l *Lease) Extend(ctx context.Context) error {
	h := l.hold
	if err := l.gone(); err != nil {
		return err
	}
	if r := h.c.admit(ctx); r != nil {
		return h.c.explain(ctx, r.err)
	}
	defer h.c.gate.leave()

	var result node.Result
	if r := h.renew(false); r != nil {
		result = r.Wait(ctx)
	}
	if err := l.gone(); err != nil || result.Outcome == vote.Won {
		return err
	}
	return h.c.explain(ctx, h.c.noQuorum("renewing "+h.describe(), result))
}

// gone is the error of an operation on a lease that has ended, or nil.
func (l *Lease) gone() error {
	cause := l.check()
	if errors.Is(cause, ErrUnlocked) {
		return fmt.Errorf("%w: %w", ErrLost, cause)
	}
	return cause
}

func (h *hold) planRenewal(at time.Time) {
	if !h.noRenewal {
		h.renewAt = at
	}
}

// retryRenewal must run within update.
func (h *hold) retryRenewal(now time.Time) {
	h.planRenewal(now.Add(backoff.Jitter(min(h.c.retryDelay, h.ttl/20))))
	h.setAlarm()
}

func (h *hold) renewInBackground() {
	if h.c.renewals.Add(1) <= maxRenewals && h.renew(true) != nil {
		return
	}
	h.c.renewals.Add(-1)
	_ = h.update(func(now time.Time) error {
		h.retryRenewal(now)
		return nil
	})
}

// A renewal is one round of votes. The nodes' readers act on its outcome, so
// that no goroutine has to wait for it.
type renewal struct {
	node.Poll
	command  node.Command
	hold     *hold
	start    time.Time
	watchdog bool
}

// renew returns nil if the hold was released.
func (h *hold) renew(watchdog bool) *renewal {
	r := &renewal{command: h.claim.Renew(), hold: h, start: h.c.clock.Now(), watchdog: watchdog}
	r.Open(h.c.nodes, vote.Confirm)
	h.wire.Lock()
	defer h.wire.Unlock()
	if h.released {
		return nil
	}
	h.c.nodes.Broadcast(&r.command, r)
	return r
}

// Receive takes h.wire only after a yes or a no, which never arrive within renew.
func (r *renewal) Receive(reply node.Reply) {
	outcome, decisive := r.Count(reply)
	if !decisive {
		if outcome == vote.Won && reply.Vote == vote.No {
			r.hold.putBack(reply)
		}
		return
	}
	if r.watchdog {
		r.hold.c.renewals.Add(-1)
	}
	result := r.Result()
	r.hold.conclude(r.start, result)
	if outcome == vote.Won {
		r.hold.putBack(result.Replies...)
	}
	r.Announce()
}

func (h *hold) conclude(start time.Time, result node.Result) {
	var failure error
	if result.Outcome != vote.Won {
		failure = h.c.noQuorum("renewing "+h.describe(), result)
		h.c.nodes.Hurry()
	}
	ended := h.update(func(now time.Time) error {
		switch h.renewErr = failure; result.Outcome {
		case vote.Refused:
			return h.disowned()
		case vote.Won:
			if until := h.c.drift.ValidUntil(start, h.ttl); until.After(h.until) {
				h.until = until
			}
			h.planRenewal(start.Add(h.ttl / renewalsPerTTL))
			h.setAlarm()
		default:
			h.retryRenewal(now)
		}
		return nil
	})
	if errors.Is(ended, ErrLost) {
		failure = ended
	}
	h.observe(EventRenewal, start, failure)
}

// putBack restores a confirmed hold on the nodes that said no, so that restarts
// do not wear its majority away. It is never sent again, and never after the
// release, or it would leave an orphan.
func (h *hold) putBack(replies ...node.Reply) {
	if len(replies) == 0 || h.check() != nil {
		return
	}
	command := h.claim.Restore()
	h.wire.Lock()
	defer h.wire.Unlock()
	for _, reply := range replies {
		if reply.Vote == vote.No && !h.released && !h.fencing {
			h.c.nodes.Send(reply.Node, &command, nil)
		}
	}
}
