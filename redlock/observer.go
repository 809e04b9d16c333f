package redlock

import (
	"context"
	"time"
)

// An Observer is told of each event after the fact. ctx has the values of the
// call that the event belongs to. It is called concurrently, also on goroutines
// that all leases depend on, so it must not block or call the coordinator.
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
	EventUnlock  EventType = "unlock"  // the work under a lease ended, be the lease live or lost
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

func (c *Coordinator) observe(ctx context.Context, t EventType, req *request, lease *Lease, start time.Time, err error) {
	if len(c.observers) > 0 {
		c.emit(ctx, req, Event{Type: t, Lease: lease, Start: start, Err: err})
	}
}

func (c *Coordinator) emit(ctx context.Context, req *request, event Event) {
	event.Name, event.Kind, event.Limit, event.Owner = req.names[0], kindOf(req.mode), req.mode.Limit(), c.owner
	event.Duration = c.clock.Now().Sub(event.Start)
	for _, observer := range c.observers {
		observer(ctx, event)
	}
}
