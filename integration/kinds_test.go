package integration_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

// A taker takes "name" by one kind of lock.
type taker func(context.Context, *redlock.Coordinator, ...redlock.LockOption) (*redlock.Lease, error)

var asWriter taker = func(ctx context.Context, c *redlock.Coordinator, opts ...redlock.LockOption) (*redlock.Lease, error) {
	return c.Lock(ctx, "name", opts...)
}

var asReader taker = func(ctx context.Context, c *redlock.Coordinator, opts ...redlock.LockOption) (*redlock.Lease, error) {
	return c.RLock(ctx, "name", opts...)
}

func asOneOf(limit int) taker {
	return func(ctx context.Context, c *redlock.Coordinator, opts ...redlock.LockOption) (*redlock.Lease, error) {
		return c.Acquire(ctx, "name", limit, opts...)
	}
}

var asBundle taker = func(ctx context.Context, c *redlock.Coordinator, opts ...redlock.LockOption) (*redlock.Lease, error) {
	return c.LockAll(ctx, []string{"other", "name"}, opts...)
}

func (take taker) now(t *testing.T, c *redlock.Coordinator, opts ...redlock.LockOption) *redlock.Lease {
	t.Helper()
	lease, err := take(within(t, patience), c, opts...)
	must(t, err)
	return lease
}

// later waits for the lock in the background. The lease is nil if the test ends first.
func (take taker) later(t *testing.T, c *redlock.Coordinator) <-chan *redlock.Lease {
	return background(func() *redlock.Lease {
		lease, _ := take(t.Context(), c)
		return lease
	})
}

func (take taker) try(t *testing.T, c *redlock.Coordinator) error {
	return errOf(take(within(t, patience), c, redlock.WithoutWait()))
}

var kinds = map[string]taker{"Lock": asWriter, "RLock": asReader, "Acquire": asOneOf(2), "LockAll": asBundle}

// eachKind runs test on three servers for every kind of lock.
func eachKind(t *testing.T, test func(*testing.T, testbed.Servers, taker)) {
	t.Parallel()
	for kind, take := range kinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			test(t, testbed.Start(t, 3), take)
		})
	}
}

func isNotTheWitness(key string) bool { return key != "redlock:witness" }

func awaitEmpty(t *testing.T, servers testbed.Servers) {
	t.Helper()
	testbed.Eventually(t, func() bool {
		return count(servers, func(s *testbed.Server) bool { return slices.ContainsFunc(s.Keys(), isNotTheWitness) }) == 0
	}, "every key to be gone")
}

func TestEveryKindRenewsAndThenLeavesNoKey(t *testing.T) {
	eachKind(t, func(t *testing.T, servers testbed.Servers, take taker) {
		c := connect(t, servers.URLs(), redlock.WithTTL(longTTL))
		lease := take.now(t, c)
		awaitKey(t, servers, "name")
		before := timeLeft(servers[0], "name")
		testbed.Eventually(t, func() bool {
			before = min(before, timeLeft(servers[0], "name"))
			must(t, lease.Extend(t.Context()))
			return timeLeft(servers[0], "name") > before
		}, "the key's TTL to grow")
		unlock(t, lease)
		awaitEmpty(t, servers)
	})
}

func TestEveryKindIsGrantedAfterAFlushOfTheScripts(t *testing.T) {
	eachKind(t, func(t *testing.T, servers testbed.Servers, take taker) {
		c := connect(t, servers.Addrs())
		for range 2 {
			unlock(t, take.now(t, c, redlock.WithoutWait()))
			servers.Do("SCRIPT", "FLUSH")
		}
	})
}

func TestAWaiterLeavesTheQueueAfterAFlushOfTheScripts(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 1)
	occupy(servers, "name")
	proxies := servers.Proxies()
	c, tap := connect(t, proxies.Addrs(), redlock.WithTTL(longTTL)), wiretap(proxies[0])
	for round := range 2 {
		ctx, giveUp := context.WithCancel(t.Context())
		outcome := background(func() error { return errOf(asWriter(ctx, c)) })
		awaitKey(t, servers, "redlock:queue:name")
		if round == 1 {
			servers.Do("SCRIPT", "FLUSH")
		}
		giveUp()
		wantErr(t, receive(t, outcome), context.Canceled)
		testbed.Eventually(t, func() bool {
			return count(tap.all(), func(command []string) bool { return command[0] == "EVAL" && isScript(command, "leave") }) > round
		}, "the whole script to be sent")
		awaitNoKey(t, servers, "redlock:queue:name")
	}
}

// The attempt is rejected for its unknown script after its release has been sent.
func TestAnAttemptThatWasGivenUpIsNotSentAgain(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 1)
	proxies := servers.Proxies()
	c := connect(t, proxies.Addrs(), redlock.WithTTL(longTTL), redlock.WithNodeTimeout(patience))
	must(t, errOf(c.LockAll(t.Context(), []string{"a", "b"})))
	servers.Do("SCRIPT", "FLUSH")

	proxies[0].Hold(testbed.Replies)
	wantErr(t, errOf(asBundle(within(t, 200*time.Millisecond), c)), context.DeadlineExceeded)
	proxies.Heal()
	// Whatever is sent again has run once two more calls have been answered.
	must(t, c.Do(t.Context(), "job", nothing))
	if having(servers, "name") > 0 {
		t.Error("the attempt has left its key")
	}
}

