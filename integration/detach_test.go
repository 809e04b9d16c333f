package integration_test

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
	"github.com/quorum/quorum/redlock/redlocktest"
)

func detach(t *testing.T, lease *redlock.Lease) string {
	t.Helper()
	handle, err := lease.Detach(within(t, patience), longTTL)
	must(t, err)
	return handle
}

// detachEverywhere detaches "name", and waits until every server has the handle.
func detachEverywhere(t *testing.T, c *redlock.Coordinator, servers testbed.Servers, take taker) string {
	t.Helper()
	lease := take.now(t, c)
	awaitKey(t, servers, "name")
	handle := detach(t, lease)
	testbed.Eventually(t, func() bool {
		return count(servers, func(s *testbed.Server) bool { return slices.ContainsFunc(s.Keys(), isHandleNote) }) == len(servers)
	}, "the handle to be on every node")
	return handle
}

func isHandleNote(key string) bool { return strings.Contains(key, "redlock:handle:") }

func resume(t *testing.T, c *redlock.Coordinator, handle string, opts ...redlock.LockOption) *redlock.Lease {
	t.Helper()
	lease, err := c.Resume(within(t, patience), handle, opts...)
	must(t, err)
	return lease
}

// wantVoid demands that the handle is refused for good, without a wait.
func wantVoid(t *testing.T, c *redlock.Coordinator, handle string) {
	t.Helper()
	err := errOf(c.Resume(within(t, patience), handle))
	wantErr(t, err, redlock.ErrLost)
	wantNotErr(t, err, context.DeadlineExceeded)
}

// awaitOnlyLastingKeys waits until the fence counter and the witness are all that is left.
func awaitOnlyLastingKeys(t *testing.T, servers testbed.Servers) {
	t.Helper()
	isLeftOver := func(key string) bool {
		return !strings.HasSuffix(key, "redlock:fence") && !strings.HasSuffix(key, "redlock:witness")
	}
	testbed.Eventually(t, func() bool {
		return count(servers, func(s *testbed.Server) bool { return slices.ContainsFunc(s.Keys(), isLeftOver) }) == 0
	}, "every key that expires to be gone")
}

// otherProcess is one more coordinator on the fixture's nodes.
func otherProcess(t *testing.T, f *redlocktest.Fixture) *redlock.Coordinator {
	t.Helper()
	c, err := f.Connect()
	must(t, err)
	return c
}

func TestExactlyOneOfManyRivalsResumesAHandle(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 5)
	// The counters are far ahead, so that the nodes' time cannot make tokens rise.
	servers.Do("SET", "redlock:fence", int64(1)<<62)
	rivals := make([]*redlock.Coordinator, 8)
	for i := range rivals {
		rivals[i] = connect(t, servers.Addrs(), steady...)
	}
	lease := lock(t, rivals[0], "name")
	for range 10 {
		before, handle := fenceOf(t, lease), detach(t, lease)
		wantErr(t, context.Cause(lease.Context()), redlock.ErrUnlocked)
		unlock(t, lease)
		wantErr(t, asWriter.try(t, rivals[1]), redlock.ErrHeld)

		var winners journal[*redlock.Lease]
		ctx := within(t, patience)
		errs := together(len(rivals), func(i int) error {
			lease, err := rivals[i].Resume(ctx, handle)
			if err == nil {
				winners.add(lease)
			}
			return err
		})
		if lost := count(errs, func(err error) bool { return errors.Is(err, redlock.ErrLost) }); len(winners.all()) != 1 || lost != len(rivals)-1 {
			t.Fatalf("got %v, want one winner and ErrLost for the rest", errs)
		}
		lease = winners.all()[0]
		if after := fenceOf(t, lease); after <= before {
			t.Fatalf("the fencing token went from %d to %d", before, after)
		}
		// A rival that was in the way has given its nodes back by now, or soon will.
		testbed.Eventually(t, func() bool {
			must(t, lease.Extend(ctx))
			return having(servers, "name") == len(servers)
		}, "the winner to be on every node")
	}
	unlock(t, lease)
	awaitOnlyLastingKeys(t, servers)
}

