package redlock

import (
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
// unset it does nothing, so it can stay in production code.
func WithHistory() Option { return recordIn(os.Getenv(history.Variable)) }

func init() { history.Option = func(path string) any { return recordIn(path) } }

// recorders has one recorder for each path. With two, a coordinator that was
// given the option twice would report each hold as its own rival.
var recorders sync.Map

func recordIn(path string) Option {
	return option(func(c *config) {
		if path == "" {
			return
		}
		shared, _ := recorders.LoadOrStore(path, newRecorder(path))
		r := shared.(*recorder)
		c.observers = append(c.observers, func(_ context.Context, event Event) {
			if err := r.record(string(c.keyspace), event); err != nil {
				r.complain.Do(func() { c.logger.Error("redlock: cannot record in "+history.Variable, "error", err) })
			}
		})
	})
}

// A recorder turns events into the lines of a history. Grants and unlocks are
// observed on the caller's goroutine, so their lines are in the file before the
// work starts and before the keys are released, whenever the process is killed.
type recorder struct {
	client   string
	file     func() (*os.File, error)
	complain sync.Once

	mu     sync.Mutex
	calls  int
	leases map[*Lease]*recordedLease
}

// A recordedLease is forgotten after its last two events, which come in either order.
type recordedLease struct {
	seq             int
	ended, unlocked bool
}

func newRecorder(path string) *recorder {
	return &recorder{
		// A pid alone is not unique: it is reused, and containers each have their own.
		client: fmt.Sprintf("%s/%d/%.8s", filepath.Base(os.Args[0]), os.Getpid(), rand.Text()),
		file:   sync.OnceValues(func() (*os.File, error) { return os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666) }),
		leases: map[*Lease]*recordedLease{},
	}
}

func (r *recorder) record(prefix string, event Event) error {
	call, newsworthy := historyOf(prefix, event)
	if !newsworthy && event.Type != EventHold {
		return nil
	}
	seq, known := r.number(event)
	if !newsworthy || !known {
		return nil
	}
	file, err := r.file()
	if err != nil {
		return err
	}
	call.ID = history.ID{Client: r.client, Seq: seq}
	return history.Write(file, call)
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
