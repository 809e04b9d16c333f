package redlocktest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quorum/quorum/redlock"
	"github.com/quorum/quorum/redlock/redlocktest"
)

// inBubble runs a test in fake time, which also fails it if a goroutine is left.
func inBubble(t *testing.T, test func(*testing.T, *redlocktest.Fixture), opts ...redlock.Option) {
	synctest.Test(t, func(t *testing.T) { test(t, redlocktest.New(t, opts...)) })
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantErr(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func tryLock(t *testing.T, locks *redlocktest.Fixture, opts ...redlock.LockOption) error {
	lease, err := locks.TryLock(t.Context(), "a", opts...)
	if err != nil {
		return err
	}
	return lease.Unlock(t.Context())
}

func TestReadyAtOnceUnderTheRealGuard(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		locks := redlocktest.New(t)
		wantErr(t, "the first lock", tryLock(t, locks), nil)
		if waited := time.Since(start); waited != 0 {
			t.Errorf("it took %v", waited)
		}
		wantErr(t, "a TTL past the guard", tryLock(t, locks, redlock.WithTTL(time.Minute)), nil)
	})
	inBubble(t, func(t *testing.T, locks *redlocktest.Fixture) {
		wantErr(t, "under the longest guard", tryLock(t, locks), nil)
	}, redlock.WithRestartGuard(redlock.MaxTTL))
}

func TestHoldLastsUntilItIsUnlocked(t *testing.T) {
	inBubble(t, func(t *testing.T, locks *redlocktest.Fixture) {
		theirs := must(locks.Hold("a"))
		time.Sleep(3 * redlock.DefaultTTL)
		wantErr(t, "while held", tryLock(t, locks), redlock.ErrHeld)
		if owner := must(locks.Leader(t.Context(), "a")); owner != redlocktest.OtherOwner {
			t.Errorf("held by %q", owner)
		}
		_, err := locks.Hold("a")
		wantErr(t, "holding twice", err, redlock.ErrHeld)
		wantErr(t, "unlocking", theirs.Unlock(t.Context()), nil)
		synctest.Wait()
		wantErr(t, "afterwards", tryLock(t, locks), nil)
	}, redlock.WithKeyPrefix("app:"), redlock.WithOwner("me"))
}

func TestLoseEndsEveryKindOfLeaseAtOnce(t *testing.T) {
	type take = func(*redlock.Coordinator, context.Context) (*redlock.Lease, error)
	for kind, take := range map[string]take{
		"Lock":  func(c *redlock.Coordinator, ctx context.Context) (*redlock.Lease, error) { return c.Lock(ctx, "a") },
		"RLock": func(c *redlock.Coordinator, ctx context.Context) (*redlock.Lease, error) { return c.RLock(ctx, "a") },
		"Acquire": func(c *redlock.Coordinator, ctx context.Context) (*redlock.Lease, error) {
			return c.Acquire(ctx, "a", 2)
		},
		"LockAll": func(c *redlock.Coordinator, ctx context.Context) (*redlock.Lease, error) {
			return c.LockAll(ctx, []string{"0", "a"})
		},
	} {
		t.Run(kind, func(t *testing.T) {
			inBubble(t, func(t *testing.T, locks *redlocktest.Fixture) {
				start := time.Now()
				lease := must(take(must(locks.Connect()), t.Context()))
				bystander := must(locks.Lock(t.Context(), "b"))
				synctest.Wait()

				wantErr(t, "Lose", locks.Lose("a"), nil)
				wantErr(t, "the lease", context.Cause(lease.Context()), redlock.ErrLost)
				wantErr(t, "another name's lease", context.Cause(bystander.Context()), nil)
				wantErr(t, "the next caller", tryLock(t, locks), nil)
				if waited := time.Since(start); waited != 0 {
					t.Errorf("it took %v", waited)
				}
			}, redlock.WithKeyPrefix("app:"))
		})
	}
}

func TestLoseStopsTheHolderBeforeAWaiterGetsIn(t *testing.T) {
	inBubble(t, func(t *testing.T, locks *redlocktest.Fixture) {
		theirs := must(locks.Hold("a"))
		done := make(chan error)
		go func() {
			done <- locks.Do(t.Context(), "a", func(context.Context) error {
				wantErr(t, "the old holder", context.Cause(theirs.Context()), redlock.ErrLost)
				return nil
			})
		}()
		time.Sleep(time.Second)
		wantErr(t, "Lose", locks.Lose("a"), nil)
		wantErr(t, "the waiter", <-done, nil)
	})
}

func TestLoseRefusesAFreeName(t *testing.T) {
	if err := redlocktest.New(t).Lose("typo"); err == nil || !strings.Contains(err.Error(), `"typo"`) {
		t.Errorf("got %v, want an error with the name", err)
	}
}

func TestPausedMajorityCostsTheLease(t *testing.T) {
	inBubble(t, func(t *testing.T, locks *redlocktest.Fixture) {
		lease := must(locks.Lock(t.Context(), "held"))
		locks.Node(0).Pause()
		locks.Node(1).Pause()
		time.Sleep(2 * redlock.DefaultTTL)
		wantErr(t, "with a minority paused", context.Cause(lease.Context()), nil)

		locks.Node(2).Pause()
		time.Sleep(redlock.DefaultTTL)
		wantErr(t, "with a majority paused", context.Cause(lease.Context()), redlock.ErrLost)

		locks.Node(0).Resume()
		wantErr(t, "after a node resumed", tryLock(t, locks), nil)
	})
}

