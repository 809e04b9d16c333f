package recipes

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-co-op/gocron/v2"

	"github.com/quorum/quorum/redlock"
	"github.com/quorum/quorum/redlock/redlocktest"
)

// countRuns makes the work take 50 ms and return err.
func countRuns(err error) *atomic.Int32 {
	runs := new(atomic.Int32)
	work = func(context.Context) error {
		runs.Add(1)
		time.Sleep(50 * time.Millisecond)
		return err
	}
	return runs
}

func wantRuns(t *testing.T, runs *atomic.Int32, want int32) {
	t.Helper()
	if got := runs.Load(); got != want {
		t.Errorf("the work ran %d times, want %d", got, want)
	}
}

func TestNightlySkipsWhileAnotherHostRuns(t *testing.T) {
	work = func(context.Context) error { return errors.New("it ran") }
	locks := redlocktest.New(t)
	if _, err := locks.Hold("nightly-report"); err != nil {
		t.Fatal(err)
	}
	if err := nightly(t.Context(), locks.Coordinator); err != nil {
		t.Fatal(err)
	}
}

func TestNightlyRunsOnceOnHostsWhoseClocksDiffer(t *testing.T) {
	inFakeTime(t, func(t *testing.T, locks *redlocktest.Fixture) {
		runs := countRuns(nil)
		for range 3 {
			check(t, nightly(t.Context(), must(locks.Connect())))
			time.Sleep(20 * time.Second)
		}
		wantRuns(t, runs, 1)
	})
}

func TestNightlyReportsAJobThatFailsOnAnInnerLock(t *testing.T) {
	inFakeTime(t, func(t *testing.T, locks *redlocktest.Fixture) {
		must(locks.Hold("ledger"))
		work = func(ctx context.Context) error {
			_, err := locks.TryLock(ctx, "ledger")
			return err
		}
		if err := nightly(t.Context(), locks.Coordinator); !errors.Is(err, redlock.ErrHeld) {
			t.Errorf("got %v, want the job's ErrHeld", err)
		}
	})
}

func TestSomebodyLeadsAfterTheWorkHasFailedOnEveryReplica(t *testing.T) {
	inFakeTime(t, func(t *testing.T, locks *redlocktest.Fixture) {
		// The failure is one that would end a campaign, were it the campaign's own.
		runs := countRuns(redlock.ErrInvalid)
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		var replicas sync.WaitGroup
		for range 3 {
			replicas.Go(func() {
				if err := lead(ctx, must(locks.Connect())); !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("a replica gave up with %v", err)
				}
			})
		}
		replicas.Wait()
		if got := runs.Load(); got < 6 || got > 10 {
			t.Errorf("the work ran %d times in 10 s, want about once a second", got)
		}
	})
}

func TestALeaderStopsWhenItsCoordinatorCloses(t *testing.T) {
	inFakeTime(t, func(t *testing.T, locks *redlocktest.Fixture) {
		runs, replica := countRuns(nil), must(locks.Connect())
		time.AfterFunc(2500*time.Millisecond, func() { _ = replica.Close() })
		if err := lead(t.Context(), replica); !errors.Is(err, redlock.ErrClosed) {
			t.Errorf("got %v, want ErrClosed", err)
		}
		wantRuns(t, runs, 2)
	})
}

func TestAGocronJobRunsOnceAMinuteOnThreeHosts(t *testing.T) {
	for name, host := range map[string]func(context.Context, *redlock.Coordinator) error{
		"elector": runJobsAsLeader,
		"locker": func(ctx context.Context, locks *redlock.Coordinator) error {
			scheduler := must(gocron.NewScheduler())
			err := addReport(scheduler, locks)
			scheduler.Start()
			<-ctx.Done()
			return errors.Join(err, scheduler.Shutdown())
		},
	} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(t *testing.T, locks *redlocktest.Fixture) {
				runs := countRuns(nil)
				ctx, cancel := context.WithTimeout(t.Context(), 150*time.Second) // Fake time starts at midnight.
				defer cancel()
				var hosts sync.WaitGroup
				for range 3 {
					hosts.Go(func() {
						if err := host(ctx, must(locks.Connect())); err != nil {
							t.Error(err)
						}
					})
				}
				hosts.Wait()
				wantRuns(t, runs, 2)
			})
		})
	}
}
