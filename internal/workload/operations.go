package workload

import (
	"cmp"
	"context"
	"sync"

	"github.com/quorum/quorum/internal/history"
	"github.com/quorum/quorum/redlock"
)

// Operation is one use of the library, from the call to the unlock.
type Operation func(*worker, context.Context)

// The operations to make a mix of.
var (
	Lock     Operation = (*worker).lock
	TryLock  Operation = (*worker).tryLock
	Do       Operation = (*worker).do
	RLock    Operation = (*worker).rLock
	Acquire  Operation = (*worker).acquire
	LockAll  Operation = (*worker).lockAll
	Lead     Operation = (*worker).lead
	Reenter  Operation = (*worker).reenter
	Break    Operation = (*worker).forceRelease
	Dwell    Operation = (*worker).dwell
	Crowd    Operation = (*worker).crowd
	HandOver Operation = (*worker).handOver // needs Config.Handles
	Flood    Operation = (*worker).flood
)

// Everything is the default mix.
var Everything = []Operation{
	Lock, Lock, Lock, TryLock, TryLock, Do, Do, RLock, RLock, RLock, RLock,
	Acquire, Acquire, Acquire, Acquire, Acquire, LockAll, LockAll, Lead, Reenter, Break, Crowd,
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

// waitFor describes a call that waits, on terms that are drawn for it.
func (w *worker) waitFor(kind history.Kind, names ...string) history.Call {
	return history.Call{Kind: kind, Names: names, Waits: true, Terms: w.terms()}
}

// request makes the call that c describes.
func (w *worker) request(ctx context.Context, c history.Call) (*redlock.Lease, error) {
	name, opts := c.Names[0], w.overrides(c.Terms)
	switch {
	case c.Parent != history.ID{}:
		opts = append(opts, redlock.WithReentry())
	case !c.Waits:
		return w.locks.TryLock(ctx, name, opts...)
	}
	switch {
	case c.Kind == history.Read:
		return w.locks.RLock(ctx, name, opts...)
	case c.Kind == history.Semaphore:
		return w.locks.Acquire(ctx, name, c.Limit, opts...)
	case len(c.Names) > 1:
		return w.locks.LockAll(ctx, c.Names, opts...)
	default:
		return w.locks.Lock(ctx, name, opts...)
	}
}

func (w *worker) lock(ctx context.Context) { w.take(ctx, w.waitFor(history.Exclusive, w.name())) }

func (w *worker) rLock(ctx context.Context) { w.take(ctx, w.waitFor(history.Read, w.name())) }

func (w *worker) tryLock(ctx context.Context) {
	w.take(ctx, history.Call{Kind: history.Exclusive, Names: []string{w.name()}, Terms: w.terms()})
}

// dwell keeps a lease through several renewals, as a job or a leader does.
func (w *worker) dwell(ctx context.Context) {
	if call, lease := w.obtain(ctx, w.waitFor(history.Exclusive, w.name()), w.patience()); lease != nil {
		w.keep(ctx, call, lease, w.upTo(3*w.TTL))
		w.finish(call, lease.Unlock(ctx))
	}
}

func (w *worker) acquire(ctx context.Context) {
	name := semaphoreName
	if w.oneIn(6) {
		name = w.name() // where it meets the other kinds
	}
	call := w.waitFor(history.Semaphore, name)
	call.Limit = semaphoreLimit
	w.take(ctx, call)
}

func (w *worker) lockAll(ctx context.Context) {
	names := []string{"a", "b", w.name()}
	w.random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	w.take(ctx, w.waitFor(history.Exclusive, names...))
}

func (w *worker) do(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, w.patience())
	defer cancel()
	name := w.name()
	call := w.ask(w.waitFor(history.Exclusive, name))
	w.finish(call, w.locks.Do(ctx, name, func(held context.Context) error {
		w.granted(call, redlock.FromContext(held))
		w.work(ctx, call, redlock.FromContext(held))
		return nil
	}, w.overrides(call.Terms)...))
}

// lead reports each term as a hold, and the campaign that may follow as a wait.
func (w *worker) lead(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, w.patience())
	defer cancel()
	name := w.name()
	call := history.Call{Kind: history.Exclusive, Names: []string{name}, Waits: true, Terms: w.Defaults}
	// Lead chooses a grace period of its own, which is at most this.
	call.Terms.Grace = cmp.Or(call.Terms.Grace, call.Terms.TTL/5)
	campaign := w.ask(call)
	err := w.locks.Lead(ctx, name, func(term context.Context) error {
		w.granted(campaign, redlock.FromContext(term))
		w.work(ctx, campaign, redlock.FromContext(term))
		campaign = w.ask(call)
		return nil
	})
	w.finish(campaign, err)
}

// reenter runs two inner leases, which must take turns and may outlast the outer.
func (w *worker) reenter(ctx context.Context) {
	call, outer := w.obtain(ctx, w.waitFor(history.Exclusive, w.name()), w.patience())
	if outer == nil {
		return
	}
	var asking, working sync.WaitGroup
	for range 2 {
		inner := w.fork()
		nested := history.Call{Parent: call.ID, Kind: history.Exclusive, Names: call.Names, Terms: call.Terms}
		if w.oneIn(3) {
			nested.Kind = history.Read
		}
		asking.Add(1)
		working.Go(func() {
			c := inner.ask(nested)
			lease, err := inner.request(outer.Context(), nested)
			asking.Done()
			if inner.answered(c, lease, err) {
				inner.work(ctx, c, lease)
				inner.finish(c, lease.Unlock(ctx))
			}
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
