// Package redlocktest gives a test the real [redlock.Coordinator] on nodes that
// run inside the process:
//
//	locks := redlocktest.New(t)
//	service := NewService(locks.Coordinator)
//
// It is ready at once, and needs no server, port or container. Every kind of
// lock works. Inside a [testing/synctest] bubble, so does fake time: a TTL or a
// restart guard then passes in an instant.
//
// The nodes imitate Redis only as far as the coordinator needs.
package redlocktest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/internal/memnode"
	"github.com/quorum/quorum/redlock"
)

// OtherOwner is the owner's label on the locks that [Fixture.Hold] takes.
const OtherOwner = "someone else"

// uptime puts new nodes past any restart guard. The guard itself stays on, so
// that, as in production, a restarted node has no vote for 10 s, and a lease
// outlasts no longer an outage than that, whatever its TTL.
const uptime = 2 * redlock.MaxTTL

// A Fixture is a coordinator and its nodes. It is safe for concurrent use.
type Fixture struct {
	*redlock.Coordinator
	nodes   []*memnode.Node
	options []redlock.Option
	other   func() (*redlock.Coordinator, error)

	mu           sync.Mutex
	coordinators []*redlock.Coordinator
	leases       map[*redlock.Lease]struct{} // live, of all coordinators
	closed       bool
}

// TB is the part of [testing.TB] that [New] needs.
type TB interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// New starts five nodes and a coordinator with the options, until the test ends.
// The coordinator logs nothing unless it is given a logger.
func New(t TB, opts ...redlock.Option) *Fixture {
	t.Helper()
	f, err := Start(5, opts...)
	if err != nil {
		t.Fatalf("redlocktest: %v", err)
		return nil
	}
	t.Cleanup(func() { _ = f.Close() })
	return f
}

// Start is [New] for any number of nodes, and outside tests. The caller must
// call [Fixture.Close].
func Start(nodes int, opts ...redlock.Option) (*Fixture, error) {
	f := &Fixture{leases: map[*redlock.Lease]struct{}{}}
	f.options = append([]redlock.Option{redlock.WithLogger(slog.New(slog.DiscardHandler)), redlock.WithObserver(f.track)}, opts...)
	f.other = sync.OnceValues(func() (*redlock.Coordinator, error) { return f.Connect(redlock.WithOwner(OtherOwner)) })
	for range nodes {
		f.nodes = append(f.nodes, memnode.New(memnode.Config{Uptime: uptime}))
	}
	var err error
	if f.Coordinator, err = f.Connect(); err == nil {
		err = f.Ready(context.Background())
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Connect returns one more coordinator on the same nodes, as another process
// would have. It has the fixture's options and then these, and closes with the
// fixture. Closing it earlier is like a crash: the locks that it holds expire.
func (f *Fixture) Connect(opts ...redlock.Option) (*redlock.Coordinator, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return nil, redlock.ErrClosed
	}
	c, err := redlock.New(f.Pools(), slices.Concat(f.options, opts)...)
	if err == nil {
		f.coordinators = append(f.coordinators, c)
	}
	return c, err
}

// Pools returns a new pool for each node, for code that calls [redlock.New] itself.
func (f *Fixture) Pools() []*redis.Pool {
	pools := make([]*redis.Pool, len(f.nodes))
	for i, node := range f.nodes {
		pools[i] = node.Pool()
	}
	return pools
}

// Hold makes name held by [OtherOwner], on the terms of the fixture's options,
// until the lease is unlocked. It is [redlock.ErrHeld] if the name is not free.
func (f *Fixture) Hold(name string) (*redlock.Lease, error) {
	other, err := f.other()
	if err != nil {
		return nil, err
	}
	return other.TryLock(context.Background(), name)
}

// Lose makes the holders of name lose it. When it returns, their contexts have
// ended with [redlock.ErrLost], and the name is free for the next caller. It is
// an error if nobody holds the name.
//
// A coordinator that was made from [Fixture.Pools] notices only at its next renewal.
func (f *Fixture) Lose(name string) error {
	ctx := context.Background()
	leases := f.leasesOf(name)
	holders, err := f.ForceRelease(ctx, name)
	if err != nil {
		return err
	}
	if len(holders) == 0 {
		return fmt.Errorf("redlocktest: nobody holds %q", name)
	}
	// The tombstones keep waiters out until the holders have met them.
	for _, lease := range leases {
		if err := lease.Extend(ctx); errors.Is(err, redlock.ErrNoQuorum) {
			return err
		}
	}
	_, err = f.ForceRelease(ctx, name, redlock.Immediately(), redlock.OnlyHolders(holders...))
	return err
}

func (f *Fixture) track(_ context.Context, event redlock.Event) {
	if event.Lease == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	switch event.Type {
	case redlock.EventWait:
		f.leases[event.Lease] = struct{}{}
	case redlock.EventHold:
		delete(f.leases, event.Lease)
	}
}

func (f *Fixture) leasesOf(name string) []*redlock.Lease {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Keys(f.leases)), func(lease *redlock.Lease) bool {
		return !slices.Contains(lease.Names(), name)
	})
}

// Close closes the coordinators and stops the nodes.
func (f *Fixture) Close() (err error) {
	f.mu.Lock()
	f.closed = true
	coordinators := f.coordinators
	f.mu.Unlock()
	for _, node := range f.nodes {
		node.Resume() // or the coordinators would wait for its replies
	}
	for _, c := range coordinators {
		err = errors.Join(err, c.Close())
	}
	for _, node := range f.nodes {
		node.Stop()
	}
	return err
}
