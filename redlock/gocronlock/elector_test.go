package gocronlock_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-co-op/gocron/v2"

	"github.com/quorum/quorum/redlock"
	"github.com/quorum/quorum/redlock/gocronlock"
	"github.com/quorum/quorum/redlock/redlocktest"
)

const maxSkew = 4 * time.Second

func newElector(t *testing.T, locks *redlock.Coordinator) *gocronlock.Elector {
	elector := must(gocronlock.NewElector(locks, "leader", maxSkew))
	t.Cleanup(func() { _ = elector.Shutdown(context.Background()) })
	return elector
}

func (f *fleet) electingHost(late time.Duration, locks *redlock.Coordinator) *gocronlock.Elector {
	elector := newElector(f.t, locks)
	f.host(late, elector, gocron.WithDistributedElector(elector))
	return elector
}

func TestAChangeOfLeaderRepeatsNoTick(t *testing.T) {
	for name, leave := range map[string]func(*redlock.Coordinator, *gocronlock.Elector) error{
		"shutdown": func(_ *redlock.Coordinator, e *gocronlock.Elector) error { return e.Shutdown(context.Background()) },
		"crash":    func(c *redlock.Coordinator, _ *gocronlock.Elector) error { return c.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFleet(t, 20*time.Second, lasting(50*time.Millisecond))
				locks := f.connect()
				leader := f.electingHost(0, locks)
				f.electingHost(maxSkew-time.Second, f.connect())
				f.sleepUntil(1, time.Second)
				if err := leave(locks, leader); err != nil {
					t.Fatal(err)
				}
				f.sleepUntil(3, 10*time.Second)
				f.wantTicks(0, 1, 2, 3)
			})
		})
	}
}

func TestALeaderThatLosesItsLeaseCancelsItsJobAndStandsAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var fences []uint64
		f := newFleet(t, 10*time.Second, func(ctx context.Context) error {
			fences = append(fences, must(redlock.FromContext(ctx).Fence(ctx)))
			return lasting(5 * time.Second)(ctx)
		})
		f.electingHost(0, f.connect())
		f.sleepUntil(0, time.Second)
		if err := f.Lose("leader"); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		if got := f.results(); len(got) != 1 || !errors.Is(got[0], redlock.ErrLost) {
			t.Fatalf("the run gave %v, want ErrLost at once", got)
		}
		f.sleepUntil(1, 6*time.Second)
		if got := f.results(); len(got) != 2 || got[1] != nil || fences[1] <= fences[0] {
			t.Errorf("the runs gave %v with tokens %v, want a second run with a higher token", got, fences)
		}
	})
}

func TestAllTheJobsOfTheFirstTickFindTheLeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		elector := newElector(t, redlocktest.New(t).Coordinator)
		var jobs sync.WaitGroup
		for range 50 {
			jobs.Go(func() {
				if err := elector.IsLeader(t.Context()); err != nil {
					t.Error(err)
				}
			})
		}
		jobs.Wait()
	})
}

func TestShutdownKeepsTheNameWhileAJobRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, time.Minute, lasting(30*time.Second))
		leader, rival := f.electingHost(0, f.connect()), newElector(t, f.connect())
		f.sleepUntil(0, time.Second)
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		if err := leader.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Shutdown under a job: got %v, want its deadline", err)
		}
		if err := rival.IsLeader(t.Context()); !errors.Is(err, redlock.ErrHeld) {
			t.Errorf("a rival during the job: got %v, want ErrHeld", err)
		}
		f.sleepUntil(0, 31*time.Second)
		if err := leader.IsLeader(t.Context()); !errors.Is(err, redlock.ErrClosed) {
			t.Errorf("after Shutdown: got %v, want ErrClosed", err)
		}
		if err := rival.IsLeader(t.Context()); err != nil {
			t.Errorf("a rival after the job: %v", err)
		}
	})
}
