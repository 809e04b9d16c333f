package integration_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

// A spelling is one way to name the key "app:doc".
type spelling struct{ prefix, name string }

// eachOrderOfSpellings runs test with either spelling first.
func eachOrderOfSpellings(t *testing.T, test func(t *testing.T, first, second *redlock.Coordinator, names [2]string)) {
	t.Parallel()
	prefixed, plain := spelling{"app:", "doc"}, spelling{"", "app:doc"}
	for name, order := range map[string][2]spelling{"prefixed first": {prefixed, plain}, "plain first": {plain, prefixed}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			addrs := testbed.Start(t, 3).Addrs()
			under := func(s spelling) *redlock.Coordinator {
				return connect(t, addrs, append(steady, redlock.WithKeyPrefix(s.prefix), redlock.WithoutWait())...)
			}
			test(t, under(order[0]), under(order[1]), [2]string{order[0].name, order[1].name})
		})
	}
}

func TestTwoSpellingsOfAKeyNeverPutAWriterBesideAReader(t *testing.T) {
	eachOrderOfSpellings(t, func(t *testing.T, first, second *redlock.Coordinator, names [2]string) {
		reader, err := first.RLock(t.Context(), names[0])
		must(t, err)
		// The second reader may be turned away, but must not take the first one's key with it.
		if other, err := second.RLock(t.Context(), names[1]); err == nil {
			unlock(t, other)
		}
		wantErr(t, errOf(second.Lock(t.Context(), names[1])), redlock.ErrHeld)
		wantErr(t, errOf(first.Lock(t.Context(), names[0])), redlock.ErrHeld)
		unlock(t, reader)
	})
}

func TestTwoSpellingsOfAKeyNeverOverfillASemaphore(t *testing.T) {
	eachOrderOfSpellings(t, func(t *testing.T, first, second *redlock.Coordinator, names [2]string) {
		must(t, errOf(first.Acquire(t.Context(), names[0], 1)))
		if _, err := second.Acquire(t.Context(), names[1], 1); err == nil {
			t.Error("two holders have the only slot")
		}
	})
}

func TestFencesThatLeadTheClocksRiseAcrossARollingRestart(t *testing.T) {
	servers := parallelOn(t, 3)
	servers.Do("SET", fenceKey, time.Now().Add(time.Hour).UnixMicro())
	c := warm(t, servers.Addrs(), shortlyGuarded...)
	lease := lock(t, c, "job")
	before := fenceOf(t, lease)
	unlock(t, lease)

	for _, s := range servers {
		s.Restart()
		awaitNodes(t, c, redlock.NodeWarmingUp, 1)
		awaitNodes(t, c, redlock.NodeVoting, len(servers))
	}
	if after := fenceOf(t, lock(t, open(t, servers.Addrs(), shortlyGuarded...), "job")); after <= before {
		t.Errorf("the token fell from %d to %d", before, after)
	}
}

func silence(proxies testbed.Proxies, way testbed.Direction) {
	for _, p := range proxies {
		p.Silence(way)
	}
}

func TestAMinimumHoldOutlastsConnectionsThatGoSilentDuringTheJob(t *testing.T) {
	eachKind(t, func(t *testing.T, servers testbed.Servers, take taker) {
		proxies := servers.Proxies()
		host := connect(t, proxies.Addrs(), redlock.WithTTL(shortTTL))
		_ = take.now(t, host, redlock.WithMinHold(5*time.Minute)).Run(t.Context(), func(context.Context) error {
			time.Sleep(shortTTL / 2) // for a renewal, which must not shorten the hold
			silence(proxies, testbed.BothWays)
			return nil
		})
		time.Sleep(shortTTL)
		wantErr(t, asWriter.try(t, connect(t, servers.Addrs())), redlock.ErrHeld)
	})
}

func TestAMinimumHoldIsNotRestartedByALostReplyAndAnOutage(t *testing.T) {
	const hold, outage = 8 * time.Second, 4 * time.Second
	t.Parallel()
	servers := testbed.Start(t, 3)
	proxies := servers.Proxies()
	c := connect(t, proxies.Addrs(), redlock.WithTTL(shortTTL))
	asked := time.Now()
	lease := lock(t, c, "job", redlock.WithMinHold(hold))
	granted := time.Now()

	silence(proxies, testbed.Replies)
	_ = lease.Unlock(t.Context())
	for _, p := range proxies {
		p.Refuse()
	}
	time.Sleep(outage)
	proxies.Heal()
	awaitNodes(t, c, redlock.NodeVoting, len(servers))
	lockEverywhere(t, c, servers, "behind what was sent again")

	for _, s := range servers {
		if life := time.Since(granted) + timeLeft(s, "job"); life > hold+outage/2 {
			t.Fatalf("the name is held for %v, want %v", life, hold)
		}
	}
	lock(t, connect(t, servers.Addrs()), "job")
	if held := time.Since(asked); held < hold {
		t.Errorf("the name was held for %v, want %v", held, hold)
	}
}

// The holder has nodes A, B and C of five, and the operator reaches C, D and E.
func TestAForcedReleaseThatSucceedsStopsAHolderWhosePutBacksAreInFlight(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 5)
	holders, operators := servers.Proxies(), servers.Proxies()
	lease := lockEverywhere(t, connect(t, holders.Addrs(), steady...), servers, "name")
	operators[0].Refuse()
	operators[1].Refuse()
	operator := open(t, operators.Addrs(), append(steady, unguarded)...)
	awaitNodes(t, operator, redlock.NodeVoting, 3)

	servers[3:].Do("DEL", "name")
	holders[3].Hold(testbed.Requests)
	holders[4].Hold(testbed.Requests)
	must(t, lease.Extend(t.Context()))
	forceRelease(t, operator, 1)
	holders.Heal()
	testbed.Eventually(t, func() bool {
		return having(servers, "name") == len(servers) || lease.Context().Err() != nil
	}, "the put-backs to arrive")

	testbed.Eventually(t, func() bool { return errors.Is(lease.Extend(t.Context()), redlock.ErrLost) }, "the holder to stop")
}
