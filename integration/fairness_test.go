package integration_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
	"github.com/quorum/quorum/redlock/redlocktest"
)

// processes returns n coordinators on the same nodes.
func processes(t *testing.T, n int, addrs []string, opts ...redlock.Option) []*redlock.Coordinator {
	t.Helper()
	all := make([]*redlock.Coordinator, n)
	for i := range all {
		all[i] = connect(t, addrs, opts...)
	}
	return all
}

// keepBusy has a caller in each coordinator hold name again and again. It
// returns their count of grants, once they are under way.
func keepBusy(t *testing.T, callers []*redlock.Coordinator, name string, hold time.Duration) *atomic.Int64 {
	t.Helper()
	var grants atomic.Int64
	repeat(t, len(callers), func(ctx context.Context, i int) {
		_ = callers[i].Do(ctx, name, func(context.Context) error {
			grants.Add(1)
			time.Sleep(hold)
			return nil
		})
	})
	testbed.Eventually(t, func() bool { return grants.Load() > int64(2*len(callers)) }, "%q to be busy", name)
	return &grants
}

// With this TTL no refresh or expiry comes to the help of a caller that was overlooked.
func TestAsManyCallersAsSlotsAreAllGrantedWithoutARelease(t *testing.T) {
	const slots, beforeAnyRenewal = 100, 10 * time.Second
	t.Parallel()
	all := processes(t, 10, testbed.Start(t, 5).Addrs(), redlock.WithTTL(time.Minute), redlock.WithNodeTimeout(beforeAnyRenewal))
	for _, name := range []string{"first", "second", "third"} {
		ctx := within(t, beforeAnyRenewal)
		errs := together(slots, func(i int) error { return errOf(all[i%len(all)].Acquire(ctx, name, slots)) })
		if waiting := count(errs, func(err error) bool { return err != nil }); waiting > 0 {
			t.Fatalf("%d of %d callers still waited after %v", waiting, slots, beforeAnyRenewal)
		}
	}
}

func TestAsManyCallersAsSlotsAreAllGrantedWithinASecond(t *testing.T) {
	const slots = 100
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		locks, err := redlocktest.Start(3, redlock.WithTTL(time.Minute))
		must(t, err)
		defer locks.Close()
		all := make([]*redlock.Coordinator, 10)
		for i := range all {
			all[i], err = locks.Connect()
			must(t, err)
		}
		ctx := within(t, time.Second)
		must(t, together(slots, func(i int) error { return errOf(all[i%len(all)].Acquire(ctx, "name", slots)) })...)
	})
}

// The node that slot 0's holder cannot reach offers slot 0, and answers first.
func TestACrashedHoldersSlotIsGrantedThoughAnotherSlotLooksFreeOnOneNode(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	partial := servers.Proxies()
	partial[0].Refuse()
	holder := open(t, partial.Addrs(), append(steady, unguarded)...)
	leases := []*redlock.Lease{asOneOf(2).now(t, holder), asOneOf(2).now(t, holder)}
	for _, lease := range leases {
		if lease.Slot() == 1 {
			unlock(t, lease)
		}
	}
	crashed := connect(t, servers.Addrs(), redlock.WithTTL(shortTTL))
	asOneOf(2).now(t, crashed)
	must(t, crashed.Close())

	uneven := servers.Proxies()
	uneven[1].Delay(testbed.Replies, 10*time.Millisecond)
	uneven[2].Delay(testbed.Replies, 30*time.Millisecond)
	if slot := asOneOf(2).now(t, connect(t, uneven.Addrs())).Slot(); slot != 1 {
		t.Errorf("slot %d was granted, want 1", slot)
	}
}

func TestADistantWaiterIsServedInItsTurn(t *testing.T) {
	// The near ones may pass while the distant one makes the few round trips that joining takes.
	const roundTrip, hold, joining = 300 * time.Millisecond, 50 * time.Millisecond, 15
	t.Parallel()
	servers := testbed.Start(t, 3)
	proxies := servers.Proxies()
	for _, p := range proxies {
		p.Delay(testbed.BothWays, roundTrip/2)
	}
	distant := connect(t, proxies.Addrs(), redlock.WithNodeTimeout(10*roundTrip), redlock.WithConnectTimeout(patience))
	grants := keepBusy(t, processes(t, 4, servers.Addrs()), "name", hold)
	for range 3 {
		before := grants.Load()
		lease, err := distant.Lock(within(t, patience), "name")
		if overtaken := grants.Load() - before; err != nil || overtaken > int64(joining*roundTrip/hold) {
			t.Fatalf("overtaken %d times: %v", overtaken, err)
		}
		unlock(t, lease)
	}
}

func TestLockAllIsServedThoughEachOfItsNamesIsAlwaysBusy(t *testing.T) {
	t.Parallel()
	addrs := testbed.Start(t, 3).Addrs()
	names := []string{"a", "b", "c", "d"}
	for i, name := range names {
		keepBusy(t, processes(t, 2, addrs), name, time.Duration(60+13*i)*time.Millisecond)
	}
	c := connect(t, addrs)
	for range 3 {
		lease, err := c.LockAll(within(t, patience), names)
		must(t, err)
		unlock(t, lease)
	}
}

func TestALockAllWaiterDoesNotDeadlockWithAHolderThatWantsItsOtherName(t *testing.T) {
	t.Parallel()
	all := processes(t, 2, testbed.Start(t, 3).Addrs(), steady...)
	a, b := lock(t, all[0], "a"), lock(t, all[0], "b")
	both := background(func() error { return errOf(all[1].LockAll(t.Context(), []string{"a", "b"})) })
	testbed.Eventually(t, func() bool {
		return inspect(t, all[0], "a").Waiters+inspect(t, all[0], "b").Waiters > 0
	}, "LockAll to wait")
	unlock(t, a)
	for range 3 {
		time.Sleep(time.Second) // for the waiter to hold the free name back, if it does
		unlock(t, lock(t, all[0], "a"))
	}
	unlock(t, b)
	must(t, receive(t, both))
}

// Callers that arrive close together share a ticket. Here one always has just arrived.
func TestAProcessWhoseCallersKeepArrivingDoesNotKeepAName(t *testing.T) {
	const callers, hold = 8, time.Millisecond
	t.Parallel()
	all := processes(t, 2, testbed.Start(t, 3).Addrs())
	keepBusy(t, slices.Repeat(all[:1], callers), "name", hold)
	for range 10 {
		unlock(t, lock(t, all[1], "name"))
	}
}
