package redlock

import (
	"context"
	"fmt"

	"github.com/quorum/quorum/internal/node"
	"github.com/quorum/quorum/internal/vote"
)

// attempt is the Redlock algorithm: note the time, ask every node, count the
// votes, work out the validity, and give everything back on failure.
func (c *Coordinator) attempt(ctx context.Context, req *request, t turn) (*Lease, *refusal) {
	c.enter()
	permit, r := c.admit(ctx, node.NewWork, req.weight())
	if r != nil {
		c.leave()
		return nil, r
	}

	start := c.now()
	h := c.newHold(ctx, req, req.pickSlot(t.Slot), start)
	result := h.ask(t.Queued).Wait(ctx)

	now := c.now()
	switch {
	case result.Outcome != vote.Won:
		r = c.refuse(req, result)
	case h.begin(start, now):
		permit.Return()
		c.observe(ctx, EventAttempt, req, &h.first, start, nil)
		return &h.first, nil
	case c.isClosing():
		r = finalRefusal(ErrClosed)
	default:
		r = &refusal{late: true, err: fmt.Errorf("%w: a majority took %v to grant %s, which leaves nothing of its validity of %v",
			ErrNoQuorum, now.Sub(start), describe(req.names), req.terms.trust)}
	}

	// Every node gets the release, as one that has not answered may yet act. The
	// permit goes with it, since the nodes still owe the work if the caller has gone.
	h.take.Withdraw()
	r.take, r.release, r.took = &h.take, c.nodes.Ask(h.undo(), vote.Grant, permit), now.Sub(start)
	c.leave()
	c.observe(ctx, EventAttempt, req, nil, start, r.err)
	return nil, r
}
