package integration_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

func TestLockAllTakesAllOrNothing(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	c := connect(t, servers.URLs(), steady...)
	holder := lockEverywhere(t, c, servers, "b")
	err := errOf(c.LockAll(t.Context(), []string{"c", "b", "a"}, redlock.WithoutWait()))
	wantErr(t, err, redlock.ErrHeld)
	wantText(t, err, `"b"`)
	if having(servers, "a")+having(servers, "c") != 0 {
		t.Error("a refused LockAll took some of its names")
	}
	unlock(t, holder)

	lease, err := c.LockAll(t.Context(), []string{"c", "b", "a", "c"})
	must(t, err)
	if !slices.Equal(lease.Names(), []string{"a", "b", "c"}) {
		t.Errorf("Names = %q", lease.Names())
	}
	for _, name := range lease.Names() {
		wantErr(t, errOf(c.TryLock(t.Context(), name)), redlock.ErrHeld)
	}
	awaitKey(t, servers, "c")
	servers.Do("DEL", "c")
	wantErr(t, lease.Extend(t.Context()), redlock.ErrLost)
	wantErr(t, lease.Unlock(t.Context()), redlock.ErrLost)
	awaitEmpty(t, servers)
}

func TestOppositeOrdersDoNotDeadlockWhileSomeAreCancelled(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	processes := []*redlock.Coordinator{connect(t, servers.URLs(), steady...), connect(t, servers.URLs(), steady...)}
	var s section
	must(t, together(60, func(i int) error {
		limit := patience
		if i%3 == 0 {
			limit = time.Duration(i) * 100 * time.Microsecond
		}
		lease, err := processes[i%2].LockAll(within(t, limit), [][]string{{"a", "b"}, {"b", "a"}}[i%2])
		if limit != patience && errors.Is(err, context.DeadlineExceeded) {
			return nil
		} else if err != nil {
			return err
		}
		return lease.Run(t.Context(), s.work(time.Millisecond))
	})...)
	awaitEmpty(t, servers)
}

func TestLockAllBlocksNoNameWhileItWaitsForAnother(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	c := connect(t, servers.URLs(), steady...)
	a, b := lockEverywhere(t, c, servers, "name"), lockEverywhere(t, c, servers, "other")
	bundle := asBundle.later(t, connect(t, servers.URLs(), steady...))
	awaitWaiters(t, c, "name", 1)
	unlock(t, a)

	// The holder of one name now wants the one for which LockAll was first in line.
	unlock(t, lock(t, c, "name"))
	awaitWaiters(t, c, "other", 1)
	unlock(t, b)
	unlock(t, receive(t, bundle))
}

func TestLockAllWorksUpToItsLimitAndRefusesMore(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 1)
	c := connect(t, servers.URLs(), steady...)
	var names []string
	for i := range redlock.MaxNames {
		names = append(names, strconv.Itoa(i))
	}
	for _, bad := range [][]string{nil, {"a", ""}, append(slices.Clip(names), "one more")} {
		wantErr(t, errOf(c.LockAll(t.Context(), bad)), redlock.ErrInvalid)
	}
	lease, err := c.LockAll(t.Context(), slices.Concat(names, names))
	must(t, err)
	must(t, lease.Extend(t.Context()))
	unlock(t, lease)
	awaitEmpty(t, servers)
}
