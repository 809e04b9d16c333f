package integration_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

type requestID struct{}

func TestALeaseKeepsTheValuesOfLocksContextButNotItsEnd(t *testing.T) {
	t.Parallel()
	c := connect(t, testbed.Start(t, 1).Addrs())
	ctx, cancel := context.WithTimeout(context.WithValue(t.Context(), requestID{}, 7), patience)
	lease, err := c.Lock(ctx, "job")
	cancel()
	must(t, err)
	wantLive(t, lease)
	if _, limited := lease.Context().Deadline(); limited || lease.Context().Value(requestID{}) != 7 {
		t.Error("the lease's context has the deadline or lacks the value")
	}
}

func TestFromContextFindsTheNearestLease(t *testing.T) {
	t.Parallel()
	c := connect(t, testbed.Start(t, 1).Addrs())
	outer := lock(t, c, "outer")
	inner, err := c.Lock(outer.Context(), "inner")
	must(t, err)
	if redlock.FromContext(t.Context()) != nil || redlock.FromContext(outer.Context()) != outer ||
		redlock.FromContext(context.WithValue(inner.Context(), requestID{}, 7)) != inner {
		t.Error("FromContext found the wrong lease")
	}
}

func TestDoCancelsItsFunctionWithItsContextButHoldsOnUntilItReturns(t *testing.T) {
	t.Parallel()
	s := newStage(t, 1)
	ctx, cancel := context.WithCancel(t.Context())
	err := s.Do(ctx, "job", func(ctx context.Context) error {
		cancel()
		receive(t, ctx.Done())
		s.clock.advance(longTTL / 3)
		must(t, s.seen.await(t, redlock.EventRenewal, 1).Err)
		wantErr(t, errOf(s.TryLock(t.Context(), "job")), redlock.ErrHeld)
		return ctx.Err()
	})
	wantErr(t, err, context.Canceled)
	wantNotErr(t, err, redlock.ErrLost)
	awaitNoKey(t, s.servers, "job")
}

func TestDoCancelsItsFunctionOnALossAndJoinsBothErrors(t *testing.T) {
	t.Parallel()
	s, errWork := newStage(t, 1), errors.New("the work failed")
	wantErr(t, s.Do(t.Context(), "job", func(ctx context.Context) error {
		done := ctx.Done()
		s.servers.Do("DEL", "job")
		s.clock.advance(longTTL / 3)
		receive(t, done)
		wantErr(t, context.Cause(ctx), redlock.ErrLost)
		return errWork
	}), redlock.ErrLost, errWork)
}

func TestErrLostFromDoMeansThatItsFunctionRan(t *testing.T) {
	t.Parallel()
	s := newStage(t, 1)
	occupy(s.servers, "other")
	outer := s.lock(t)
	done := background(func() error { return s.Do(outer.Context(), "other", nothing) })
	s.seen.await(t, redlock.EventAttempt, 2)
	s.clock.advance(longTTL)
	err := receive(t, done)
	wantErr(t, err, context.Canceled)
	wantNotErr(t, err, redlock.ErrLost)
}

func TestDoReleasesOnAPanic(t *testing.T) {
	t.Parallel()
	s := newStage(t, 3)
	defer func() {
		if value := recover(); value != "boom" {
			t.Errorf("recovered %v, want the function's panic", value)
		}
		awaitNoKey(t, s.servers, "job")
	}()
	_ = s.Do(t.Context(), "job", func(context.Context) error { panic("boom") })
}

func TestAnUnconfirmedReleaseDoesNotFailDo(t *testing.T) {
	t.Parallel()
	s := newStage(t, 3)
	must(t, s.Do(t.Context(), "job", func(context.Context) error {
		s.servers[:2].Kill()
		return nil
	}))
}

func TestUnlockEndsTheContextBeforeItReleases(t *testing.T) {
	t.Parallel()
	s := newStage(t, 1, patient)
	lease := s.lock(t)
	done := lease.Context().Done()
	s.proxies[0].Intercept(func(command []string) testbed.Action {
		select {
		case <-done:
		default:
			if isScript(command, "release") {
				t.Error("the release left while the context was live")
			}
		}
		return testbed.Forward
	})
	unlock(t, lease)
	wantErr(t, context.Cause(lease.Context()), redlock.ErrUnlocked)
	wantNotErr(t, context.Cause(lease.Context()), redlock.ErrLost)
}

func TestUnlockReleasesUnderACancelledContext(t *testing.T) {
	t.Parallel()
	s := newStage(t, 3)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	must(t, s.lock(t).Unlock(cancelled))
	awaitNoKey(t, s.servers, "job")

	lease := s.lock(t)
	must(t, lease.Unlock(lease.Context()))
	awaitNoKey(t, s.servers, "job")
}