func TestEveryKindIsLostWithItsKeyAndSparesItsSuccessor(t *testing.T) {
	eachKind(t, func(t *testing.T, servers testbed.Servers, take taker) {
		c := connect(t, servers.URLs(), redlock.WithTTL(longTTL))
		renewing := take.now(t, c)
		awaitKey(t, servers, "name")
		servers.Do("FLUSHALL")
		unlocking := take.now(t, c)
		wantErr(t, renewing.Extend(t.Context()), redlock.ErrLost)
		wantErr(t, context.Cause(renewing.Context()), redlock.ErrLost)

		awaitKey(t, servers, "name")
		servers.Do("FLUSHALL")
		successor := take.now(t, c)
		wantErr(t, unlocking.Unlock(t.Context()), redlock.ErrLost)
		must(t, successor.Extend(t.Context()))
	})
}

func TestEveryKindIsPutBackOnANodeThatLostIt(t *testing.T) {
	eachKind(t, func(t *testing.T, servers testbed.Servers, take taker) {
		lease := take.now(t, connect(t, servers.URLs(), redlock.WithTTL(longTTL)))
		for _, s := range servers {
			awaitKey(t, servers, "name")
			s.Do("FLUSHALL")
			must(t, lease.Extend(t.Context()))
		}
	})
}

func TestEveryKindObeysTheGuardAndNamesItsRefusal(t *testing.T) {
	eachKind(t, func(t *testing.T, servers testbed.Servers, take taker) {
		wantErr(t, take.try(t, open(t, servers.URLs(), redlock.WithTTL(longTTL))), redlock.ErrWarmingUp)
		awaitEmpty(t, servers)

		c := connect(t, servers.URLs())
		occupy(servers, "name")
		wantErr(t, take.try(t, c), redlock.ErrHeld)
		wantErr(t, errOf(take(within(t, time.Second), c)), context.DeadlineExceeded, redlock.ErrHeld)

		servers.Do("DEL", "name")
		servers.Do("RPUSH", "name", "data")
		wantErr(t, take.try(t, c), redlock.ErrNotLock)
		wantErr(t, errOf(take(within(t, patience), c)), redlock.ErrNotLock)

		servers[:2].Kill()
		wantErr(t, take.try(t, c), redlock.ErrNoQuorum)
	})
}

func TestEveryKindIsRenewedAndReleasedWhenMemoryIsFull(t *testing.T) {
	eachKind(t, func(t *testing.T, servers testbed.Servers, take taker) {
		lease := take.now(t, connect(t, servers.URLs(), redlock.WithTTL(longTTL)))
		awaitKey(t, servers, "name")
		servers.Do("CONFIG", "SET", "maxmemory", 1)
		must(t, lease.Extend(t.Context()))
		unlock(t, lease)
		awaitEmpty(t, servers)
	})
}

func TestEveryKindKeepsItsMinimumHold(t *testing.T) {
	eachKind(t, func(t *testing.T, servers testbed.Servers, take taker) {
		c := connect(t, servers.URLs())
		unlock(t, take.now(t, c, redlock.WithMinHold(longTTL)))
		must(t, c.Close())
		if left := inspect(t, connect(t, servers.URLs()), "name").Holders[0].TimeLeft; left < longTTL-time.Minute {
			t.Errorf("held for another %v, want about %v", left, longTTL)
		}
	})
}

func TestEveryKindWorksUnderTheStatedACLRules(t *testing.T) {
	eachKind(t, func(t *testing.T, servers testbed.Servers, take taker) {
		rules := []any{"SETUSER", "app", "on", ">secret"}
		for _, rule := range testbed.KnownRules(t, redlock.ACLRules("app[1]:")) {
			rules = append(rules, rule)
		}
		servers.Do("ACL", rules...)
		login := func(context.Context, string) (string, string, error) { return "app", "secret", nil }
		c := connect(t, servers.Addrs(), redlock.WithKeyPrefix("app[1]:"), redlock.WithCredentials(login))

		writer := asWriter.now(t, c)
		must(t, errOf(writer.Fence(t.Context())))
		waiting := take.later(t, c)
		awaitWaiters(t, c, "name", 1)
		unlock(t, writer)
		must(t, receive(t, waiting).Extend(t.Context()))
		if listed, err := c.List(t.Context(), "n*"); err != nil || len(listed) != 1 {
			t.Errorf("List = %v, %v", listed, err)
		}
		must(t, errOf(c.ForceRelease(t.Context(), "name")), errOf(c.ForceRelease(t.Context(), "name", redlock.Immediately())))
		if denied, _ := servers[0].Do("ACL", "LOG").([]any); len(denied) > 0 {
			t.Errorf("the node denied %s", denied)
		}
	})
}

func TestUnlockedLeaseRunsNoMoreWork(t *testing.T) {
	t.Parallel()
	lease := lock(t, connect(t, testbed.Start(t, 1).URLs()), "name")
	must(t, lease.Run(t.Context(), nothing))
	wantErr(t, lease.Run(t.Context(), func(context.Context) error { panic("ran without the lock") }), redlock.ErrInvalid)
}
