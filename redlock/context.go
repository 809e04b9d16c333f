package redlock

import "context"

// FromContext returns the nearest lease that ctx descends from, or nil. The
// methods of a nil lease give [ErrInvalid].
func FromContext(ctx context.Context) *Lease {
	lease, _ := ctx.Value(nearestKey{}).(*Lease)
	return lease
}

// Context returns a context that ends when the lease does, with [ErrUnlocked],
// [ErrLost] or [ErrClosed] as its [context.Cause]. It has the values of the
// context that the lock was taken with, but not its deadline.
//
// Its Err and Done read the clock, so a process that was paused past the lease's
// validity sees the loss at its first look.
func (l *Lease) Context() context.Context {
	if !l.isReal() {
		ctx, cancel := context.WithCancelCause(context.Background())
		cancel(errNoLease)
		return ctx
	}
	// Made on demand, since many callers only lock and unlock.
	l.making.Do(func() { l.ctx = l.newContext(context.WithoutCancel(l.values)) })
	return l.ctx
}

// A leaseContext ends with its parent or with its lease.
type leaseContext struct {
	context.Context
	cancel context.CancelCauseFunc
	parent context.Context
	lease  *Lease
	// sibling is the lease's previous context. It never changes.
	sibling *leaseContext
}

type (
	nearestKey struct{}
	// holderKey looks for the nearest live lease of one name.
	holderKey struct {
		c    *Coordinator
		name string
	}
)

func (l *Lease) newContext(parent context.Context) *leaseContext {
	c := &leaseContext{parent: parent, lease: l}
	c.Context, c.cancel = context.WithCancelCause(parent)
	l.hold.mu.Lock()
	c.sibling, l.contexts = l.contexts, c
	cause := l.cause
	l.hold.mu.Unlock()
	if cause != nil {
		c.cancel(cause)
	}
	return c
}

// cancelAll cancels c, which may be nil, and its siblings. It must run outside the
// hold's mutex, because cancelling looks at the parent, which may be of the same hold.
func (c *leaseContext) cancelAll(cause error) {
	for ; c != nil; c = c.sibling {
		c.cancel(cause)
	}
}

func (c *leaseContext) Done() <-chan struct{} {
	c.look()
	return c.Context.Done()
}

func (c *leaseContext) Err() error {
	c.look()
	return c.Context.Err()
}

func (c *leaseContext) look() {
	// The parent goes first, so that the leases around this one read the clock too.
	if c.Context.Err() == nil && c.parent.Err() != nil {
		c.cancel(context.Cause(c.parent))
	}
	if c.Context.Err() == nil {
		if cause := c.lease.check(); cause != nil {
			c.cancel(cause)
		}
	}
}

func (c *leaseContext) Value(key any) any {
	switch key := key.(type) {
	case nearestKey:
		return c.lease
	case holderKey:
		if h := c.lease.hold; key.c == h.c && h.covers(key.name) && c.lease.check() == nil {
			return c.lease
		}
	}
	return c.Context.Value(key)
}