func TestAHolderThatOverranGetsErrLostAndLeavesItsSuccessorAlone(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	// On a clock that stands still, only the nodes can tell the first holder.
	for _, clock := range [][]redlock.Option{nil, {redlock.WithClock(newManualClock())}} {
		c := connect(t, servers.Addrs(), clock...)
		first := lockEverywhere(t, c, servers, "job", redlock.WithTTL(time.Second), redlock.WithoutRenewal())
		awaitNoKey(t, servers, "job")
		second := lock(t, c, "job")
		wantErr(t, first.Unlock(t.Context()), redlock.ErrLost)
		must(t, second.Extend(t.Context()), second.Unlock(t.Context()))
		awaitNoKey(t, servers, "job")
	}
}

func TestUnlockAfterExpiryDoesNotWaitForTheNodes(t *testing.T) {
	t.Parallel()
	s := newStage(t, 1, patient)
	lease := s.lock(t, redlock.WithoutRenewal())
	s.proxies[0].Hold(testbed.BothWays)
	s.clock.advance(longTTL)
	wantErr(t, atOnce(t, lease.Unlock), redlock.ErrLost)

	// What is left of the keys is cleared all the same.
	s.proxies.Heal()
	awaitNoKey(t, s.servers, "job")
}

func TestUnlockWithoutAMajorityIsErrNoQuorumAndRepeatsSaySoToo(t *testing.T) {
	t.Parallel()
	s := newStage(t, 3)
	lease := s.lock(t)
	s.proxies[0].Refuse()
	s.proxies[1].Refuse()
	first := lease.Unlock(t.Context())
	wantErr(t, first, redlock.ErrNoQuorum)
	wantNotErr(t, first, redlock.ErrLost)

	s.proxies.Heal()
	s.flush(t)
	wantErr(t, lease.Unlock(t.Context()), first)
	awaitNoKey(t, s.servers, "job")
}

func TestConcurrentUnlocksAllGetTheFirstResult(t *testing.T) {
	t.Parallel()
	lease := newStage(t, 3).lock(t)
	must(t, together(10, func(int) error { return lease.Unlock(t.Context()) })...)
}

func TestTheHolderOfABareMajorityUnlocksCleanlyAfterOneOfItsNodesDies(t *testing.T) {
	t.Parallel()
	s := newStage(t, 5)
	occupy(s.servers[:2], "job")
	lease := s.lock(t)
	s.servers[2].Kill()
	unlock(t, lease)
}

func TestAMinimumHoldRunsACronJobOnceOnHostsWhoseClocksDiffer(t *testing.T) {
	t.Parallel()
	const ttl = time.Second
	servers := testbed.Start(t, 3)
	runs := 0
	tick := func() error {
		// The guard is on, and shorter than the minimum hold.
		host := open(t, servers.Addrs(), redlock.WithTTL(ttl), redlock.WithRestartGuard(ttl), redlock.WithNodeTimeout(ttl-time.Millisecond))
		defer host.Close()
		must(t, host.Ready(within(t, patience)))
		return host.Do(t.Context(), "cron", func(context.Context) error { runs++; return nil }, redlock.WithoutWait(), redlock.WithMinHold(longTTL))
	}
	must(t, tick())
	time.Sleep(ttl + ttl/2)
	if wantErr(t, tick(), redlock.ErrHeld); runs != 1 {
		t.Errorf("the job ran %d times", runs)
	}
}

func TestAMinimumHoldCountsFromTheGrant(t *testing.T) {
	t.Parallel()
	s := newStage(t, 1, redlock.WithMinHold(10*time.Minute))
	lease := s.lock(t)
	s.clock.advance(9 * time.Minute)
	unlock(t, lease)
	if left := timeLeft(s.servers[0], "job"); left > time.Minute || left < time.Minute-patience {
		t.Errorf("the key has %v left, want a minute", left)
	}

	lease = lock(t, s.Coordinator, "long job")
	s.clock.advance(10 * time.Minute)
	unlock(t, lease)
	awaitNoKey(t, s.servers, "long job")
}

func TestAnObserverMayUnlockTheLeaseWhoseLossItHearsOf(t *testing.T) {
	t.Parallel()
	s := newStage(t, 1, redlock.WithObserver(func(ctx context.Context, event redlock.Event) {
		if event.Type == redlock.EventLoss {
			_ = event.Lease.Unlock(ctx)
		}
	}))
	lease := s.lock(t)
	s.servers.Do("DEL", "job")
	wantErr(t, atOnce(t, lease.Unlock), redlock.ErrLost)
}
