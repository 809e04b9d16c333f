package gocronlock

import "context"

// A jobContext is a job's context that also ends with a lease which many jobs
// share. It asks the lease at each look, as the lease reads the clock: a process
// that was paused then sees the loss before any timer has fired.
type jobContext struct {
	context.Context
	cancel context.CancelCauseFunc
	lease  context.Context
}

func (c *jobContext) followLease() {
	if c.lease.Err() != nil {
		c.cancel(context.Cause(c.lease))
	}
}

func (c *jobContext) Done() <-chan struct{} {
	c.followLease()
	return c.Context.Done()
}

func (c *jobContext) Err() error {
	c.followLease()
	return c.Context.Err()
}

func (c *jobContext) Value(key any) any {
	if value := c.Context.Value(key); value != nil {
		return value
	}
	return c.lease.Value(key)
}