func TestRivalsThatSplitTheNodesDoNotDestroyADetachedLock(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	c := connect(t, servers.Addrs(), steady...)
	handle := detachEverywhere(t, c, servers, asWriter)
	kept := servers[0].Get("name")

	// Each rival gets one node, and hears from the others that somebody was quicker.
	for mine, server := range servers {
		proxies := servers.Proxies()
		rival := connect(t, proxies.Addrs(), steady...)
		interceptAll(slices.Delete(slices.Clone(proxies), mine, mine+1), func(command []string) testbed.Action {
			if isScript(command, "resume") {
				return testbed.Answer(":0\r\n")
			}
			return testbed.Forward
		})
		wantErr(t, errOf(rival.Resume(within(t, patience), handle, redlock.WithoutWait(), redlock.WithTTL(time.Minute))), redlock.ErrHeld)
		must(t, rival.Close())
		if value, left := server.Get("name"), server.Int("TTL", "name"); value != kept || left < int(longTTL.Seconds()/2) {
			t.Fatalf("node %d has %q for %d s, want the handle's token for the time to keep", mine, value, left)
		}
	}
	unlock(t, resume(t, c, handle))
	awaitEmpty(t, servers)
}

func TestAResumedLeaseIsRenewedAndNobodyGetsInBetween(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := redlocktest.New(t, redlock.WithTTL(time.Second))
		lease := lock(t, f.Coordinator, "name")
		waiter := asWriter.later(t, f.Coordinator)
		synctest.Wait()
		handle := detach(t, lease)
		time.Sleep(3 * time.Second)

		resumed := resume(t, otherProcess(t, f), handle, redlock.WithOwner("worker"))
		time.Sleep(3 * time.Second)
		must(t, resumed.Context().Err())
		if holder := inspect(t, f.Coordinator, "name").Holders[0]; holder.Owner != "worker" || holder.TimeLeft > time.Second || len(waiter) > 0 {
			t.Fatalf("the holder is %+v, and %d waiters got in", holder, len(waiter))
		}
		unlock(t, resumed)
		unlock(t, receive(t, waiter))
	})
}

func TestAHandleLapsesWithItsLock(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c := redlocktest.New(t).Coordinator
		handle, err := lock(t, c, "name").Detach(t.Context(), time.Second)
		must(t, err)
		time.Sleep(time.Second + 10*time.Millisecond)
		wantVoid(t, c, handle)
		successor, err := c.TryLock(t.Context(), "name")
		must(t, err)
		wantVoid(t, c, handle)
		unlock(t, successor)
	})
}

func TestAHandleIsUsedOnce(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	c := connect(t, servers.Addrs(), steady...)
	first := detach(t, lock(t, c, "name"))
	lease := resume(t, c, first)
	wantVoid(t, c, first)
	second := detach(t, lease)
	wantVoid(t, c, first)
	unlock(t, resume(t, c, second))
	wantVoid(t, c, second)
	awaitEmpty(t, servers)
}

func TestAForcedReleaseVoidsAHandle(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	c := connect(t, servers.Addrs(), steady...)

	t.Run("and its other names are freed", func(t *testing.T) {
		handle := detachEverywhere(t, c, servers, asBundle)
		forceRelease(t, c, 1)
		wantVoid(t, c, handle)
		awaitNoKey(t, servers, "other")
		wantErr(t, asWriter.try(t, c), redlock.ErrHeld)
		forceRelease(t, c, 1, redlock.Immediately())
	})
	t.Run("although a successor has the name", func(t *testing.T) {
		handle := detachEverywhere(t, c, servers, asWriter)
		forceRelease(t, c, 1, redlock.Immediately())
		successor := lock(t, c, "name")
		wantVoid(t, c, handle)
		unlock(t, successor)
	})
	awaitEmpty(t, servers)
}

func TestAGarbledHandleIsInvalidAndAPaddedOneWorks(t *testing.T) {
	t.Parallel()
	c := connect(t, testbed.Start(t, 1).Addrs(), steady...)
	handle := detach(t, lock(t, c, "a name/with?odd\x00bytes"))
	if url.QueryEscape(handle) != handle || len(handle) > 80 {
		t.Errorf("%q is not short text that is safe in a URL", handle)
	}
	garbled := []string{"name", handle + "A", handle + handle, strings.ToUpper(handle)}
	for i := range handle {
		garbled = append(garbled, handle[:i], handle[:i]+string(handle[i]^1)+handle[i+1:])
	}
	for _, text := range garbled {
		wantErr(t, errOf(c.Resume(t.Context(), text)), redlock.ErrInvalid)
	}
	unlock(t, resume(t, c, " \t"+handle+"\r\n"))
}

func TestAHandleCarriesAllItsNamesUnderItsOwnKeyPrefix(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	under := func(prefix string) *redlock.Coordinator {
		return connect(t, servers.Addrs(), append(steady, redlock.WithKeyPrefix(prefix))...)
	}
	producer, worker := under("app:"), under("app:")
	handle := detach(t, asBundle.now(t, producer))
	must(t, producer.Shutdown(within(t, patience)))
	if keys := servers[0].Keys(); count(keys, func(key string) bool { return strings.HasPrefix(key, "app:") }) != len(keys) {
		t.Errorf("some of %q lack the prefix", keys)
	}
	wantVoid(t, under("another:"), handle)
	wantErr(t, errOf(worker.TryLock(t.Context(), "other")), redlock.ErrHeld)

	lease := resume(t, worker, handle)
	if names := lease.Names(); !slices.Equal(names, []string{"name", "other"}) {
		t.Errorf("the lease covers %q", names)
	}
	unlock(t, lease)
	awaitEmpty(t, servers)
}

