package workload

import (
	"context"
	"sync"

	"github.com/quorum/quorum/internal/history"
	"github.com/quorum/quorum/redlock"
)

// Operation is one use of the library, from the call to the unlock.
type Operation func(*worker, context.Context)

// The operations to make a mix of.
var (
	Lock    Operation = (*worker).lock
	TryLock Operation = (*worker).tryLock
	Do      Operation = (*worker).do
	RLock   Operation = (*worker).rLock
	Acquire Operation = (*worker).acquire
	LockAll Operation = (*worker).lockAll
	Lead    Operation = (*worker).lead
	Reenter Operation = (*worker).reenter
	Break   Operation = (*worker).forceRelease
)

// Everything is the default mix.
var Everything = []Operation{
	Lock, Lock, Lock, TryLock, TryLock, Do, Do, RLock, RLock, RLock, RLock,
	Acquire, Acquire, Acquire, Acquire, Acquire, LockAll, LockAll, Lead, Reenter, Break,
}

const (
	semaphoreName  = "slots"
	semaphoreLimit = 2
)

// name favours one name, so that even a few callers contend.
func (w *worker) name() string {
	if w.oneIn(4) {
		return "b"
	}
	return "a"
}

func waitFor(kind history.Kind, names ...string) history.Call {
	return history.Call{Kind: kind, Names: names, Waits: true}
}

func (w *worker) lock(ctx context.Context) {
	name := w.name()
	w.take(ctx, waitFor(history.Exclusive, name), func(ctx context.Context) (*redlock.Lease, error) {
		return w.locks.Lock(ctx, name, w.options()...)
	})
}

func (w *worker) tryLock(ctx context.Context) {
	name := w.name()
	w.take(ctx, history.Call{Kind: history.Exclusive, Names: []string{name}}, func(ctx context.Context) (*redlock.Lease, error) {
		return w.locks.TryLock(ctx, name, w.options()...)
	})
}

func (w *worker) rLock(ctx context.Context) {
	name := w.name()
	w.take(ctx, waitFor(history.Read, name), func(ctx context.Context) (*redlock.Lease, error) {
		return w.locks.RLock(ctx, name, w.options()...)
	})
}

func (w *worker) acquire(ctx context.Context) {
	name := semaphoreName
	if w.oneIn(6) {
		name = w.name() // where it meets the other kinds
	}
	call := waitFor(history.Semaphore, name)
	call.Limit = semaphoreLimit
	w.take(ctx, call, func(ctx context.Context) (*redlock.Lease, error) {
		return w.locks.Acquire(ctx, name, semaphoreLimit, w.options()...)
	})
}

func (w *worker) lockAll(ctx context.Context) {
	names := []string{"a", "b", w.name()}
	w.random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	w.take(ctx, waitFor(history.Exclusive, names...), func(ctx context.Context) (*redlock.Lease, error) {
		return w.locks.LockAll(ctx, names, w.options()...)
	})
}

func (w *worker) do(ctx context.Context) {
	ctx, cancel := w.patience(ctx)
	defer cancel()
	name := w.name()
	call := w.ask(waitFor(history.Exclusive, name))
	w.finish(call, w.locks.Do(ctx, name, func(held context.Context) error {
		w.granted(call, redlock.FromContext(held))
		w.work(ctx, call, redlock.FromContext(held))
		return nil
	}, w.options()...))
}

// lead reports each term as a hold, and the campaign that may follow as a wait.
func (w *worker) lead(ctx context.Context) {
	ctx, cancel := w.patience(ctx)
	defer cancel()
	name := w.name()
	campaign := w.ask(waitFor(history.Exclusive, name))
	err := w.locks.Lead(ctx, name, func(term context.Context) error {
		w.granted(campaign, redlock.FromContext(term))
		w.work(ctx, campaign, redlock.FromContext(term))
		campaign = w.ask(waitFor(history.Exclusive, name))
		return nil
	})
	w.finish(campaign, err)
}

// reenter runs two inner leases, which must take turns and may outlast the outer.
func (w *worker) reenter(ctx context.Context) {
	name := w.name()
	call, outer := w.obtain(ctx, waitFor(history.Exclusive, name), func(ctx context.Context) (*redlock.Lease, error) {
		return w.locks.Lock(ctx, name)
	})
	if outer == nil {
		return
	}
	var asking, working sync.WaitGroup
	for range 2 {
		inner, kind, lock := w.fork(), history.Exclusive, w.locks.Lock
		if w.oneIn(3) {
			kind, lock = history.Read, w.locks.RLock
		}
		nested := history.Call{Parent: call.ID, Kind: kind, Names: call.Names}
		asking.Add(1)
		working.Go(func() {
			inner.take(ctx, nested, func(context.Context) (*redlock.Lease, error) {
				defer asking.Done()
				return lock(outer.Context(), name, redlock.WithReentry())
			})
		})
	}
	asking.Wait()
	w.work(ctx, call, outer)
	w.finish(call, outer.Unlock(ctx))
	working.Wait()
}

func (w *worker) forceRelease(ctx context.Context) {
	name := w.name()
	if w.oneIn(4) {
		name = semaphoreName
	}
	call := w.ask(history.Call{Kind: history.Break, Names: []string{name}})
	_, err := w.locks.ForceRelease(ctx, name)
	w.finish(call, err)
}
