package integration_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

const (
	fenceKey = "redlock:fence"
	// farAhead is beyond any clock, and beyond what Lua's numbers hold exactly.
	farAhead = uint64(1)<<62 + 1
)

var busy = testbed.Answer("-BUSY not now\r\n")

func fenceOf(t *testing.T, lease *redlock.Lease) uint64 {
	t.Helper()
	fence, err := lease.Fence(within(t, patience))
	must(t, err)
	return fence
}

// onFirstRead takes the action on the first round of the first Fence.
func onFirstRead(proxy *testbed.Proxy, action testbed.Action) {
	var done atomic.Bool
	proxy.Intercept(func(command []string) testbed.Action {
		if isScript(command, "fence") && !done.Swap(true) {
			return action
		}
		return testbed.Forward
	})
}

// flush returns once the server has run all that c sent it before.
func flush(t *testing.T, c *redlock.Coordinator, server *testbed.Server, name string) {
	t.Helper()
	lockEverywhere(t, c, testbed.Servers{server}, name)
}

func awaitFenceRead(t *testing.T, c *redlock.Coordinator, server *testbed.Server) {
	t.Helper()
	testbed.Eventually(t, func() bool { return server.Info("cmdstat_time") != "" }, "the first round")
	flush(t, c, server, "after the first round")
}

func TestFencesRiseAcrossMajoritiesWithOneCounterFarAhead(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	servers[1].Do("SET", fenceKey, farAhead)
	last := farAhead
	for i := range 9 {
		// Each holder misses another node, the first of them node 0.
		addrs := servers.Addrs()
		proxy := testbed.NewProxy(t, addrs[i%3])
		proxy.Refuse()
		addrs[i%3] = proxy.Addr()
		lease := lock(t, open(t, addrs, unguarded), "name")
		fence := fenceOf(t, lease)
		if fence != last+1 {
			t.Fatalf("holder %d got %d after %d", i, fence, last)
		}
		last = fence
		unlock(t, lease)
	}
}

func TestFencesRiseAfterEveryCounterIsLost(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	c := connect(t, servers.URLs(), steady...)
	before := fenceOf(t, lockEverywhere(t, c, servers, "name"))
	servers.Do("FLUSHALL")
	if after := fenceOf(t, lock(t, c, "name")); after <= before || after >= 1<<63 {
		t.Errorf("got %d after %d", after, before)
	}
}

func TestSecondRoundCountsOnlyTheNodesOfTheFirst(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	proxies := servers.Proxies()
	lease := lockEverywhere(t, connect(t, proxies.Addrs(), steady...), servers, "name")

	// Node 2 has an earlier holder's token, and misses the first round only.
	servers[2].Do("SET", fenceKey, farAhead)
	onFirstRead(proxies[2], busy)
	var raised atomic.Bool
	proxies[0].Intercept(func(command []string) testbed.Action {
		if raised.CompareAndSwap(false, isScript(command, "fence")); raised.Load() {
			return busy
		}
		return testbed.Forward
	})
	if fence := fenceOf(t, lease); fence <= farAhead {
		t.Errorf("got %d on the strength of a node that had %d", fence, farAhead)
	}
}

func TestSecondRoundCountsOnlyTheConnectionsOfTheFirst(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	proxies := servers.Proxies()
	c := connect(t, proxies.Addrs(), steady...)
	lease := lockEverywhere(t, c, servers, "name")
	onFirstRead(proxies[1], testbed.Stall)
	proxies[2].Intercept(func(command []string) testbed.Action {
		if isScript(command, "fence") {
			return busy
		}
		return testbed.Forward
	})
	fence := background(func() uint64 {
		fence, _ := lease.Fence(t.Context())
		return fence
	})
	awaitFenceRead(t, c, servers[0])

	servers[0].Do("SET", fenceKey, farAhead)
	proxies[0].Reset()
	testbed.Eventually(t, func() bool { return proxies[0].Accepted() > 1 }, "a new connection")
	proxies[1].Heal()
	if got := receive(t, fence); got <= farAhead {
		t.Errorf("got %d on the strength of a node that had %d", got, farAhead)
	}
}

func TestNoPutBackFallsBetweenTheRounds(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 5)
	proxies := servers.Proxies()
	c := connect(t, proxies.Addrs(), steady...)
	lease := lockEverywhere(t, c, servers, "name")
	onFirstRead(proxies[2], busy)
	onFirstRead(proxies[3], busy)
	onFirstRead(proxies[4], testbed.Stall)
	fenced := background(func() error { return errOf(lease.Fence(t.Context())) })
	awaitFenceRead(t, c, servers[0])

	servers[0].Do("DEL", "name")
	must(t, lease.Extend(t.Context()))
	flush(t, c, servers[0], "after the renewal")
	flush(t, c, servers[0], "after the put-back")
	if having(servers[:1], "name") != 0 {
		t.Error("the key was put back, and would vote in the second round")
	}
	proxies[4].Heal()
	must(t, receive(t, fenced), lease.Extend(t.Context()))
	awaitKey(t, servers, "name")
}

func TestLeaseHasOneFenceAndOnlyWhileItHolds(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	c := connect(t, servers.URLs(), append(steady, redlock.WithReentry())...)
	outer := asBundle.now(t, c)
	if having(servers, fenceKey) != 0 {
		t.Error("a lease that never asked has touched the counter")
	}
	inner, err := c.Lock(outer.Context(), "name")
	must(t, err)
	fences := make([]uint64, 8)
	must(t, together(len(fences), func(i int) (err error) {
		fences[i], err = []*redlock.Lease{outer, inner}[i%2].Fence(t.Context())
		return err
	})...)
	if count(fences, func(f uint64) bool { return f == fences[0] }) != len(fences) {
		t.Errorf("one hold has the tokens %v", fences)
	}
	unlock(t, inner)
	unlock(t, outer)
	wantErr(t, errOf(outer.Fence(t.Context())), redlock.ErrLost)

	for _, take := range []taker{asReader, asOneOf(1)} {
		shared := take.now(t, c)
		wantErr(t, errOf(shared.Fence(t.Context())), redlock.ErrInvalid)
		unlock(t, shared)
	}

	replaced := lockEverywhere(t, c, servers, "name")
	occupy(servers, "name")
	wantErr(t, errOf(replaced.Fence(t.Context())), redlock.ErrLost)
	wantErr(t, context.Cause(replaced.Context()), redlock.ErrLost)
}

func TestFenceRefusesACounterThatItCannotRaise(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 1)
	lease := lock(t, connect(t, servers.URLs()), "name")
	for _, counter := range []string{"9223372036854775807", "text"} {
		servers.Do("SET", fenceKey, counter)
		wantText(t, errOf(lease.Fence(t.Context())), "fence counter")
	}
}
