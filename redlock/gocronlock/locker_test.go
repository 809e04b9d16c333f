package gocronlock_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-co-op/gocron/v2"
	"github.com/google/uuid"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
	"github.com/quorum/quorum/redlock/gocronlock"
	"github.com/quorum/quorum/redlock/redlocktest"
)

func (f *fleet) lockingHost(late time.Duration) gocron.Scheduler {
	locker := must(gocronlock.NewLocker(f.connect(), f.period))
	return f.host(late, locker, gocron.WithDistributedLocker(locker))
}

func TestAShortJobRunsOnceATickOnHostsWhoseClocksDiffer(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	// Each skew leaves room for a late host's retries, which follow a split vote.
	for period, maxSkew := range map[time.Duration]time.Duration{
		2 * time.Second: 300 * time.Millisecond, 5 * time.Second: 3 * time.Second, time.Minute: 53 * time.Second,
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFleet(t, period, lasting(50*time.Millisecond))
			for _, late := range []time.Duration{0, 0, time.Duration(random.Int64N(int64(maxSkew))), maxSkew} {
				f.lockingHost(late)
			}
			f.sleepUntil(3, period-time.Millisecond)
			f.wantTicks(0, 1, 2, 3)
		})
	}
}

func TestALateHostTakesOverWithoutRepeatingATick(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, 10*time.Second, lasting(time.Minute))
		early := f.lockingHost(0)
		f.lockingHost(3 * time.Second)
		f.sleepUntil(0, time.Second)
		if err := early.StopJobs(); err != nil {
			t.Fatal(err)
		}
		f.sleepUntil(1, 5*time.Second)
		f.wantTicks(0, 1)
	})
}

func TestALongJobIsNotOverlapped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, 10*time.Second, lasting(25*time.Second))
		f.lockingHost(0)
		f.lockingHost(time.Second)
		f.sleepUntil(3, 5*time.Second)
		f.wantTicks(0, 3)
	})
}

func TestAJobThatLosesItsLockIsCancelledAndRunsAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, 10*time.Second, lasting(5*time.Second))
		f.lockingHost(0)
		f.sleepUntil(0, time.Second)
		if err := f.Lose("job"); err != nil {
			t.Fatal(err)
		}
		f.sleepUntil(1, 6*time.Second)
		got := f.results()
		if len(got) != 2 || !errors.Is(got[0], redlock.ErrLost) || !errors.Is(got[0], context.Canceled) || got[1] != nil {
			t.Errorf("the runs gave %v, want a cancelled one and a whole one", got)
		}
	})
}

func TestOnRealServersALateHostSkipsATickThatIsOver(t *testing.T) {
	nodes := testbed.Start(t, 3).Addrs()
	for host, want := range []error{nil, redlock.ErrHeld} {
		locks := must(redlock.Dial(nodes, redlock.WithRestartGuard(0), redlock.WithNodeTimeout(3*time.Second)))
		outcome := make(chan error, 1)
		scheduler := must(gocron.NewScheduler(gocron.WithDistributedLocker(must(gocronlock.NewLocker(locks, time.Hour)))))
		must(scheduler.NewJob(gocron.DurationJob(time.Hour), gocron.NewTask(func() { outcome <- nil }),
			gocron.WithName("job"), gocron.WithStartAt(gocron.WithStartImmediately()),
			gocron.WithEventListeners(gocron.AfterLockError(func(_ uuid.UUID, _ string, err error) { outcome <- err }))))
		scheduler.Start()
		if got := <-outcome; !errors.Is(got, want) {
			t.Errorf("host %d: got %v, want %v", host, got, want)
		}
		if err := errors.Join(scheduler.Shutdown(), locks.Close()); err != nil {
			t.Fatal(err)
		}
	}
}

func TestWorkDoesNotRunWithoutALock(t *testing.T) {
	locks := redlocktest.New(t).Coordinator
	locker := must(gocronlock.NewLocker(locks, time.Minute))
	if err := must(locker.Lock(t.Context(), "job")).Unlock(t.Context()); err != nil {
		t.Fatal(err)
	}
	for r, want := range map[runner]error{locker: redlock.ErrInvalid, must(gocronlock.NewElector(locks, "leader", 0)): redlock.ErrLost} {
		if err := r.Run(t.Context(), func(context.Context) error { return errors.New("it ran") }); !errors.Is(err, want) {
			t.Errorf("%T: got %v, want %v", r, err, want)
		}
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	locks := redlocktest.New(t).Coordinator
	failure := func(_ any, err error) error { return err }
	for i, err := range []error{
		failure(gocronlock.NewLocker(nil, time.Minute)),
		failure(gocronlock.NewLocker(locks, 0)),
		failure(gocronlock.NewElector(nil, "leader", 0)),
		failure(gocronlock.NewElector(locks, "", 0)),
		failure(gocronlock.NewElector(locks, "leader", -time.Second)),
	} {
		if !errors.Is(err, redlock.ErrInvalid) {
			t.Errorf("case %d: got %v, want ErrInvalid", i, err)
		}
	}
}
