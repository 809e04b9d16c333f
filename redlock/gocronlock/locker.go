package gocronlock

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/go-co-op/gocron/v2"

	"github.com/quorum/quorum/redlock"
)

// A Locker takes the lock that is named after a job for each of its runs. Pass
// it to [gocron.WithDistributedLocker] or [gocron.WithDistributedJobLocker].
//
// Name each job with [gocron.WithName]. The default is its function's name,
// which several jobs may share and a new release may change.
type Locker struct {
	locks *redlock.Coordinator
	opts  []redlock.LockOption

	// granted maps a job's context to the lease that its task has yet to pick
	// up. That context is the only thing that gocron gives to both Lock and the task.
	granted sync.Map
}

// NewLocker returns a locker for jobs whose ticks are at least period apart.
//
// A run keeps its name for most of the period, however short the job, so that a
// host whose clock is late does not repeat it: for nine tenths of a period of
// 10 s or more, and for at least half of a shorter one. The hosts' clocks may
// differ by that time, less what a late host spends on its attempt, with its
// retries. A [redlock.WithMinHold] among opts sets another time.
//
// A run that lasts into the next tick makes all hosts skip that tick.
func NewLocker(locks *redlock.Coordinator, period time.Duration, opts ...redlock.LockOption) (*Locker, error) {
	switch {
	case locks == nil:
		return nil, errNilCoordinator
	case period <= 0:
		return nil, fmt.Errorf("%w: period %v: it must be the shortest time between two ticks of a job", redlock.ErrInvalid, period)
	}
	return &Locker{locks: locks, opts: slices.Concat([]redlock.LockOption{redlock.WithMinHold(minHold(period))}, opts)}, nil
}

// minHold is as long as it can be, since the ticks of a [gocron.DurationJob]
// fall anywhere in the period, by when each host started. The margin lets a run
// that was granted late end its hold before the next tick.
func minHold(period time.Duration) time.Duration {
	margin := min(max(period/10, time.Second), period/2)
	return period - margin
}

// Lock is called by gocron before each run. It does not wait: [redlock.ErrHeld]
// means that another host has this tick. gocron reports errors only to a
// [gocron.AfterLockError] listener.
func (l *Locker) Lock(ctx context.Context, job string) (gocron.Lock, error) {
	lease, err := l.locks.TryLock(ctx, job, l.opts...)
	if err != nil {
		return nil, err
	}
	l.granted.Store(ctx, lease)
	return unlockFunc(func(unlockCtx context.Context) error {
		l.granted.CompareAndDelete(ctx, lease)
		return lease.Unlock(unlockCtx)
	}), nil
}

// Run calls fn under the lock of the current run, as [redlock.Lease.Run] does.
// A task calls it once, with the very context that gocron gave it.
func (l *Locker) Run(ctx context.Context, fn func(context.Context) error) error {
	lease, ok := l.granted.LoadAndDelete(ctx)
	if !ok {
		return fmt.Errorf("%w: this locker holds no lock for the task: give the locker to gocron, "+
			"and call Run once with the context that gocron passes to the task", redlock.ErrInvalid)
	}
	return lease.(*redlock.Lease).Run(ctx, fn)
}

type unlockFunc func(context.Context) error

func (f unlockFunc) Unlock(ctx context.Context) error { return f(ctx) }

var errNilCoordinator = fmt.Errorf("%w: the coordinator is nil", redlock.ErrInvalid)
