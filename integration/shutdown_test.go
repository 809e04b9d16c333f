package integration_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
	"github.com/quorum/quorum/redlock/redlocktest"
)

// shutDown starts a Shutdown that fails if it needs more than patience.
func shutDown(t *testing.T, c *redlock.Coordinator) <-chan error {
	ctx := within(t, patience)
	return background(func() error { return c.Shutdown(ctx) })
}

func TestShutdownRefusesCallsEndsWaitsAndReleasesWhenTheWorkUnlocks(t *testing.T) {
	eachKind(t, func(t *testing.T, servers testbed.Servers, take taker) {
		c, rival := connect(t, servers.Addrs(), steady...), connect(t, servers.Addrs(), steady...)
		lease := take.now(t, c)
		wait := background(func() error { return errOf(c.Lock(t.Context(), "name")) })
		awaitWaiters(t, rival, "name", 1)

		done := shutDown(t, c)
		receive(t, lease.Context().Done())
		wantErr(t, context.Cause(lease.Context()), redlock.ErrClosed)
		for _, err := range []error{
			receive(t, wait), errOf(c.Lock(t.Context(), "free")), errOf(c.Inspect(t.Context(), "name")),
			errOf(c.ForceRelease(t.Context(), "name")), c.Ready(t.Context()), lease.Extend(t.Context()),
		} {
			wantErr(t, err, redlock.ErrClosed)
		}
		awaitWaiters(t, rival, "name", 0)
		wantErr(t, asWriter.try(t, rival), redlock.ErrHeld)
		if len(done) > 0 {
			t.Fatalf("Shutdown returned %v under work that was running", <-done)
		}

		unlock(t, lease)
		must(t, receive(t, done))
		if n := having(servers, "name"); n > 0 {
			t.Errorf("%d nodes have the name after Shutdown", n)
		}
	})
}

func TestShutdownRenewsEachNameUntilItsOwnWorkUnlocks(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := redlocktest.New(t, redlock.WithTTL(time.Second))
		c := otherProcess(t, f)
		quick, outer := lock(t, c, "quick"), lock(t, c, "name")
		inner, err := c.Lock(outer.Context(), "name", redlock.WithReentry())
		must(t, err)
		done := shutDown(t, c)
		synctest.Wait()
		wantErr(t, context.Cause(inner.Context()), redlock.ErrClosed)

		unlock(t, quick)
		must(t, f.Do(t.Context(), "quick", nothing, redlock.WithoutWait()))
		for _, lease := range []*redlock.Lease{outer, inner} {
			time.Sleep(3 * time.Second)
			wantErr(t, asWriter.try(t, f.Coordinator), redlock.ErrHeld)
			unlock(t, lease)
		}
		must(t, receive(t, done), asWriter.try(t, f.Coordinator))
	})
}

func TestShutdownWhoseContextEndsFirstLeavesTheKeysToExpire(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := redlocktest.New(t, redlock.WithTTL(time.Second))
		c := otherProcess(t, f)
		lease := lock(t, c, "name")
		wantErr(t, c.Shutdown(within(t, 2*time.Second)), context.DeadlineExceeded)
		wantErr(t, asWriter.try(t, f.Coordinator), redlock.ErrHeld)
		time.Sleep(time.Second)
		must(t, asWriter.try(t, f.Coordinator))
		wantErr(t, lease.Unlock(t.Context()), redlock.ErrClosed, redlock.ErrLost)
	})
}

func TestShutdownWithNothingToWaitForSucceedsUnderAContextThatHasEnded(t *testing.T) {
	t.Parallel()
	c := connect(t, testbed.Start(t, 1).Addrs(), steady...)
	unlock(t, lock(t, c, "name"))
	must(t, together(8, func(int) error { return c.Shutdown(within(t, 0)) })...)
	wantErr(t, asWriter.try(t, c), redlock.ErrClosed)
}

func TestWorkCanDetachDuringShutdown(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	c := connect(t, servers.Addrs(), steady...)
	lease := lock(t, c, "name")
	done := shutDown(t, c)
	receive(t, lease.Context().Done())
	handle := detach(t, lease)
	must(t, receive(t, done))
	wantErr(t, errOf(c.Resume(t.Context(), handle)), redlock.ErrClosed)
	unlock(t, resume(t, connect(t, servers.Addrs(), steady...), handle))
}

