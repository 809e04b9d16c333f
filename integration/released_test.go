package integration_test

import (
	"context"
	"reflect"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/testing/released"
	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

// releasedKinds has the released library's claim for each of kinds.
var releasedKinds = map[string]released.Claim{
	"Lock":    {Method: "Lock", Names: []string{"name"}},
	"RLock":   {Method: "RLock", Names: []string{"name"}},
	"Acquire": {Method: "Acquire", Names: []string{"name"}, Limit: 2},
	"LockAll": {Method: "LockAll", Names: []string{"other", "name"}},
}

// A mixedFleet is a process of the released library and a coordinator of this
// one, on the same nodes. No expiry hides a release that one of them misses.
type mixedFleet struct {
	servers testbed.Servers
	old     *released.Process
	current *redlock.Coordinator
}

func newMixedFleet(t *testing.T) mixedFleet {
	t.Helper()
	t.Parallel()
	servers := testbed.Start(t, 3)
	return mixedFleet{
		servers: servers,
		old:     released.Start(t, released.Config{Nodes: servers.Addrs(), Owner: "old", TTL: longTTL}),
		current: connect(t, servers.Addrs(), append(steady, redlock.WithOwner("current"))...),
	}
}

func waiting(claim released.Claim) released.Claim {
	claim.Wait = patience
	return claim
}

func takeOld(t *testing.T, old *released.Process, kind string) released.Lease {
	t.Helper()
	lease, err := old.Take(waiting(releasedKinds[kind]))
	must(t, err)
	return lease
}

func TestTheReleasedLibraryAndThisOneExcludeEachOther(t *testing.T) {
	f := newMixedFleet(t)
	for oldKind, claim := range releasedKinds {
		for kind, take := range kinds {
			if kind == oldKind && (kind == "RLock" || kind == "Acquire") {
				continue
			}
			t.Logf("the released %s and this %s", oldKind, kind)
			oldLease := takeOld(t, f.old, oldKind)
			wantErr(t, take.try(t, f.current), redlock.ErrHeld)
			must(t, oldLease.Unlock())

			lease := take.now(t, f.current)
			wantText(t, errOf(f.old.Take(claim)), redlock.ErrHeld.Error())
			unlock(t, lease)
		}
	}
}

func TestReadersOfTheReleasedLibraryAndOfThisOneShareAName(t *testing.T) {
	f := newMixedFleet(t)
	wantNoWriter := func() {
		t.Helper()
		wantErr(t, asWriter.try(t, f.current), redlock.ErrHeld)
		wantText(t, errOf(f.old.Take(releasedKinds["Lock"])), redlock.ErrHeld.Error())
	}
	// Each library's reader joins one of the other's, renews beside it and outlasts it.
	first, second := takeOld(t, f.old, "RLock"), asReader.now(t, f.current)
	must(t, first.Extend(), second.Extend(t.Context()), first.Unlock())
	wantNoWriter()
	third := takeOld(t, f.old, "RLock")
	unlock(t, second)
	wantNoWriter()
	must(t, third.Extend(), third.Unlock())
	awaitNoKey(t, f.servers, "name")
}

func TestTheReleasedLibraryAndThisOneShareASemaphore(t *testing.T) {
	f := newMixedFleet(t)
	oldLease, lease := takeOld(t, f.old, "Acquire"), asOneOf(2).now(t, f.current)
	for range 3 {
		if oldLease.Slot == lease.Slot() {
			t.Fatalf("both have slot %d", lease.Slot())
		}
		wantErr(t, asOneOf(2).try(t, f.current), redlock.ErrHeld)
		wantText(t, errOf(f.old.Take(releasedKinds["Acquire"])), redlock.ErrHeld.Error())
		must(t, oldLease.Extend(), lease.Extend(t.Context()))

		// They swap slots.
		must(t, oldLease.Unlock())
		next := asOneOf(2).now(t, f.current)
		unlock(t, lease)
		oldLease, lease = takeOld(t, f.old, "Acquire"), next
	}
	unlock(t, lease)
	wantErr(t, asOneOf(3).try(t, f.current), redlock.ErrInvalid)
}

// wantSameStatus waits until both libraries see one holder of "name", and
// demands that they describe it alike.
func (f mixedFleet) wantSameStatus(t *testing.T, owner string, broken bool) {
	t.Helper()
	var status redlock.Status
	testbed.Eventually(t, func() bool {
		status = inspect(t, f.current, "name")
		return count(status.Nodes, func(v redlock.NodeView) bool {
			return len(v.Holders) == 1 && v.Holders[0].Owner == owner && v.Holders[0].Broken == broken
		}) == len(f.servers)
	}, "every node to show %q as the holder, broken: %v", owner, broken)
	holder := status.Holders[0]
	want := released.Status{
		State: string(redlock.StateHeld), Kind: string(status.Kind), Limit: status.Limit,
		Holders: []released.Holder{{ID: holder.ID, Owner: owner, Slot: holder.Slot, Broken: broken}},
	}
	if got, err := f.old.Inspect("name"); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("the released library sees %+v, %v, want %+v", got, err, want)
	}
}

