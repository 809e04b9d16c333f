package redlock

import (
	"context"
	"fmt"

	"github.com/quorum/quorum/internal/queue"
	"github.com/quorum/quorum/internal/vote"
)

// attempt is the Redlock algorithm: note the time, ask every node, count the
// votes, work out the validity, and give everything back on failure.
func (c *Coordinator) attempt(ctx context.Context, req *request, turn queue.Turn) (*Lease, *refusal) {
	if r := c.admit(ctx); r != nil {
		return nil, r
	}
	defer c.gate.leave()

	start := c.clock.Now()
	h := c.newHold(ctx, req, req.pickSlot(turn.Slots), start)
	take := c.nodes.Ask(h.claim.Take(turn.Args), vote.Grant)
	result := take.Wait(ctx)

	now := c.clock.Now()
	var r *refusal
	switch {
	case result.Outcome != vote.Won:
		r = c.refuse(req, result)
	case h.begin(now, c.drift.ValidUntil(start, req.ttl)):
		c.observe(ctx, EventAttempt, req, &h.root, start, nil)
		return &h.root, nil
	case c.isClosed():
		r = finalRefusal(ErrClosed)
	default:
		r = &refusal{late: true, err: fmt.Errorf("%w: a majority took %v to grant %s, which leaves nothing of its TTL of %v",
			ErrNoQuorum, now.Sub(start), req.describe(), req.ttl)}
	}

	// Every node gets the release, as one that has not answered may yet act.
	r.take, r.giveBack, r.took = take, c.nodes.Ask(h.claim.Release(), vote.Grant), now.Sub(start)
	c.observe(ctx, EventAttempt, req, nil, start, r.err)
	return nil, r
}

// admit does an attempt's waiting before its clock starts. On success the
// caller must leave the gate.
func (c *Coordinator) admit(ctx context.Context) *refusal {
	c.nodes.Await(ctx)
	if err := c.misconfigured(); err != nil {
		return finalRefusal(err)
	}
	if c.gate.enter(ctx) {
		return nil
	}
	if c.isClosed() {
		return finalRefusal(ErrClosed)
	}
	return &refusal{err: c.unreached()}
}