// endAllAtOnce has Shutdown, Close and repeated Unlock race on leases of c.
func endAllAtOnce(t *testing.T, c *redlock.Coordinator, round int) {
	t.Helper()
	ctx := within(t, patience)
	shutdown := func() error { return c.Shutdown(ctx) }
	calls := []func() error{shutdown, shutdown, c.Close, c.Close}
	for i := range 4 {
		lease := lock(t, c, fmt.Sprint(round, ":", i))
		end := func() error {
			if err := lease.Unlock(ctx); !errors.Is(err, redlock.ErrClosed) {
				return err
			}
			return nil
		}
		calls = append(calls, end, end)
	}
	must(t, together(len(calls), func(i int) error { return calls[(i+round)%len(calls)]() })...)
	must(t, ctx.Err())
}

func TestShutdownCloseAndUnlockCanRace(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	for round := range 24 {
		endAllAtOnce(t, connect(t, servers.Addrs(), steady...), round)
	}
}

// Fake time stands still while a goroutine waits for a mutex, so a call that
// holds one across a wait for the paused nodes would hang here.
func TestShutdownCloseAndUnlockCanRaceInFakeTimeWhileNodesArePaused(t *testing.T) {
	t.Parallel()
	for round := range 12 {
		synctest.Test(t, func(t *testing.T) {
			f := redlocktest.New(t)
			f.Node(0).Pause()
			f.Node(1).Pause()
			endAllAtOnce(t, f.Coordinator, round)
		})
	}
}

func TestShutdownLeavesNoHoldThatWasBeingPassed(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	for round := range 20 {
		c, name := connect(t, servers.Addrs(), steady...), strconv.Itoa(round)
		var alone section
		var holds atomic.Int64
		busy := make(chan struct{})
		callers := background(func() []error {
			return together(16, func(int) (err error) {
				for err == nil {
					err = c.Do(t.Context(), name, func(ctx context.Context) error {
						if holds.Add(1) == int64(50+round) {
							close(busy)
						}
						return alone.work(0)(ctx)
					})
				}
				return err
			})
		})
		receive(t, busy)
		must(t, c.Shutdown(within(t, patience)))
		for _, err := range receive(t, callers) {
			wantErr(t, err, redlock.ErrClosed)
		}
		for _, s := range servers {
			if value := s.Get(name); strings.HasPrefix(value, "q1:") {
				t.Fatalf("round %d left the token %q", round, value)
			}
		}
	}
}

func TestDoAndLeadUnderShutdownHandOverAsSoonAsTheirWorkHasUnwound(t *testing.T) {
	t.Parallel()
	do, lead := (*redlock.Coordinator).Do, (*redlock.Coordinator).Lead
	failure := errors.New("the work failed")
	for name, test := range map[string]struct {
		call   func(*redlock.Coordinator, context.Context, string, func(context.Context) error, ...redlock.LockOption) error
		result error
		want   []error
	}{
		"Do that finishes": {do, nil, []error{nil}},
		"Do that fails":    {do, failure, []error{failure, redlock.ErrClosed}},
		"Lead that stops":  {lead, nil, []error{redlock.ErrClosed}},
		"Lead that fails":  {lead, failure, []error{failure, redlock.ErrClosed}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const unwinding = 3 * time.Second
				f := redlocktest.New(t, redlock.WithTTL(2*time.Second))
				c := otherProcess(t, f)
				result := background(func() error {
					return test.call(c, t.Context(), "name", func(ctx context.Context) error {
						<-ctx.Done()
						time.Sleep(unwinding)
						return test.result
					})
				})
				time.Sleep(time.Second)
				start, done := time.Now(), shutDown(t, c)
				lock(t, f.Coordinator, "name")
				if took := time.Since(start); took < unwinding || took > unwinding+50*time.Millisecond {
					t.Errorf("the successor got the name after %v, want just over %v", took, unwinding)
				}
				must(t, receive(t, done))
				err := receive(t, result)
				wantErr(t, err, test.want...)
				wantNotErr(t, err, redlock.ErrLost)
			})
		})
	}
}

func TestShutdownEndsAWaitForTheFirstConnection(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 1)
	servers.Pause()
	c := open(t, servers.Addrs(), redlock.WithConnectTimeout(2*patience))
	waiting := background(func() error { return errOf(c.Lock(t.Context(), "job")) })
	time.Sleep(50 * time.Millisecond) // to favour the case in which it already waits
	must(t, atOnce(t, c.Shutdown))
	wantErr(t, receive(t, waiting), redlock.ErrClosed)
}
