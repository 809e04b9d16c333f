package integration_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

// A partition has a holder and an operator, each with its own way to five nodes.
type partition struct {
	servers              testbed.Servers
	toHolder, toOperator testbed.Proxies
	holder, operator     *redlock.Coordinator
}

// eachKindPartitioned starts with a lease of each kind that is on every node.
func eachKindPartitioned(t *testing.T, test func(*testing.T, partition, *redlock.Lease)) {
	t.Parallel()
	for kind, take := range kinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			p := partition{servers: testbed.Start(t, 5)}
			p.toHolder, p.toOperator = p.servers.Proxies(), p.servers.Proxies()
			// The holder's clock stands still, so it puts nothing back before the test extends it.
			p.holder = connect(t, p.toHolder.Addrs(), append(steady, redlock.WithClock(newManualClock()))...)
			p.operator = connect(t, p.toOperator.Addrs(), steady...)
			lease := take.now(t, p.holder)
			awaitKey(t, p.servers, "name")
			test(t, p, lease)
		})
	}
}

// wantStop renews as often as it takes put-backs to restore a majority, and
// demands that the lease is lost.
func wantStop(t *testing.T, lease *redlock.Lease) {
	t.Helper()
	for range 5 {
		if err := lease.Extend(within(t, patience)); errors.Is(err, redlock.ErrLost) {
			wantErr(t, context.Cause(lease.Context()), redlock.ErrLost)
			return
		}
	}
	t.Fatal("the holder goes on after a forced release that succeeded")
}

func TestAForcedReleaseStopsAHolderThatCannotReachTheOneNodeThatShowedIt(t *testing.T) {
	eachKindPartitioned(t, func(t *testing.T, p partition, lease *redlock.Lease) {
		p.toHolder[0].Refuse()
		p.toOperator[3].Refuse()
		p.toOperator[4].Refuse()
		p.servers[1:3].Do("FLUSHALL")
		forceRelease(t, p.operator, 1)
		wantStop(t, lease)
	})
}

func TestAForcedReleaseStopsAHolderWhoseNameLookedFree(t *testing.T) {
	eachKindPartitioned(t, func(t *testing.T, p partition, lease *redlock.Lease) {
		p.toHolder[0].Refuse()
		p.toHolder[1].Refuse()
		p.toOperator[4].Refuse()
		p.servers[1:4].Do("FLUSHALL")
		wantState(t, p.operator, "name", redlock.StateFree, redlock.KindNone)
		forceRelease(t, p.operator, 1)
		wantStop(t, lease)
	})
}

func TestAForcedReleaseStopsAHolderWhoseOneNodeFailsBeforeItsTombstone(t *testing.T) {
	eachKindPartitioned(t, func(t *testing.T, p partition, lease *redlock.Lease) {
		p.toHolder[1].Refuse()
		p.toOperator[4].Refuse()
		p.toOperator[0].Intercept(func(command []string) testbed.Action {
			if isScript(command, "force") {
				return testbed.Sever
			}
			return testbed.Forward
		})
		p.servers[1:4].Do("FLUSHALL")
		forceRelease(t, p.operator, 1)
		wantStop(t, lease)
	})
}

// A node that the holder has not renewed for a while has a copy that expires early.
func TestEveryTombstoneOutlastsTheHoldersTrust(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	c := connect(t, servers.Addrs(), steady...)
	for _, others := range []string{"have the lock", "lack it"} {
		lockEverywhere(t, c, servers, "name")
		servers[0].Do("EXPIRE", "name", 60)
		if others == "lack it" {
			servers[1:].Do("DEL", "name")
		}
		forceRelease(t, c, 1)
		for i, s := range servers {
			if left := time.Duration(s.Int("TTL", "name")) * time.Second; left < longTTL/2 || left > longTTL {
				t.Errorf("where the others %s, the tombstone on node %d lasts %v", others, i, left)
			}
		}
		forceRelease(t, c, 1, redlock.Immediately())
	}
}

func TestBreakingAnOrphanBlocksItsNameForTheGuardAtMost(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	crashed := connect(t, servers[:1].Addrs(), steady...)
	lock(t, crashed, "name")
	must(t, crashed.Close())

	operator := open(t, servers.Addrs(), steady...)
	awaitNodes(t, operator, redlock.NodeConnecting, 0)
	forceRelease(t, operator, 1)
	if left := time.Duration(servers[1].Int("PTTL", "name")) * time.Millisecond; left > redlock.DefaultRestartGuard {
		t.Errorf("the name is blocked for %v", left)
	}
}

func TestATombstoneOutlastsALongerGuardThatItsHolderHasAnnounced(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	awaitNodes(t, open(t, servers.Addrs(), redlock.WithRestartGuard(longTTL)), redlock.NodeWarmingUp, 3)
	lock(t, connect(t, servers[:1].Addrs(), steady...), "name")

	operator := open(t, servers.Addrs(), steady...)
	awaitNodes(t, operator, redlock.NodeConnecting, 0)
	forceRelease(t, operator, 1)
	if left := time.Duration(servers[1].Int("TTL", "name")) * time.Second; left < longTTL/2 {
		t.Errorf("the tombstone lasts %v", left)
	}
}