func TestRestartedNodesForgetAndSitOutTheGuard(t *testing.T) {
	inBubble(t, func(t *testing.T, locks *redlocktest.Fixture) {
		// A holder that lived on would put its keys back.
		crashed := must(locks.Connect())
		must(crashed.Lock(t.Context(), "a", redlock.WithTTL(time.Hour)))
		wantErr(t, "the crash", crashed.Close(), nil)
		for i := range 5 {
			locks.Node(i).Stop()
		}
		wantErr(t, "stopped", tryLock(t, locks), redlock.ErrNoQuorum)
		for i := range 5 {
			locks.Node(i).Restart()
		}
		time.Sleep(time.Second)
		wantErr(t, "restarted", tryLock(t, locks), redlock.ErrWarmingUp)
		time.Sleep(redlock.DefaultRestartGuard)
		wantErr(t, "past the guard", tryLock(t, locks), nil)
	})
}

func TestClosedCoordinatorIsLikeACrash(t *testing.T) {
	inBubble(t, func(t *testing.T, locks *redlocktest.Fixture) {
		process := must(redlock.New(locks.Pools()))
		lease := must(process.Lock(t.Context(), "a"))
		process.Close()
		must(locks.Lock(t.Context(), "a"))
		if late := time.Since(lease.Until()); late < 0 || late > time.Second {
			t.Errorf("granted %v after the validity of the crashed holder", late)
		}
	})
}

func TestWaitersAreServedInOrderWithRisingTokens(t *testing.T) {
	inBubble(t, func(t *testing.T, locks *redlocktest.Fixture) {
		const waiters = 4
		first := must(locks.Hold("a"))
		tokens := make([]uint64, waiters)
		done := make(chan error)
		for i := range waiters {
			process := must(locks.Connect())
			go func() {
				done <- process.Do(t.Context(), "a", func(ctx context.Context) (err error) {
					tokens[i], err = redlock.FromContext(ctx).Fence(ctx)
					return err
				})
			}()
			time.Sleep(time.Second)
		}
		if status := must(locks.Inspect(t.Context(), "a")); status.State != redlock.StateHeld || status.Waiters != waiters {
			t.Errorf("status: %+v", status)
		}
		wantErr(t, "unlocking", first.Unlock(t.Context()), nil)
		for range waiters {
			wantErr(t, "a waiter", <-done, nil)
		}
		if !slices.IsSorted(tokens) || len(slices.Compact(slices.Clone(tokens))) != waiters {
			t.Errorf("tokens by arrival: %v", tokens)
		}
	})
}

func TestSharedLocksAreListed(t *testing.T) {
	inBubble(t, func(t *testing.T, locks *redlocktest.Fixture) {
		for range 2 {
			must(locks.RLock(t.Context(), "doc:read"))
			must(locks.Acquire(t.Context(), "doc:slots", 2))
		}
		must(locks.Lock(t.Context(), "other"))
		_, err := locks.Acquire(t.Context(), "doc:slots", 2, redlock.WithoutWait())
		wantErr(t, "a third holder of two slots", err, redlock.ErrHeld)

		var listed []string
		for _, status := range must(locks.List(t.Context(), "doc:*")) {
			listed = append(listed, fmt.Sprintf("%s %s %d", status.Name, status.Kind, len(status.Holders)))
		}
		if want := []string{"doc:read read 2", "doc:slots semaphore 2"}; !slices.Equal(listed, want) {
			t.Errorf("listed %q, want %q", listed, want)
		}
	})
}

func TestLeaderCampaignsAgainAfterALoss(t *testing.T) {
	inBubble(t, func(t *testing.T, locks *redlocktest.Fixture) {
		var terms int
		err := locks.Lead(t.Context(), "a", func(context.Context) error {
			if terms++; terms == 1 {
				wantErr(t, "Lose", locks.Lose("a"), nil)
			}
			return nil
		})
		if err != nil || terms != 2 {
			t.Errorf("%d terms, then %v", terms, err)
		}
	})
}

func TestLockAllTakesTheMostNames(t *testing.T) {
	inBubble(t, func(t *testing.T, locks *redlocktest.Fixture) {
		names := []string{"a"}
		for i := range redlock.MaxNames - 1 {
			names = append(names, fmt.Sprint(i))
		}
		lease := must(locks.LockAll(t.Context(), names))
		wantErr(t, "one of them", tryLock(t, locks), redlock.ErrHeld)
		wantErr(t, "unlocking", lease.Unlock(t.Context()), nil)
	})
}

func TestMisuseIsRefusedAndLeavesNothingRunning(t *testing.T) {
	inBubble(t, func(t *testing.T, locks *redlocktest.Fixture) {
		_, err := redlocktest.Start(0)
		wantErr(t, "no nodes", err, redlock.ErrInvalid)
		_, err = redlocktest.Start(3, redlock.WithTTL(0))
		wantErr(t, "a bad option", err, redlock.ErrInvalid)
		wantErr(t, "Close", locks.Close(), nil)
		_, err = locks.Hold("a")
		wantErr(t, "after Close", err, redlock.ErrClosed)
	})
}
