package redlock

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/quorum/quorum/internal/history"
)

// WithHistory records the coordinator's holds for "redlock chaos" and package
// chaostest, in the file that the variable REDLOCK_HISTORY names. Where that is
// unset it does nothing, so it can stay in production code. A file that cannot be
// opened is [ErrInvalid].
func WithHistory() Option { return recordIn(os.Getenv(history.Variable)) }

func init() { history.Option = func(path string) any { return recordIn(path) } }

func recordIn(path string) Option {
	return option(func(c *config) { c.historyFile = cmp.Or(path, c.historyFile) })
}

// startHistory adds the recorder to the observers. Close leaves its file open,
// since work can end after that: the file is closed when it is collected.
func (c *config) startHistory() error {
	if c.historyFile == "" {
		return nil
	}
	file, err := os.OpenFile(c.historyFile, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return invalidf("%s: %w", history.Variable, err)
	}
	r := &recorder{
		// A pid alone is not unique: it is reused, and containers each have their own.
		client: fmt.Sprintf("%s/%d/%.8s", filepath.Base(os.Args[0]), os.Getpid(), rand.Text()),
		prefix: string(c.keyspace), file: file, leases: map[*Lease]*recordedLease{},
	}
	var complain sync.Once
	c.observers = append(c.observers, func(_ context.Context, event Event) {
		if err := r.record(event); err != nil {
			complain.Do(func() { c.logger.Error("redlock: the history is incomplete", "error", err) })
		}
	})
	return nil
}

// A recorder turns events into the lines of a history. Grants and unlocks are
// observed on the caller's goroutine, so their lines are in the file before the
// work starts and before the keys are released, whenever the process is killed.
type recorder struct {
	client, prefix string
	file           *os.File

	mu     sync.Mutex
	calls  int
	leases map[*Lease]*recordedLease
}

// A recordedLease is forgotten after its last two events, which come in either order.
type recordedLease struct {
	seq             int
	ended, unlocked bool
}

func (r *recorder) record(event Event) error {
	call, newsworthy := historyOf(r.prefix, event)
	if !newsworthy && event.Type != EventHold {
		return nil
	}
	seq, known := r.number(event)
	if !newsworthy || !known {
		return nil
	}
	call.ID = history.ID{Client: r.client, Seq: seq}
	return history.Write(r.file, call)
}

// number returns the number of the event's call, which is 0 for an attempt.
func (r *recorder) number(event Event) (seq int, known bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	lease := r.leases[event.Lease]
	switch {
	case event.Type == EventAttempt:
		return 0, true
	case lease == nil && (event.Type == EventRenewal || event.Type == EventFence):
		return 0, false
	case lease == nil:
		r.calls++
		lease = &recordedLease{seq: r.calls}
	}
	lease.ended, lease.unlocked = lease.ended || event.Type == EventHold, lease.unlocked || event.Type == EventUnlock
	if event.Lease == nil || lease.ended && lease.unlocked {
		delete(r.leases, event.Lease)
	} else {
		r.leases[event.Lease] = lease
	}
	return lease.seq, true
}

// historyOf returns what an event adds to the history of its call.
func historyOf(prefix string, event Event) (call history.Call, newsworthy bool) {
	at, lease := event.Start.Add(event.Duration), event.Lease
	switch {
	case lease == nil && (event.Type == EventWait || event.Type == EventAttempt):
		call = historyOfAsking(prefix, []string{event.Name}, event)
		call.Ended, call.Refusal = at, historyRefusal(event.Err)
	case event.Type == EventWait:
		call = historyOfAsking(prefix, lease.Names(), event)
		call.Granted, call.Until, call.Slot = at, lease.Until(), max(lease.Slot(), 0)
	case event.Type == EventRenewal && event.Err == nil:
		call.Until = lease.Until()
	case event.Type == EventFence:
		call.Fence = event.Fence
	case event.Type == EventHold && event.Err != nil:
		call.Ended, call.Until, call.Lost = at, lease.Until(), errors.Is(event.Err, ErrLost)
	case event.Type == EventUnlock:
		call.Unlocked, call.Until, call.Lost = at, lease.Until(), errors.Is(event.Err, ErrLost)
	default:
		return call, false
	}
	return call, true
}

func historyOfAsking(prefix string, names []string, event Event) history.Call {
	for i, name := range names {
		names[i] = prefix + name
	}
	return history.Call{PID: os.Getpid(), Owner: event.Owner, Kind: history.Kind(event.Kind), Names: names, Limit: event.Limit, Asked: event.Start}
}

func historyRefusal(err error) history.Refusal {
	switch {
	case errors.Is(err, context.Canceled), errors.Is(err, ErrClosed):
		return history.Canceled
	case errors.Is(err, ErrHeld):
		return history.Held
	case errors.Is(err, ErrNoQuorum):
		return history.NoQuorum
	default:
		return history.Failed
	}
}
