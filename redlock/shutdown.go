package redlock

import (
	"context"
	"time"
)

// The stages of a coordinator. It only ever moves on to a later one.
const (
	stageOpen int32 = iota
	stageShuttingDown
	stageClosed
)

// Shutdown is [Coordinator.Close] for a process that can wait for its work. It
// refuses new calls, and ends every wait and every lease's context with
// [ErrClosed]. Each name stays held, and is renewed, until its lease is unlocked.
// Once all are released, the coordinator closes.
//
// If ctx ends first, Shutdown closes all the same, leaves the remaining keys to
// expire, and returns ctx's error. It does not wait for the work of a lease that
// is lost, or that a concurrent Close has ended.
func (c *Coordinator) Shutdown(ctx context.Context) error {
	c.beginClosing()
	c.schedule.RingAll()
	var err error
	if !c.awaitIdle(ctx) {
		err = ctx.Err()
	}
	_ = c.Close()
	return err
}

// Close ends every wait and lease with [ErrClosed], and gives the releases that
// were already asked for a few node timeouts to arrive. It does not release the
// locks that are still held, as their work may still be running: those expire.
func (c *Coordinator) Close() error {
	c.beginClosing()
	if c.stage.Swap(stageClosed) == stageClosed {
		<-c.closed
		return nil
	}
	defer close(c.closed)
	c.schedule.Close()
	c.renewer.close()

	timeout := c.config.nodeTimeout
	within(2*timeout, func(ctx context.Context) { c.awaitIdle(ctx) })
	within(timeout, c.nodes.Close)
	within(timeout, func(ctx context.Context) {
		c.events.Flush(ctx)
		c.logs.Flush(ctx)
	})
	return nil
}

func within(d time.Duration, do func(context.Context)) {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	defer cancel()
	do(ctx)
}

func (c *Coordinator) beginClosing() {
	if c.stage.CompareAndSwap(stageOpen, stageShuttingDown) {
		close(c.closing)
		c.lines.Close()
	}
	if c.busy.Load() == 0 {
		c.becomeIdle()
	}
}

func (c *Coordinator) becomeIdle() { c.idling.Do(func() { close(c.idle) }) }

func (c *Coordinator) isClosing() bool { return c.stage.Load() != stageOpen }

// enter counts an attempt, and the hold that it may become, until leave. The
// caller must check afterwards that the coordinator is not closing.
func (c *Coordinator) enter() { c.busy.Add(1) }

func (c *Coordinator) leave() {
	if c.busy.Add(-1) == 0 && c.isClosing() {
		c.becomeIdle()
	}
}

func (c *Coordinator) awaitIdle(ctx context.Context) bool {
	select {
	case <-c.idle:
		return true
	case <-ctx.Done():
		return c.busy.Load() == 0
	}
}
