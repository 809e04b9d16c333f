package redlock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/quorum/quorum/internal/protocol"
)

// A Lease is a granted lock of any kind. It renews itself until it is unlocked
// or lost, and is safe for concurrent use. A nil or zero Lease has ended with
// [ErrInvalid].
type Lease struct {
	hold    *hold
	req     *request
	values  context.Context // of the call that took it
	outer   *Lease          // the lease that it re-entered
	granted time.Time

	making sync.Once
	ctx    *leaseContext

	// Guarded by hold.mu.
	cause    error // why it ended
	contexts *leaseContext
	inner    *Lease        // the one whose turn it is
	turn     chan struct{} // full while there is an inner lease
	fence    fence
	unlocked bool
	// The first Unlock sets result, and then closes finishing if another waits.
	finished  bool
	finishing chan struct{}
	result    error
}

var errNoLease = invalidf("lease: it is nil or zero, not one that a coordinator granted; in a test, use package redlocktest")

func (l *Lease) isReal() bool { return l != nil && l.hold != nil }

func (l *Lease) root() *Lease {
	for l.outer != nil {
		l = l.outer
	}
	return l
}

// Until returns the end of the lease's validity as of its last renewal: nobody
// else is granted the name before then, unless its keys are deleted. It is at
// most one restart guard away. Whether the lease is still live is for
// [Lease.Context] to say.
func (l *Lease) Until() time.Time {
	if !l.isReal() {
		return time.Time{}
	}
	l.hold.mu.Lock()
	defer l.hold.mu.Unlock()
	return l.hold.until
}

// Names returns the names that the lease covers, sorted. An inner lease covers
// all of its outer one's.
func (l *Lease) Names() []string {
	if !l.isReal() {
		return nil
	}
	return slices.Clone(l.hold.names)
}

// Slot returns the semaphore's slot that the lease has, from 0 to the limit
// less one, or -1 for other kinds of lock.
func (l *Lease) Slot() int {
	if !l.isReal() {
		return protocol.NoSlot
	}
	return l.hold.claim.Slot
}

// Run calls fn and then unlocks the lease, also if fn panics. The context of fn
// ends with ctx or with the lease, and the lock is held until fn returns.
//
// If the lease was lost or its coordinator closed meanwhile, Run joins [ErrLost]
// or [ErrClosed] with fn's error. Under [Coordinator.Shutdown] it does so only
// if fn failed. A release that is not confirmed is no error.
func (l *Lease) Run(ctx context.Context, fn func(context.Context) error) (err error) {
	if !l.isReal() {
		return errNoLease
	}
	fnCtx := l.newContext(ctx)
	if errors.Is(l.knownCause(), ErrUnlocked) {
		return invalidf("call: the lease is unlocked, so it cannot protect more work")
	}
	defer func() {
		ended := l.Unlock(context.Background())
		if ended == nil && err != nil {
			ended = l.knownCause()
		}
		if ended != nil && (errors.Is(ended, ErrLost) || errors.Is(ended, ErrClosed)) {
			err = joinOnce(err, ended)
		}
	}()
	if fn == nil {
		return errNilFunction
	}
	return fn(fnCtx)
}

// joinOnce leaves err alone if it already carries the context's cause.
func joinOnce(err, ended error) error {
	if errors.Is(err, ended) {
		return err
	}
	return errors.Join(ended, err)
}

// check returns why the lease has ended, or nil.
func (l *Lease) check() error {
	if !l.isReal() {
		return errNoLease
	}
	_ = l.hold.check()
	return l.knownCause()
}

// knownCause is check without a look at the clock.
func (l *Lease) knownCause() error {
	l.hold.mu.Lock()
	defer l.hold.mu.Unlock()
	return l.cause
}

// gone is the error of an operation on a lease that has ended, or nil.
func (l *Lease) gone() error {
	cause := l.check()
	if cause != nil && errors.Is(cause, ErrUnlocked) {
		return fmt.Errorf("%w: %w", ErrLost, cause)
	}
	return cause
}
