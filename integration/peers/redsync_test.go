package peers

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-redsync/redsync/v4"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

// The servers never restart here, so there is no guard to wait out.
var unguarded = redlock.WithRestartGuard(0)

func TestRedsyncAndWeRefuseEachOthersLocks(t *testing.T) {
	t.Parallel()
	addrs := testbed.Start(t, 5).Addrs()
	locks := dial(t, addrs, unguarded)
	peer := redsyncOn(onRedigo, "", redsync.WithTries(1)).connect(t, addrs)
	defer peer.close()

	must(t, peer.hold("theirs", func() {
		if _, err := locks.TryLock(t.Context(), "theirs"); !errors.Is(err, redlock.ErrHeld) {
			t.Errorf("TryLock under redsync's lock: %v, want ErrHeld", err)
		}
	}))
	for name, take := range map[string]func(context.Context, string, ...redlock.LockOption) (*redlock.Lease, error){
		"writer": locks.Lock, "reader": locks.RLock,
	} {
		lease, err := take(t.Context(), name)
		must(t, err)
		if _, taken := errors.AsType[*redsync.ErrTaken](peer.hold(name, func() {})); !taken {
			t.Errorf("redsync did not find the name taken by our %s", name)
		}
		must(t, lease.Unlock(t.Context()))
	}
}

func TestRedsyncAndWeTakeTurnsOnSharedNames(t *testing.T) {
	t.Parallel()
	const callersEach, grantsEach, retry = 2, 20, 10 * time.Millisecond
	addrs := testbed.Start(t, 5).Addrs()
	locks := dial(t, addrs, unguarded, redlock.WithoutQueue(), redlock.WithRetryDelay(retry))
	holds := []func(string, func()) error{func(name string, work func()) error {
		return locks.Do(context.Background(), name, func(context.Context) error { work(); return nil })
	}}
	for _, d := range []driver{onRedigo, onGoRedis, onRueidis} {
		peer := redsyncOn(d, "", redsync.WithRetryDelay(retry), redsync.WithTries(math.MaxInt)).connect(t, addrs)
		defer peer.close()
		holds = append(holds, peer.hold)
	}

	// Nobody stops until all have had their share, so each got it under competition.
	var stop atomic.Bool
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop.Store(true)
	grants := make([]atomic.Int64, len(holds))
	for _, name := range []string{"a", "b"} {
		var holders atomic.Int64
		for i := range callersEach * len(holds) {
			callers.Go(func() {
				for ; !stop.Load(); time.Sleep(retry) {
					_ = holds[i%len(holds)](name, func() {
						if holders.Add(1) > 1 {
							t.Errorf("%s has two holders", name)
						}
						time.Sleep(2 * time.Millisecond)
						holders.Add(-1)
						grants[i%len(holds)].Add(1)
					})
				}
			})
		}
	}
	for i := range grants {
		testbed.Eventually(t, func() bool { return grants[i].Load() >= grantsEach }, "client %d to get %d grants", i, grantsEach)
	}
}
