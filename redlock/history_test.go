package redlock_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quorum/quorum/internal/history"
	"github.com/quorum/quorum/redlock"
	"github.com/quorum/quorum/redlock/redlocktest"
)

// judged runs a scenario in fake time on nodes whose coordinators all record.
func judged(t *testing.T, scenario func(*testing.T, *redlocktest.Fixture)) *history.Result {
	t.Helper()
	path := filepath.Join(t.TempDir(), "history")
	t.Setenv("REDLOCK_HISTORY", path)
	synctest.Test(t, func(t *testing.T) { scenario(t, redlocktest.New(t, redlock.WithHistory())) })
	var log history.Log
	if err := log.Load(bytes.NewReader(succeeds(os.ReadFile(path)))); err != nil {
		t.Fatal(err)
	}
	var run history.Run
	log.Fill(&run)
	return run.Check()
}

func succeeds[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// workUnder keeps the leases through a few renewals, and unlocks them in order.
func workUnder(leases ...*redlock.Lease) {
	for _, lease := range leases {
		time.Sleep(2 * redlock.DefaultTTL)
		succeeds(0, lease.Unlock(context.Background()))
	}
}

func TestHistoryOfCorrectUseHasNoFinding(t *testing.T) {
	ctx := context.Background()
	for name, tc := range map[string]struct {
		scenario func(*testing.T, *redlocktest.Fixture)
		names    string
		holds    int
	}{
		"key prefixes": {func(_ *testing.T, f *redlocktest.Fixture) {
			other := succeeds(f.Connect(redlock.WithKeyPrefix("app:")))
			workUnder(succeeds(f.Lock(ctx, "a")), succeeds(other.Lock(ctx, "a")))
		}, "a app:a", 2},
		"the option twice": {func(_ *testing.T, f *redlocktest.Fixture) {
			workUnder(succeeds(succeeds(f.Connect(redlock.WithHistory())).Lock(ctx, "a")))
		}, "a", 1},
		"several names": {func(_ *testing.T, f *redlocktest.Fixture) {
			workUnder(succeeds(f.LockAll(ctx, []string{"b", "a", "b"})))
		}, "a b", 1},
		"readers": {func(_ *testing.T, f *redlocktest.Fixture) {
			workUnder(succeeds(f.RLock(ctx, "a")), succeeds(f.RLock(ctx, "a")))
		}, "a", 2},
		"a semaphore": {func(_ *testing.T, f *redlocktest.Fixture) {
			workUnder(succeeds(f.Acquire(ctx, "a", 2)), succeeds(f.Acquire(ctx, "a", 2)))
		}, "a", 2},
		"an inner lease that outlasts the outer": {func(_ *testing.T, f *redlocktest.Fixture) {
			outer := succeeds(f.Lock(ctx, "a"))
			workUnder(outer, succeeds(f.Lock(outer.Context(), "a", redlock.WithReentry())))
		}, "a", 1},
		"a minimum hold": {func(t *testing.T, f *redlocktest.Fixture) {
			workUnder(succeeds(f.Lock(ctx, "a", redlock.WithMinHold(time.Minute))))
			time.Sleep(5 * time.Second)
			if _, err := f.TryLock(ctx, "a"); !errors.Is(err, redlock.ErrHeld) {
				t.Errorf("within the minimum hold: %v", err)
			}
		}, "a", 1},
		"fenced callers of one process": {func(_ *testing.T, f *redlocktest.Fixture) {
			var callers sync.WaitGroup
			for range 20 {
				callers.Go(func() {
					lease := succeeds(f.Lock(ctx, "a"))
					succeeds(lease.Fence(ctx))
					time.Sleep(time.Millisecond)
					succeeds(0, lease.Unlock(ctx))
				})
			}
			callers.Wait()
		}, "a", 20},
		"a handover": {func(_ *testing.T, f *redlocktest.Fixture) {
			first := succeeds(f.Lock(ctx, "a"))
			succeeds(first.Fence(ctx))
			second := succeeds(succeeds(f.Connect()).Resume(ctx, succeeds(first.Detach(ctx, time.Minute))))
			succeeds(second.Fence(ctx))
			workUnder(second)
			_ = first.Unlock(ctx) // as a deferred call would
		}, "a", 2},
		"a crash": {func(_ *testing.T, f *redlocktest.Fixture) {
			crashing := succeeds(f.Connect())
			succeeds(crashing.Lock(ctx, "a"))
			succeeds(0, crashing.Close())
			workUnder(succeeds(f.Lock(ctx, "a")))
		}, "a", 2},
	} {
		t.Run(name, func(t *testing.T) {
			res := judged(t, tc.scenario)
			var names []string
			for _, track := range res.Tracks {
				names = append(names, track.Name)
			}
			holds := res.Holds[history.Exclusive] + res.Holds[history.Read] + res.Holds[history.Semaphore]
			if !res.Passed() || len(res.Excused)+len(res.Ungranted)+res.Lost > 0 || strings.Join(names, " ") != tc.names || holds != tc.holds {
				t.Errorf("names %q:\n%s", names, strings.Join(res.Verdict(), "\n"))
			}
		})
	}
}

func TestHistoryShowsWorkPastItsLease(t *testing.T) {
	for _, fenced := range []bool{false, true} {
		res := judged(t, func(t *testing.T, f *redlocktest.Fixture) {
			late := succeeds(f.Lock(t.Context(), "a", redlock.WithoutRenewal()))
			if fenced {
				succeeds(late.Fence(t.Context()))
			}
			workUnder(succeeds(f.LockAll(t.Context(), []string{"0", "a"})))
			_ = late.Unlock(t.Context())
		})
		if res.Broke(history.Overrun) == fenced || len(res.Violations)+len(res.Excused) != 1 || res.Lost != 1 {
			t.Errorf("fenced %v:\n%s", fenced, strings.Join(res.Verdict(), "\n"))
		}
	}
}

// The second lease comes after the first one's first validity, and under another
// spelling of its key. The first is never unlocked, as if its process were killed.
func TestHistoryShowsTwoLeasesAtOnce(t *testing.T) {
	var file []byte
	judged(t, func(t *testing.T, f *redlocktest.Fixture) {
		succeeds(f.Lock(t.Context(), "app:a"))
		time.Sleep(2 * redlock.DefaultTTL)
		elsewhere := redlocktest.New(t, redlock.WithHistory(), redlock.WithKeyPrefix("app:"))
		succeeds(elsewhere.Lock(t.Context(), "a"))
		synctest.Wait()
		file = succeeds(os.ReadFile(os.Getenv("REDLOCK_HISTORY")))
	})
	var log history.Log
	succeeds(0, log.Load(bytes.NewReader(file)))
	if res := (&history.Run{Calls: log.Calls()}).Check(); !res.Broke(history.Exclusion) {
		t.Errorf("no violation in:\n%s", file)
	}
}

func TestHistoryShowsAWaitThatNeverEnds(t *testing.T) {
	res := judged(t, func(t *testing.T, f *redlocktest.Fixture) {
		for node := range 3 {
			f.Node(node).Stop()
		}
		go func() { _, _ = f.Lock(t.Context(), "a") }()
		time.Sleep(time.Minute)
	})
	if res.Passed() || !slices.ContainsFunc(res.Ungranted, func(u history.Ungranted) bool { return u.Name == "a" }) {
		t.Error(strings.Join(res.Verdict(), "\n"))
	}
}

func TestHistoryDoesNothingWithoutItsVariable(t *testing.T) {
	t.Setenv("REDLOCK_HISTORY", "")
	t.Chdir(t.TempDir())
	f := redlocktest.New(t, redlock.WithHistory())
	succeeds(0, succeeds(f.Lock(t.Context(), "a")).Unlock(t.Context()))
	if files := succeeds(os.ReadDir(".")); len(files) > 0 {
		t.Errorf("it wrote %v", files)
	}
}

func TestHistoryThatCannotBeOpenedIsRefused(t *testing.T) {
	t.Setenv("REDLOCK_HISTORY", filepath.Join(t.TempDir(), "missing", "history"))
	if _, err := redlocktest.Start(1, redlock.WithHistory()); !errors.Is(err, redlock.ErrInvalid) || !strings.Contains(err.Error(), "REDLOCK_HISTORY") {
		t.Errorf("got %v", err)
	}
}
