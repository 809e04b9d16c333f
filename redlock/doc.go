// Package redlock takes locks on a majority of independent Redis masters, so
// that they keep working while a minority fails.
//
// Make one [Coordinator] for the process with [Dial], and run work under a lock
// with [Coordinator.Do]:
//
//	err := locks.Do(ctx, "invoice:42", func(ctx context.Context) error {
//		return send(ctx, 42)
//	})
//
// Every kind of lock yields a [Lease]. A lease renews itself, and its context
// ends before anybody else can be granted the name. Work must stop when it does.
//
// A process can be paused between a look at its context and a write. Where that
// write would do harm, give the store the lease's fencing token: see [Lease.Fence].
//
// A node that has just started, or has lost data in any other way, may have
// forgotten a lock. It does not vote for 10 s: see [WithRestartGuard].
package redlock
