package redlock

import (
	"context"
	"log/slog"
	"runtime/debug"
	"time"
)

// An Observer is told of each event after the fact. ctx has the values of the
// call that the event belongs to.
//
// The events of a call come on the caller's goroutine, so they come concurrently,
// and an observer that blocks delays that call. On [EventUnlock] it must not wait
// for that same Unlock. Renewals, losses and changes of
// nodes come later, on one goroutine that no lease depends on. While thousands
// wait for it, renewals and changes of nodes are dropped. A panic is logged.
type Observer func(ctx context.Context, event Event)

// An EventType says what happened.
type EventType string

// The types of event. Re-entry causes none.
const (
	EventAttempt EventType = "attempt" // one round of votes for a lock
	EventWait    EventType = "wait"    // a whole call for a lock, granted or not
	EventHold    EventType = "hold"    // from a grant to its unlock, loss or Close
	EventRenewal EventType = "renewal" // one round of votes for more validity
	EventLoss    EventType = "loss"    // a lease ended with ErrLost
	EventNode    EventType = "node"    // a node's state changed
	EventFence   EventType = "fence"   // a lease got its fencing token
	EventUnlock  EventType = "unlock"  // the work under a lease ended, whether the lease was live or lost
)

// An Event is something that has happened.
type Event struct {
	Type     EventType
	Name     string // the lock's name, or the first of several
	Kind     Kind
	Lease    *Lease // nil unless the lock was granted
	Start    time.Time
	Duration time.Duration
	Err      error      // nil on success
	Node     NodeStatus // for EventNode
	Fence    uint64     // for EventFence
	Owner    string     // the owner's label
	Limit    int        // of a semaphore
}

func (c *Coordinator) isObserved() bool { return len(c.config.observers) > 0 }

// event describes something that began at start and has just ended.
func (c *Coordinator) event(t EventType, req *request, lease *Lease, start time.Time, err error) Event {
	return Event{
		Type: t, Name: req.names[0], Kind: kindOf(req.mode), Limit: req.mode.Limit(), Owner: req.terms.owner,
		Lease: lease, Start: start, Duration: c.now().Sub(start), Err: err,
	}
}

// observe tells the observers of an event on the caller's own goroutine.
func (c *Coordinator) observe(ctx context.Context, t EventType, req *request, lease *Lease, start time.Time, err error) {
	if c.isObserved() {
		c.tell(ctx, c.event(t, req, lease, start, err))
	}
}

// observeLater is observe for a goroutine that leases depend on.
func (l *Lease) observeLater(t EventType, start time.Time, err error) {
	c := l.hold.c
	if !c.isObserved() {
		return
	}
	event := c.event(t, l.req, l, start, err)
	tell := func() { c.tell(l.values, event) }
	if t == EventRenewal {
		c.events.Offer(tell)
	} else {
		// A lease ends once, so these are no more than the leases that there were.
		c.events.Add(tell)
	}
}

func (c *Coordinator) tell(ctx context.Context, event Event) {
	for _, observer := range c.config.observers {
		c.tellOne(ctx, observer, event)
	}
}

// tellOne recovers, because a panic between a grant and its return would leave
// a lease that renews itself for ever.
func (c *Coordinator) tellOne(ctx context.Context, observer Observer, event Event) {
	defer func() {
		if value := recover(); value != nil {
			c.log(ctx, slog.LevelError, "redlock: an observer panicked", "event", event.Type, "panic", value, "stack", string(debug.Stack()))
		}
	}()
	observer(ctx, event)
}

// log never waits for the logger.
func (c *Coordinator) log(ctx context.Context, level slog.Level, message string, args ...any) {
	c.logs.Offer(func() { c.config.logger.Log(ctx, level, message, args...) })
}
