package gocronlock_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/go-co-op/gocron/v2"

	"github.com/quorum/quorum/redlock"
	"github.com/quorum/quorum/redlock/redlocktest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A runner is a Locker or an Elector.
type runner interface {
	Run(context.Context, func(context.Context) error) error
}

// A fleet is hosts that schedule one job, inside a synctest bubble.
type fleet struct {
	*redlocktest.Fixture
	t      *testing.T
	period time.Duration
	first  time.Time // of the first tick, by a clock that is right
	work   func(context.Context) error

	mu     sync.Mutex
	ticks  []int // the number of the tick of each run, by its host's clock
	errors []error
}

func newFleet(t *testing.T, period time.Duration, work func(context.Context) error) *fleet {
	return &fleet{Fixture: redlocktest.New(t), t: t, period: period, first: time.Now().Add(period), work: work}
}

func (f *fleet) connect() *redlock.Coordinator { return must(f.Connect()) }

// host starts a scheduler whose ticks come late, as those of a slow clock do.
func (f *fleet) host(late time.Duration, r runner, option gocron.SchedulerOption) gocron.Scheduler {
	first := f.first.Add(late)
	task := func(ctx context.Context) {
		err := r.Run(ctx, func(ctx context.Context) error {
			f.mu.Lock()
			f.ticks = append(f.ticks, int(time.Since(first).Round(f.period)/f.period))
			f.mu.Unlock()
			return f.work(ctx)
		})
		f.mu.Lock()
		defer f.mu.Unlock()
		f.errors = append(f.errors, err)
	}
	scheduler := must(gocron.NewScheduler(option))
	must(scheduler.NewJob(gocron.DurationJob(f.period), gocron.NewTask(task),
		gocron.WithName("job"), gocron.WithStartAt(gocron.WithStartDateTime(first))))
	scheduler.Start()
	f.t.Cleanup(func() { _ = scheduler.Shutdown() })
	return scheduler
}

// sleepUntil sleeps until that long after a tick.
func (f *fleet) sleepUntil(tick int, after time.Duration) {
	time.Sleep(time.Until(f.first.Add(time.Duration(tick)*f.period + after)))
}

func (f *fleet) wantTicks(want ...int) {
	f.t.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.Equal(f.ticks, want) {
		f.t.Errorf("ticks that ran: %v, want %v", f.ticks, want)
	}
}

func (f *fleet) results() []error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.errors)
}

// lasting is work that takes d, unless it is cancelled.
func lasting(d time.Duration) func(context.Context) error {
	return func(ctx context.Context) error {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
		return ctx.Err()
	}
}
