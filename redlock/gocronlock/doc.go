// Package gocronlock makes a job of gocron v2 run once a tick, however many
// hosts schedule it.
//
// With a [Locker] the hosts compete for each run of each job. With an [Elector]
// one host runs all jobs for as long as it lives. Give a scheduler one or the
// other: gocron ignores its lockers when it has an elector.
//
// gocron gives a task a context that knows nothing of the lock. To be cancelled
// when the lock is lost, a task does its work through [Locker.Run] or [Elector.Run]:
//
//	gocron.NewTask(func(ctx context.Context) error { return locker.Run(ctx, work) })
//
// A tick is skipped, not made up for, when the nodes have no quorum or the host
// that won it dies.
package gocronlock
