package integration_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

func TestSemaphoreGivesEachSlotToOneHolderAtATime(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	processes := []*redlock.Coordinator{connect(t, servers.URLs(), steady...), connect(t, servers.URLs(), steady...)}
	var slots [3]section
	must(t, together(100, func(i int) error {
		lease, err := processes[i%2].Acquire(within(t, patience), "name", len(slots))
		if err != nil {
			return err
		}
		return lease.Run(t.Context(), slots[lease.Slot()].work(2*time.Millisecond))
	})...)
	awaitEmpty(t, servers)
}

func TestSemaphoreFillsUpWithoutWaitingAndNoFurther(t *testing.T) {
	t.Parallel()
	const limit = 50
	c := connect(t, testbed.Start(t, 3).URLs(), steady...)
	var taken [limit]atomic.Pointer[redlock.Lease]
	must(t, together(limit, func(int) error {
		lease, err := c.Acquire(t.Context(), "name", limit, redlock.WithoutWait())
		if err == nil && taken[lease.Slot()].Swap(lease) != nil {
			return fmt.Errorf("slot %d was given twice", lease.Slot())
		}
		return err
	})...)
	wantErr(t, asOneOf(limit).try(t, c), redlock.ErrHeld)

	waiting := asOneOf(limit).later(t, c)
	awaitWaiters(t, c, "name", 1)
	unlock(t, taken[17].Load())
	if slot := receive(t, waiting).Slot(); slot != 17 {
		t.Errorf("got slot %d, want the one that was freed", slot)
	}
}

func TestSemaphoreDoesNotOverAdmitOnOverlappingMajorities(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	var errs []error
	for missing := range servers {
		addrs := servers.Addrs()
		addrs[missing] = fmt.Sprint("127.0.0.1:", testbed.ReservePort(t))
		errs = append(errs, asOneOf(2).try(t, open(t, addrs, append(steady, unguarded)...)))
	}
	must(t, errs[:2]...)
	wantErr(t, errs[2], redlock.ErrHeld)
}

func TestCallersThatDisagreeOnTheLimitGetAnError(t *testing.T) {
	t.Parallel()
	c := connect(t, testbed.Start(t, 3).URLs(), steady...)
	first := asOneOf(2).now(t, c)
	err := errOf(asOneOf(3)(within(t, patience), c))
	wantErr(t, err, redlock.ErrInvalid)
	wantText(t, err, "another limit")
	unlock(t, first)
	must(t, asOneOf(3).try(t, c))

	for _, limit := range []int{-1, 0, redlock.MaxLimit + 1} {
		wantErr(t, errOf(c.Acquire(context.Background(), "other", limit)), redlock.ErrInvalid)
	}
}

func TestCrashedHoldersSlotIsFreedWhileOthersHoldOn(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	c, crashing := connect(t, servers.URLs(), steady...), connect(t, servers.URLs(), redlock.WithTTL(time.Second))
	asOneOf(2).now(t, c)
	crashed := asOneOf(2).now(t, crashing)
	must(t, crashing.Close())
	if successor := asOneOf(2).now(t, c); successor.Slot() != crashed.Slot() || time.Now().Before(crashed.Until()) {
		t.Errorf("got slot %d while slot %d was valid until %v", successor.Slot(), crashed.Slot(), crashed.Until())
	}
}

func TestStaleHolderCannotTouchItsSlotsNextHolder(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 1)
	c := connect(t, servers.URLs(), steady...)
	stale := asOneOf(1).now(t, c)
	servers.Do("FLUSHALL")
	successor := asOneOf(1).now(t, c)
	wantErr(t, stale.Unlock(t.Context()), redlock.ErrLost)
	must(t, successor.Extend(t.Context()))
}
