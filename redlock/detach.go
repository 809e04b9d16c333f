package redlock

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/quorum/quorum/internal/protocol"
	"github.com/quorum/quorum/internal/queue"
	"github.com/quorum/quorum/internal/vote"
)

// Detach hands an exclusive lock over to another process. It ends the lease as
// [Lease.Unlock] does, but keeps the name for up to keep, and returns a handle
// for [Coordinator.Resume]. The handle is short text that is safe in a URL.
// Whoever has it, and can reach the nodes, can take the lock.
//
// After [ErrInvalid] the lease is as it was. After any other error it has ended,
// and its name is released.
func (l *Lease) Detach(ctx context.Context, keep time.Duration) (handle string, err error) {
	if err := l.checkDetach(keep); err != nil {
		return "", err
	}
	h, e := l.hold, l.end()
	switch {
	case e.repeat:
		return "", l.gone()
	case e.lost != nil:
		if e.last {
			h.c.nodes.TellAll(h.releaseCommand())
		}
		return "", l.finish(e.lost)
	case !e.last:
		return "", l.finish(h.lost("was re-entered while it was being detached, so it was unlocked instead", nil))
	}
	h.c.lines.Unlocked(h.claim.Key(), queue.Terms{}, nil)
	handle, err = h.detach(unlessEnded(ctx), keep, l.req.terms.owner)
	defer l.observeHold(err)
	return handle, l.finish(err)
}

func (l *Lease) checkDetach(keep time.Duration) error {
	if !l.isReal() {
		return errNoLease
	}
	h := l.hold
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case keep < MinTTL || keep > MaxTTL:
		return invalidf("time to keep %v: it must be from %v to %v", keep, MinTTL, MaxTTL)
	case l.req.mode != protocol.Exclusive:
		return invalidf("call: a %s lease cannot be detached, as it has no single holder", kindOf(l.req.mode))
	case l.outer != nil || l.inner != nil:
		return invalidf("call: a lease cannot be detached while it shares its lock by re-entry")
	case h.minHoldLeft(h.c.now()) > 0:
		return invalidf("call: a lease cannot be detached during its minimum hold")
	}
	return nil
}

// detach ends a vacant hold, and swaps its token for a handle's.
func (h *hold) detach(ctx context.Context, keep time.Duration, owner string) (string, error) {
	c := h.c
	defer c.leave()
	handle := &protocol.Handle{ID: uuid.New(), Names: h.names}
	result := h.lastRound(ctx, func() protocol.Command { return h.claim.Detach(handle, keep, owner, c.now()) })

	// A node that missed the swap still has the old token.
	c.nodes.TellAll(h.claim.Release())
	err := h.disowned(result.Outcome, result.Replies...)
	if err == nil && result.Outcome == vote.Won {
		return handle.String(), nil
	}
	c.nodes.TellAll(c.config.keyspace.VoidHandle(handle))
	if err == nil {
		err = c.explain(ctx, c.noQuorum("detaching", h.names, result))
	}
	return "", err
}

// Resume takes over the lock that [Lease.Detach] left for handle. At most one
// call succeeds, and nobody has held the name in between. The lease is a new one
// on the terms of opts, with a higher fencing token.
//
// A handle that was used or has lapsed is [ErrLost], and so is one whose nodes
// have lost data since. A garbled one is [ErrInvalid]. Resume waits for a
// majority of the nodes as [Coordinator.Lock] does.
func (c *Coordinator) Resume(ctx context.Context, handle string, opts ...LockOption) (*Lease, error) {
	parsed, err := protocol.ParseHandle(handle)
	if err != nil {
		return nil, invalidf("handle: %w", err)
	}
	if len(parsed.Names) > MaxNames || !slices.IsSorted(parsed.Names) {
		return nil, invalidf("handle: its names are not those of a lease")
	}
	req, err := c.newRequest(protocol.Exclusive, opts, parsed.Names...)
	if err != nil {
		return nil, err
	}
	req.handle = &parsed
	lease, err := c.acquire(ctx, req)
	// What is left of a lost handle would block its names for nobody.
	if err == nil || errors.Is(err, ErrLost) {
		c.nodes.TellAll(c.config.keyspace.VoidHandle(&parsed))
	}
	return lease, err
}
