package redlock

import (
	"context"
	"maps"
	"slices"

	"github.com/quorum/quorum/internal/protocol"
)

// Do runs fn while it holds name: it is [Coordinator.Lock] and [Lease.Run].
// [ErrLost] means that fn ran and the lease was lost meanwhile.
func (c *Coordinator) Do(ctx context.Context, name string, fn func(context.Context) error, opts ...LockOption) error {
	if fn == nil {
		return errNilFunction
	}
	lease, err := c.Lock(ctx, name, opts...)
	if err != nil {
		return err
	}
	return lease.Run(ctx, fn)
}

// Lock takes name exclusively. Callers wait in order of arrival until ctx ends,
// and the error then matches both ctx's and the last reason. An error that
// waiting cannot fix, such as [ErrInvalid], is returned at once.
//
// Callers of one coordinator share a place in that order if they arrive within
// 10 ms of the first of them. A few more may join it within 1 ms of its grant.
//
// ctx bounds the wait alone: the lease lasts until it is unlocked or lost.
func (c *Coordinator) Lock(ctx context.Context, name string, opts ...LockOption) (*Lease, error) {
	return c.lock(ctx, protocol.Exclusive, opts, name)
}

// TryLock is [Coordinator.Lock] with [WithoutWait].
func (c *Coordinator) TryLock(ctx context.Context, name string, opts ...LockOption) (*Lease, error) {
	return c.Lock(ctx, name, append(slices.Clip(opts), WithoutWait())...)
}

// RLock takes name together with other readers, but with no other kind of
// holder. A new reader waits behind a writer that came earlier.
func (c *Coordinator) RLock(ctx context.Context, name string, opts ...LockOption) (*Lease, error) {
	return c.lock(ctx, protocol.Read, opts, name)
}

// Acquire takes one of the limit slots of the semaphore name: see [Lease.Slot].
// While the semaphore is in use, a call with another limit is [ErrInvalid].
func (c *Coordinator) Acquire(ctx context.Context, name string, limit int, opts ...LockOption) (*Lease, error) {
	if limit < 1 || limit > MaxLimit {
		return nil, invalidf("limit %d: it must be from 1 to %d", limit, MaxLimit)
	}
	return c.lock(ctx, protocol.Semaphore(limit), opts, name)
}

// LockAll takes all of names exclusively, or none. They may come in any order
// and more than once. It holds none while it waits, so it cannot deadlock. If it
// keeps finding one of them taken, it reserves the others as they fall free, for
// at most 30 s at a time, so that it does not starve.
func (c *Coordinator) LockAll(ctx context.Context, names []string, opts ...LockOption) (*Lease, error) {
	distinct := make(map[string]struct{}, min(len(names), MaxNames))
	for _, name := range names {
		if distinct[name] = struct{}{}; len(distinct) > MaxNames {
			return nil, invalidf("names: there are more than the limit of %d", MaxNames)
		}
	}
	if len(distinct) == 0 {
		return nil, invalidf("names: there are none")
	}
	return c.lock(ctx, protocol.Exclusive, opts, slices.Sorted(maps.Keys(distinct))...)
}

func (c *Coordinator) lock(ctx context.Context, mode protocol.Mode, opts []LockOption, names ...string) (*Lease, error) {
	req, err := c.newRequest(mode, opts, names...)
	if err != nil {
		return nil, err
	}
	return c.acquire(ctx, req)
}