func TestAHandOverSurvivesANodeThatIsDownAtEitherEnd(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 5)
	near, far := servers.Proxies(), servers.Proxies()
	producer, worker := connect(t, near.Addrs(), steady...), connect(t, far.Addrs(), steady...)
	lease := lockEverywhere(t, producer, servers, "name")
	near[0].Refuse()
	far[1].Refuse()
	awaitNodes(t, producer, redlock.NodeDown, 1)
	awaitNodes(t, worker, redlock.NodeDown, 1)

	handle := detach(t, lease)
	unlock(t, resume(t, worker, handle))
	wantVoid(t, worker, handle)
	near.Heal()
	far.Heal()
	awaitEmpty(t, servers)
}

func TestAUsedHandleStaysUsedWhenAMajorityGoesBackToASnapshot(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	guarded := append([]redlock.Option{redlock.WithRestartGuard(3 * time.Second)}, steady...)
	c := warm(t, servers.Addrs(), guarded...)
	handle := detachEverywhere(t, c, servers, asWriter)
	servers.Do("SAVE")
	_ = resume(t, c, handle).Unlock(t.Context())
	awaitNoKey(t, servers, "name")

	for _, s := range servers[:2] {
		s.RestartFromSnapshot()
	}
	if having(servers, "name") != 2 {
		t.Fatal("the snapshots lack the detached lock")
	}
	wantVoid(t, warm(t, servers.Addrs(), guarded...), handle)
	awaitOnlyLastingKeys(t, servers)
}

func TestDetachRefusesWhatItCannotHandOverAndKeepsTheLease(t *testing.T) {
	t.Parallel()
	c := connect(t, testbed.Start(t, 1).Addrs(), steady...)
	refuses := func(lease *redlock.Lease, keep time.Duration, why string) {
		t.Helper()
		err := errOf(lease.Detach(t.Context(), keep))
		wantErr(t, err, redlock.ErrInvalid)
		wantText(t, err, why)
		must(t, lease.Extend(t.Context()))
	}
	for _, take := range []taker{asReader, asOneOf(2)} {
		lease := take.now(t, c)
		refuses(lease, longTTL, "no single holder")
		unlock(t, lease)
	}
	refuses(lock(t, c, "cron", redlock.WithMinHold(longTTL)), longTTL, "minimum hold")

	outer := lock(t, c, "name")
	refuses(outer, 0, "time to keep")
	refuses(outer, redlock.MaxTTL+1, "time to keep")
	inner, err := c.Lock(outer.Context(), "name", redlock.WithReentry())
	must(t, err)
	refuses(outer, longTTL, "re-entry")
	refuses(inner, longTTL, "re-entry")
	unlock(t, inner)
	detach(t, outer)
	wantErr(t, errOf(outer.Detach(t.Context(), longTTL)), redlock.ErrLost)
}

func TestDetachOfALockThatIsNoLongerOursSparesItsSuccessor(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	c := connect(t, servers.Addrs(), steady...)
	lease := lockEverywhere(t, c, servers, "name")
	occupy(servers[:2], "name")
	wantErr(t, errOf(lease.Detach(t.Context(), longTTL)), redlock.ErrLost)
	must(t, c.Shutdown(within(t, patience)))
	if keys := servers[2].Keys(); len(keys) > 0 || servers[0].Get("name") != foreignToken {
		t.Errorf("the minority keeps %q, and the majority has %q", keys, servers[0].Get("name"))
	}
}

func TestTheReleasedLibrarySeesADetachedLockAsHeld(t *testing.T) {
	f := newMixedFleet(t)
	handle := detachEverywhere(t, f.current, f.servers, asWriter)
	for _, claim := range releasedKinds {
		wantText(t, errOf(f.old.Take(claim)), redlock.ErrHeld.Error())
	}
	status, err := f.old.Inspect("name")
	must(t, err)
	names, err := f.old.List()
	must(t, err)
	if status.State != "held" || status.Kind != "exclusive" || status.Holders[0].Owner != "current" || !slices.Equal(names, []string{"name"}) {
		t.Errorf("it sees %+v, and lists %q", status, names)
	}
	unlock(t, resume(t, f.current, handle))
	must(t, takeOld(t, f.old, "Lock").Unlock())
}
