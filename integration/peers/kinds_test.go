package peers

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/quorum/quorum/redlock"
)

// A taker takes one kind of lock.
type taker func(ctx context.Context, locks *redlock.Coordinator, name string) (*redlock.Lease, error)

var (
	exclusive taker = func(ctx context.Context, locks *redlock.Coordinator, name string) (*redlock.Lease, error) {
		return locks.Lock(ctx, name)
	}
	reader taker = func(ctx context.Context, locks *redlock.Coordinator, name string) (*redlock.Lease, error) {
		return locks.RLock(ctx, name)
	}
	slot taker = func(ctx context.Context, locks *redlock.Coordinator, name string) (*redlock.Lease, error) {
		return locks.Acquire(ctx, name, 4)
	}
)

// allOf takes n names that begin with the given one.
func allOf(n int) taker {
	return func(ctx context.Context, locks *redlock.Coordinator, name string) (*redlock.Lease, error) {
		names := make([]string, n)
		for i := range names {
			names[i] = name + ":" + strconv.Itoa(i)
		}
		return locks.LockAll(ctx, names)
	}
}

// cycle takes the lock and unlocks it.
func (take taker) cycle(locks *redlock.Coordinator, name string) error {
	lease, err := take(context.Background(), locks, name)
	if err != nil {
		return err
	}
	return lease.Unlock(context.Background())
}

// cycles shares b.N cycles among callers, who each have a name of their own.
func cycles(callers int, cycle func(*redlock.Coordinator, string) error) benchmark {
	return func(b *testing.B, locks *redlock.Coordinator) {
		var started atomic.Int64
		var group sync.WaitGroup
		b.ResetTimer()
		for caller := range callers {
			name := "cycle:" + strconv.Itoa(caller)
			group.Go(func() {
				for started.Add(1) <= int64(b.N) {
					if err := cycle(locks, name); err != nil {
						b.Error(err)
						return
					}
				}
			})
		}
		group.Wait()
	}
}
