package recipes

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/go-co-op/gocron/v2"
	"github.com/google/uuid"

	"github.com/quorum/quorum/redlock"
	"github.com/quorum/quorum/redlock/gocronlock"
)

func nightly(ctx context.Context, locks *redlock.Coordinator) error {
	lease, err := locks.TryLock(ctx, "nightly-report",
		redlock.WithMinHold(time.Minute), redlock.WithMaxHold(time.Hour))
	if errors.Is(err, redlock.ErrHeld) {
		return nil // Another host has it.
	}
	if err != nil {
		return err
	}
	return lease.Run(ctx, work)
}

func lead(ctx context.Context, locks *redlock.Coordinator) error {
	for {
		err := locks.Lead(ctx, "scheduler", func(term context.Context) error {
			if err := everySecond(term); term.Err() == nil {
				slog.Error("resigning, so that another replica can try", "error", err)
			}
			return nil
		})
		if err != nil {
			return err // ctx has ended, or campaigning cannot succeed.
		}
	}
}

func everySecond(term context.Context) error {
	for {
		select {
		case <-term.Done():
			return term.Err()
		case <-time.After(time.Second):
			if err := work(term); err != nil {
				return err
			}
		}
	}
}

func addReport(scheduler gocron.Scheduler, locks *redlock.Coordinator) error {
	locker, err := gocronlock.NewLocker(locks, time.Minute) // The job's period.
	if err != nil {
		return err
	}
	_, err = scheduler.NewJob(gocron.CronJob("* * * * *", false),
		gocron.NewTask(func(ctx context.Context) error { return locker.Run(ctx, work) }),
		gocron.WithName("report"),
		gocron.WithDistributedJobLocker(locker),
		gocron.WithEventListeners(
			gocron.AfterLockError(func(_ uuid.UUID, job string, err error) {
				if !errors.Is(err, redlock.ErrHeld) {
					slog.Error("skipped a tick", "job", job, "error", err)
				}
			}),
			gocron.AfterJobRunsWithError(func(_ uuid.UUID, job string, err error) {
				slog.Error("a run failed", "job", job, "error", err)
			})))
	return err
}

func runJobsAsLeader(ctx context.Context, locks *redlock.Coordinator) error {
	elector, err := gocronlock.NewElector(locks, "jobs", 2*time.Second) // The clocks' skew.
	if err != nil {
		return err
	}
	scheduler, err := gocron.NewScheduler(gocron.WithDistributedElector(elector))
	if err != nil {
		return err
	}
	_, err = scheduler.NewJob(gocron.CronJob("* * * * *", false),
		gocron.NewTask(func(ctx context.Context) error { return elector.Run(ctx, work) }))
	if err == nil {
		scheduler.Start()
		<-ctx.Done()
	}
	stopping, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	return errors.Join(err, scheduler.Shutdown(), elector.Shutdown(stopping))
}
