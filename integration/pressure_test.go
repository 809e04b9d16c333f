package integration_test

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
	"github.com/quorum/quorum/redlock/redlocktest"
)

// repeat has each of n goroutines call fn in a loop, until stop is called or the test ends.
func repeat(t *testing.T, n int, fn func(ctx context.Context, i int)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var group sync.WaitGroup
	for i := range n {
		group.Go(func() {
			for ctx.Err() == nil {
				fn(ctx, i)
			}
		})
	}
	stop = func() {
		cancel()
		group.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// In fake time only the observer is slow. BenchmarkPressure has the sizes at
// which ending the leases takes long by itself.
func TestLeasesThatAreCutOffAllEndInTimeUnderASlowObserver(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const leases, observerTakes = 200, 20 * time.Millisecond
		locks, err := redlocktest.Start(1, redlock.WithObserver(func(_ context.Context, event redlock.Event) {
			if event.Type == redlock.EventLoss {
				time.Sleep(observerTakes)
			}
		}))
		must(t, err)
		var late atomic.Int64
		var workers sync.WaitGroup
		for i := range leases {
			lease := lock(t, locks.Coordinator, strconv.Itoa(i))
			done := lease.Context().Done()
			workers.Go(func() {
				if <-done; time.Now().After(lease.Until()) {
					late.Add(1)
				}
			})
		}
		locks.Node(0).Pause()
		workers.Wait()
		if late.Load() > 0 {
			t.Errorf("%d of %d workers were told after their validity had ended", late.Load(), leases)
		}
		time.Sleep(leases * observerTakes) // for the observer to catch up
		must(t, locks.Close())
	})
}

// narrowLink, in bytes a second, carries less in a node timeout than admission lets in at first.
const narrowLink = 200_000

// A narrow link lets a small flood do what a large one does to a fast link.
// It runs alone, as its goroutines would starve the other tests' renewals.
func TestAFloodOfCallersIsServedAndCostsNoOtherLease(t *testing.T) {
	const ttl = 6 * time.Second
	// Making the names during the flood would take all the processor under the race detector.
	bundles := make([][]string, 150)
	for i := range bundles {
		for n := range redlock.MaxNames {
			bundles[i] = append(bundles[i], fmt.Sprintf("flood:%010d:%010d", i, n))
		}
	}
	read := func(ctx context.Context, c *redlock.Coordinator, i int) (*redlock.Lease, error) {
		return c.RLock(ctx, "flood:"+strconv.Itoa(i))
	}
	for name, flood := range map[string]struct {
		callers, bytesPerSecond int
		take                    func(ctx context.Context, c *redlock.Coordinator, i int) (*redlock.Lease, error)
	}{
		"RLock with no deadline": {2000, 2_000_000, read},
		"RLock with short deadlines": {1000, narrowLink, func(ctx context.Context, c *redlock.Coordinator, i int) (*redlock.Lease, error) {
			ctx, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
			defer cancel()
			return read(ctx, c, i)
		}},
		"LockAll of the most names": {len(bundles), 2_000_000, func(ctx context.Context, c *redlock.Coordinator, i int) (*redlock.Lease, error) {
			return c.LockAll(ctx, bundles[i])
		}},
	} {
		t.Run(name, func(t *testing.T) {
			proxies := testbed.Start(t, 1).Proxies()
			c := connect(t, proxies.Addrs(), redlock.WithTTL(ttl))
			bystanders := make([]*redlock.Lease, 100)
			for i := range bystanders {
				bystanders[i] = lock(t, c, "bystander:"+strconv.Itoa(i))
			}
			proxies[0].Throttle(testbed.Requests, flood.bytesPerSecond)
			var grants atomic.Int64
			stop := repeat(t, flood.callers, func(ctx context.Context, i int) {
				if lease, err := flood.take(ctx, c, i); err == nil {
					grants.Add(1)
					_ = lease.Unlock(ctx)
				}
			})
			time.Sleep(ttl / 2)
			early := grants.Load()
			time.Sleep(ttl)
			if grants.Load() == early {
				t.Errorf("nobody was granted after the first %d", early)
			}
			if lost := count(bystanders, func(l *redlock.Lease) bool { return l.Context().Err() != nil }); lost > 0 {
				t.Errorf("%d of %d other leases were lost", lost, len(bystanders))
			}
			proxies.Heal()
			stop()
			unlock(t, lock(t, c, "after the flood"))
		})
	}
}

// Each renewal falls due by itself, and a script for each would be too much for the link.
func TestRenewalsThatComeOneByOneDoNotSwampANarrowLink(t *testing.T) {
	t.Parallel()
	const ttl = 6 * time.Second
	proxies := testbed.Start(t, 1).Proxies()
	c := connect(t, proxies.Addrs(), redlock.WithTTL(ttl))
	leases := make([]*redlock.Lease, 600)
	for i := range leases {
		leases[i] = asReader.now(t, c)
		time.Sleep(2 * time.Millisecond)
	}
	proxies[0].Throttle(testbed.Requests, narrowLink)
	time.Sleep(2 * ttl)
	if lost := count(leases, func(l *redlock.Lease) bool { return l.Context().Err() != nil }); lost > 0 {
		t.Errorf("%d of %d leases were lost", lost, len(leases))
	}
}

// These releases take seconds to cross the link, and nothing is heard while a
// batch does. They are sent again on each new connection, ahead of all else.
func TestALinkThatIsBusyWithReleasesIsNotTakenForDeadForGood(t *testing.T) {
	t.Parallel()
	const names = 512
	for _, perLease := range []int{1, names} {
		t.Run(fmt.Sprint(perLease, " names a lease"), func(t *testing.T) {
			t.Parallel()
			proxies := testbed.Start(t, 1).Proxies()
			c := connect(t, proxies.Addrs(), redlock.WithTTL(longTTL), redlock.WithNodeTimeout(500*time.Millisecond))
			leases := make([]*redlock.Lease, names/perLease)
			for i := range leases {
				var bundle []string
				for n := range perLease {
					bundle = append(bundle, fmt.Sprintf("%01000d", i*perLease+n))
				}
				var err error
				leases[i], err = c.LockAll(t.Context(), bundle)
				must(t, err)
			}
			proxies[0].Throttle(testbed.Requests, narrowLink)
			proxies[0].Forget()
			together(len(leases), func(i int) error { return leases[i].Unlock(t.Context()) })
			must(t, c.Do(within(t, patience), "job", nothing))
		})
	}
}
