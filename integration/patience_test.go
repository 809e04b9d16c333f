package integration_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/redlock"
	"github.com/quorum/quorum/redlock/redlocktest"
)

// These tests are about time alone, so they run in fake time, on in-process nodes.

func TestWaitingHasNoHiddenRetryLimit(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		queueing, err := redlocktest.Start(1)
		must(t, err)
		defer queueing.Close()
		polling, err := queueing.Connect(redlock.WithoutQueue())
		must(t, err)
		coordinators := []*redlock.Coordinator{queueing.Coordinator, polling}
		var s section
		must(t, together(20, func(i int) error { return coordinators[i%2].Do(t.Context(), "job", s.work(2*time.Second)) })...)
	})
}

func TestAWaitThatEndsMatchesItsContextAndTheLastReason(t *testing.T) {
	t.Parallel()
	for _, waiting := range waysToWait {
		synctest.Test(t, func(t *testing.T) {
			locks := redlocktest.New(t, waiting...)
			must(t, errOf(locks.Hold("job")))
			wantErr(t, errOf(locks.Lock(within(t, time.Second), "job")), context.DeadlineExceeded, redlock.ErrHeld)

			// The name is held at first, but that is not the last reason.
			ctx, cancel := context.WithCancel(t.Context())
			done := background(func() error { return errOf(locks.Lock(ctx, "job")) })
			synctest.Wait()
			for i := range 3 {
				locks.Node(i).Stop()
			}
			time.AfterFunc(4*time.Second, cancel)
			err := receive(t, done)
			wantErr(t, err, context.Canceled, redlock.ErrNoQuorum)
			wantNotErr(t, err, redlock.ErrHeld)
		})
	}
}

func TestEveryKindOutlivesItsTTLByRenewal(t *testing.T) {
	t.Parallel()
	for _, take := range kinds {
		synctest.Test(t, func(t *testing.T) {
			locks := redlocktest.New(t, redlock.WithTTL(time.Second))
			must(t, take.now(t, locks.Coordinator).Run(t.Context(), func(ctx context.Context) error {
				time.Sleep(10 * time.Second)
				wantErr(t, asWriter.try(t, locks.Coordinator), redlock.ErrHeld)
				return ctx.Err()
			}))
		})
	}
}

// reserving returns once a LockAll of a and b has reserved a for longer than its
// TTL, while another holder has b.
func reserving(t *testing.T, ttl time.Duration) (locks *redlocktest.Fixture, waiter *redlock.Coordinator) {
	t.Helper()
	locks = redlocktest.New(t, redlock.WithTTL(ttl))
	waiter, err := locks.Connect()
	must(t, err)
	b := lock(t, locks.Coordinator, "b")
	go func() { _, _ = waiter.LockAll(t.Context(), []string{"a", "b"}) }()
	time.Sleep(ttl)
	a := lock(t, locks.Coordinator, "a")
	unlock(t, b)
	time.Sleep(5 * ttl)
	lock(t, locks.Coordinator, "b")
	unlock(t, a)
	time.Sleep(2 * ttl)
	wantErr(t, errOf(locks.TryLock(t.Context(), "a")), redlock.ErrHeld)
	return locks, waiter
}

func TestAReservationEndsWithItsCoordinator(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		locks, waiter := reserving(t, time.Second)
		must(t, waiter.Close(), errOf(locks.TryLock(t.Context(), "a")))
	})
}

func TestAReservationThatCannotBeCancelledLapsesWithinATTL(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		locks, _ := reserving(t, time.Second)
		conn := locks.Pools()[0].Get()
		defer conn.Close()
		if left, err := redis.Int(conn.Do("PTTL", "a")); err != nil || left <= 0 || left > 1000 {
			t.Errorf("the marker has %d ms left (%v)", left, err)
		}
	})
}
