package redlock

import "context"

// acquire is the way of every kind of lock from a request to a lease.
func (c *Coordinator) acquire(ctx context.Context, req *request) (*Lease, error) {
	if c.isClosing() {
		return nil, ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if lease, err := c.reenter(ctx, req); lease != nil || err != nil {
		return lease, err
	}
	if !c.isObserved() {
		return c.obtain(ctx, req)
	}
	start := c.now()
	lease, err := c.obtain(ctx, req)
	c.observe(ctx, EventWait, req, lease, start, err)
	return lease, err
}

// obtain uses one turn after another, until one yields a lease or the waiter has no more.
func (c *Coordinator) obtain(ctx context.Context, req *request) (*Lease, error) {
	w := waiter{c: c, req: req}
	for t, ok := w.firstTurn(ctx); ok; {
		use := c.attempt
		if t.Hold != nil {
			use = c.inherit
		}
		lease, r := use(ctx, req, t)
		if lease != nil {
			w.granted()
			return lease, nil
		}
		t, ok = w.nextTurn(ctx, t, r)
	}
	return nil, c.explain(ctx, w.giveUp())
}