func TestTheReleasedLibraryAndThisOneReadAndBreakEachOthersLocks(t *testing.T) {
	t.Parallel()
	for kind, take := range kinds {
		t.Run(kind+"/released holder", func(t *testing.T) {
			f := newMixedFleet(t)
			lease := takeOld(t, f.old, kind)
			f.wantSameStatus(t, "old", false)
			forceRelease(t, f.current, 1)
			f.wantSameStatus(t, "old", true)
			wantText(t, lease.Extend(), redlock.ErrLost.Error())
			wantText(t, errOf(f.old.Take(releasedKinds["Lock"])), redlock.ErrHeld.Error())
		})
		t.Run(kind+"/current holder", func(t *testing.T) {
			f := newMixedFleet(t)
			lease := take.now(t, f.current)
			f.wantSameStatus(t, "current", false)
			must(t, f.old.ForceRelease("name"))
			f.wantSameStatus(t, "current", true)
			wantErr(t, lease.Extend(t.Context()), redlock.ErrLost)
			wantErr(t, asWriter.try(t, f.current), redlock.ErrHeld)
		})
	}
}

func TestFencesRiseAcrossTheReleasedLibraryAndThisOne(t *testing.T) {
	t.Parallel()
	for name, counter := range map[string]uint64{"by the clocks": 0, "by the counter": farAhead} {
		t.Run(name, func(t *testing.T) {
			f := newMixedFleet(t)
			if counter > 0 {
				f.servers.Do("SET", fenceKey, counter)
			}
			fences := []uint64{counter}
			for range 5 {
				oldLease := takeOld(t, f.old, "Lock")
				fence, err := oldLease.Fence()
				must(t, err, oldLease.Unlock())
				lease := lock(t, f.current, "name")
				fences = append(fences, fence, fenceOf(t, lease))
				unlock(t, lease)
			}
			if !slices.IsSorted(fences) || len(slices.Compact(slices.Clone(fences))) < len(fences) {
				t.Errorf("the tokens are %v", fences)
			}
		})
	}
}

func TestTheReleasedLibraryWorksBesideWhatTheGuardStores(t *testing.T) {
	servers := parallelOn(t, 3)
	old := released.Start(t, released.Config{Nodes: servers.Addrs(), Owner: "old", TTL: defaultGuard, Guard: defaultGuard})
	c := warm(t, servers.Addrs())
	lease := lock(t, c, "name")
	fenceOf(t, lease)
	wantText(t, errOf(old.Take(releasedKinds["Lock"])), redlock.ErrHeld.Error())
	if names, err := old.List(); !slices.Equal(names, []string{"name"}) {
		t.Errorf("the released library lists %q, %v", names, err)
	}
	unlock(t, lease)
	takeOld(t, old, "Lock")
	wantErr(t, asWriter.try(t, c), redlock.ErrHeld)
}

func TestWaitersOfTheReleasedLibraryAndOfThisOneGetTheirTurns(t *testing.T) {
	// Luck can give a waiter a few turns before the deadline, but not this many.
	const busyCallers, turns = 6, 20
	t.Parallel()
	// The pairs take turns, so that they leave processor time to other tests.
	for _, pair := range [][2]string{{"Lock", "Lock"}, {"Lock", "RLock"}, {"RLock", "Lock"}, {"Acquire", "Acquire"}} {
		busyKind, waitingKind := pair[0], pair[1]
		start := func(t *testing.T) (*released.Process, *redlock.Coordinator) {
			addrs := testbed.Start(t, 3).Addrs()
			return released.Start(t, released.Config{Nodes: addrs, Owner: "old", TTL: longTTL}), connect(t, addrs, steady...)
		}
		t.Run("the released "+waitingKind+" beside a busy "+busyKind, func(t *testing.T) {
			old, c := start(t)
			var grants atomic.Int64
			repeat(t, busyCallers, func(ctx context.Context, _ int) {
				if lease, err := kinds[busyKind](ctx, c); err == nil {
					grants.Add(1)
					time.Sleep(time.Millisecond)
					_ = lease.Unlock(ctx)
				}
			})
			deadline := time.Now().Add(patience)
			for range turns {
				enough := grants.Load() + 2*busyCallers
				testbed.Eventually(t, func() bool { return grants.Load() >= enough }, "the busy callers to go on")
				claim := releasedKinds[waitingKind]
				claim.Wait = time.Until(deadline)
				lease, err := old.Take(claim)
				must(t, err)
				must(t, lease.Unlock())
			}
		})
		t.Run(waitingKind+" beside a busy released "+busyKind, func(t *testing.T) {
			old, c := start(t)
			must(t, old.KeepBusy(waiting(releasedKinds[busyKind]), busyCallers))
			ctx := within(t, patience)
			for range turns {
				lease, err := kinds[waitingKind](ctx, c)
				must(t, err)
				unlock(t, lease)
				time.Sleep(20 * time.Millisecond) // for the busy callers to fill the queue again
			}
		})
	}
}
