package redlock

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/quorum/quorum/clock"
	"github.com/quorum/quorum/internal/token"
)

// A Lease is a granted lock of any kind. It renews itself until it is unlocked
// or lost, and is safe for concurrent use.
type Lease struct {
	hold   *hold
	values context.Context // of the call that took it
	mode   token.Mode
	outer  *Lease // the lease that it re-entered

	making    sync.Once
	ctx       *leaseContext
	unlocking sync.Once
	result    error

	// Guarded by hold.mu.
	cause    error // why it ended
	contexts []*leaseContext
	inner    *Lease        // the one whose turn it is
	turn     chan struct{} // full while there is an inner lease
	unlocked bool
}

// Until returns the end of the lease's validity as of its last renewal: nobody
// else is granted the name before then, unless its keys are deleted. Whether the
// lease is still live is for [Lease.Context] to say.
func (l *Lease) Until() time.Time {
	l.hold.mu.Lock()
	defer l.hold.mu.Unlock()
	return l.hold.until
}

// Names returns the names that the lease covers, sorted. An inner lease covers
// all of its outer one's.
func (l *Lease) Names() []string { return slices.Clone(l.hold.names) }

// Slot returns the semaphore's slot that the lease has, from 0 to the limit
// less one, or -1 for other kinds of lock.
func (l *Lease) Slot() int { return l.hold.claim.Slot }

// Run calls fn and then unlocks the lease, also if fn panics. The context of fn
// ends with ctx or with the lease, and the lock is held until fn returns.
//
// If the lease was lost or its coordinator closed meanwhile, Run joins [ErrLost]
// or [ErrClosed] with fn's error. A release that is not confirmed is no error.
func (l *Lease) Run(ctx context.Context, fn func(context.Context) error) (err error) {
	if errors.Is(l.check(), ErrUnlocked) {
		return invalidf("call: the lease is unlocked, so it cannot protect more work")
	}
	defer func() {
		if ended := l.Unlock(context.WithoutCancel(ctx)); errors.Is(ended, ErrLost) || errors.Is(ended, ErrClosed) {
			err = joinOnce(err, ended)
		}
	}()
	if fn == nil {
		return errNilFunction
	}
	return fn(l.newContext(ctx))
}

// joinOnce leaves err alone if it already carries the context's cause.
func joinOnce(err, ended error) error {
	if errors.Is(err, ended) {
		return err
	}
	return errors.Join(ended, err)
}

// Unlock ends the lease's context and then releases the lock, even if ctx has
// already ended. Repeats return the first result:
//
//   - nil once a majority of the nodes has answered;
//   - [ErrLost] if the lease had been lost, so the work may have overlapped another's;
//   - [ErrNoQuorum] if the work was protected but the keys may linger for a TTL;
//   - [ErrClosed] if the coordinator was closed, which leaves the keys to expire.
func (l *Lease) Unlock(ctx context.Context) error {
	l.unlocking.Do(func() { l.result = l.unlock(ctx) })
	return l.result
}

func (l *Lease) unlock(ctx context.Context) (err error) {
	h := l.hold
	ended := h.update(func(time.Time) error {
		l.cause = ErrUnlocked
		return nil
	})
	l.cancelContexts()
	if l.retire() {
		err = h.release(ctx)
	} else {
		err = ended
	}
	// Close ends a lease while it is valid, but the work may have run on since.
	if err != nil && errors.Is(ended, ErrClosed) && clock.Reached(h.c.clock.Now(), l.Until()) {
		return errors.Join(ErrClosed, h.lost("ran out of validity"))
	}
	return err
}

// check returns why the lease has ended, or nil.
func (l *Lease) check() error {
	_ = l.hold.check()
	l.hold.mu.Lock()
	defer l.hold.mu.Unlock()
	return l.cause
}
