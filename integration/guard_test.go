package integration_test

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

// votingAge is a guard of longTTL plus its drift.
const votingAge = longTTL + longTTL/100 + 2*time.Millisecond

// guardedStage is a stage with the guard on, whose nodes are still warming up.
func guardedStage(t *testing.T, servers testbed.Servers, opts ...redlock.Option) stage {
	t.Helper()
	s := stage{servers: servers, proxies: servers.Proxies(), clock: newManualClock(), seen: new(events)}
	opts = append([]redlock.Option{redlock.WithTTL(longTTL), redlock.WithRestartGuard(longTTL), redlock.WithClock(s.clock), s.seen.option()}, opts...)
	s.Coordinator = open(t, s.proxies.Addrs(), opts...)
	awaitNodes(t, s.Coordinator, redlock.NodeWarmingUp, len(servers))
	return s
}

func warmStage(t *testing.T, servers testbed.Servers) stage {
	t.Helper()
	s := guardedStage(t, servers)
	s.clock.advance(votingAge)
	return s
}

// claimUptime makes the node behind a proxy pass for one that has run that long.
func claimUptime(proxy *testbed.Proxy, runID string, uptime time.Duration) {
	info := "run_id:" + runID + "\r\nuptime_in_seconds:" + strconv.Itoa(int(uptime.Seconds())) +
		"\r\nrole:master\r\nsecond_repl_offset:-1\r\nevicted_keys:0\r\ncmdstat_info:calls=1\r\n"
	proxy.Always("INFO", testbed.Answer("$"+strconv.Itoa(len(info))+"\r\n"+info+"\r\n"))
}

// The holder has nodes A and B of three. B restarts empty, and a rival asks B and C.
func TestANodeThatRestartsEmptyDoesNotAdmitASecondHolder(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	holder := open(t, servers.Addrs(), redlock.WithTTL(shortTTL), redlock.WithRestartGuard(shortTTL), redlock.WithoutRenewal())
	occupy(servers[2:], "job")
	lease := lock(t, holder, "job")
	servers[2].Do("DEL", "job")
	servers[1].Restart()

	lock(t, open(t, servers.Addrs(), redlock.WithRestartGuard(shortTTL)), "job")
	if lease.Context().Err() == nil {
		t.Error("there are two holders")
	}
}

func TestANodeVotesAtItsUptimeLessASecondOverTheGuardAndDrift(t *testing.T) {
	t.Parallel()
	proxies, clock := testbed.Start(t, 1).Proxies(), newManualClock()
	claimUptime(proxies[0], "a", 10*time.Second)
	c := open(t, proxies.Addrs(), redlock.WithClock(clock))
	_, err := c.TryLock(t.Context(), "job")
	wantErr(t, err, redlock.ErrWarmingUp, redlock.ErrNoQuorum)
	wantText(t, err, "1.102s")

	clock.advance(1101 * time.Millisecond)
	wantErr(t, errOf(c.TryLock(t.Context(), "job")), redlock.ErrWarmingUp)
	clock.advance(time.Millisecond)
	must(t, errOf(c.TryLock(t.Context(), "job")))
}

func TestAYoungNodeGetsEveryCommandButItsRenewalsDoNotCount(t *testing.T) {
	t.Parallel()
	s := warmStage(t, testbed.Start(t, 3))
	s.servers[0].Restart()
	awaitNodes(t, s.Coordinator, redlock.NodeWarmingUp, 1)
	lease := s.lock(t)

	s.proxies[1].Refuse()
	s.servers[0].Do("EXPIRE", "job", 60)
	wantErr(t, lease.Extend(t.Context()), redlock.ErrNoQuorum)
	if left := timeLeft(s.servers[0], "job"); left <= time.Minute {
		t.Errorf("the young node's key was not renewed: it has %v left", left)
	}
	unlock(t, lease)
	awaitNoKey(t, s.servers[:1], "job")
}

func TestAHolderTrustsARoundForNoLongerThanTheGuard(t *testing.T) {
	t.Parallel()
	s := warmStage(t, testbed.Start(t, 1))
	lease := s.lock(t, redlock.WithTTL(2*longTTL))
	if valid, left := lease.Until().Sub(s.clock.Now()), timeLeft(s.servers[0], "job"); valid >= longTTL || left < 2*longTTL-patience {
		t.Errorf("the lease is valid for %v, and its key has %v left", valid, left)
	}
}

func TestAgeIsJudgedWhenACommandIsSent(t *testing.T) {
	t.Parallel()
	s := guardedStage(t, testbed.Start(t, 1))
	s.clock.advance(s.Nodes()[0].WarmingUp - time.Second)
	takes(s.proxies[0], s.clock, 2*time.Second)
	wantErr(t, errOf(s.TryLock(t.Context(), "job")), redlock.ErrWarmingUp)
}

func TestReconnectingKeepsTheAgeButANewRunIDRestartsIt(t *testing.T) {
	t.Parallel()
	proxies := testbed.Start(t, 1).Proxies()
	claimUptime(proxies[0], "first", longTTL)
	c := open(t, proxies.Addrs(), redlock.WithClock(newManualClock()))
	unlock(t, lock(t, c, "job"))
	proxies[0].Reset()
	unlock(t, lock(t, c, "job"))

	// A server that takes the address over may be old, and never have seen the locks.
	claimUptime(proxies[0], "second", longTTL)
	proxies[0].Reset()
	awaitNodes(t, c, redlock.NodeWarmingUp, 1)
	wantErr(t, errOf(c.TryLock(t.Context(), "job")), redlock.ErrWarmingUp)
}

func TestLockWaitsOutTheGuardAndLogsWhyOnce(t *testing.T) {
	t.Parallel()
	var logged logs
	start := time.Now()
	c := open(t, testbed.Start(t, 3).Addrs(), redlock.WithTTL(shortTTL), redlock.WithRestartGuard(2*shortTTL), logged.option())
	must(t, together(10, func(i int) error { return c.Do(t.Context(), strconv.Itoa(i%3), nothing) })...)
	if waited := time.Since(start); waited < 2*shortTTL {
		t.Errorf("granted %v after the nodes started", waited)
	}
	if lines := logged.mentioning("restart guard"); len(lines) != 1 || len(logged.mentioning(" wait=")) != 1 {
		t.Errorf("logged %q, want one line that says for how long", lines)
	}
}

func TestACallThatCannotOutwaitTheGuardFailsAtOnce(t *testing.T) {
	t.Parallel()
	addrs := testbed.Start(t, 3).Addrs()
	for _, waiting := range waysToWait {
		c := open(t, addrs, append(waiting, redlock.WithRestartGuard(longTTL))...)
		ctx := within(t, 2*patience)
		for _, call := range []func() error{
			func() error { return c.Do(ctx, "job", nothing) },
			func() error { return c.Ready(ctx) },
		} {
			err := receive(t, background(call))
			wantErr(t, err, redlock.ErrWarmingUp, redlock.ErrNoQuorum)
			wantNotErr(t, err, context.DeadlineExceeded)
			wantText(t, err, "can vote in 1h0m", "WithRestartGuard(0)")
		}
	}
}

func TestOneServerUnderTwoAddressesIsAConfigurationError(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 2)
	c := open(t, append(servers.Addrs(), "unix://"+servers[0].Socket()), unguarded)
	awaitNodes(t, c, redlock.NodeConnecting, 0)
	for _, err := range []error{atOnce(t, c.Ready), lockAtOnce(t, c, "job")} {
		wantErr(t, err, redlock.ErrInvalid)
		wantText(t, err, servers[0].Addr(), servers[0].Socket(), "same server")
	}
}

func TestServersThatSwapAddressesAreNoDuplicates(t *testing.T) {
	t.Parallel()
	proxies := testbed.Start(t, 2).Proxies()
	var shift atomic.Int32
	var pools []*redis.Pool
	for i := range int32(2) {
		pools = append(pools, newPool(t, func() string { return proxies[(i+shift.Load())%2].Addr() }, 0))
	}
	c := borrow(t, pools, unguarded, redlock.WithTTL(shortTTL))
	must(t, c.Ready(within(t, patience)))
	shift.Store(1)
	for _, p := range proxies {
		p.Reset()
	}
	testbed.Eventually(t, func() bool { return c.Ready(t.Context()) == nil }, "both nodes to vote again")
}

func TestReplicasAndClusterNodesDoNotVote(t *testing.T) {
	t.Parallel()
	if !testbed.VersionAtLeast(t, 7, 0) {
		t.Skip("an older shard listens on a second port, which cannot be reserved")
	}
	for _, rule := range []string{"+info", "-info"} {
		t.Run(rule, func(t *testing.T) {
			t.Parallel()
			master := testbed.StartServer(t)
			// Both would accept a SET, so only the check on connecting keeps them out.
			replica := testbed.StartServer(t, testbed.Args("--replicaof", "127.0.0.1", strconv.Itoa(testbed.ReservePort(t)), "--replica-read-only", "no"))
			shard := testbed.StartServer(t, testbed.Args("--cluster-enabled", "yes", "--cluster-port", strconv.Itoa(testbed.ReservePort(t))))
			shard.Do("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
			servers := testbed.Servers{master, replica, shard}
			servers.Do("ACL", "SETUSER", "default", rule)

			_, err := open(t, servers.Addrs(), unguarded).TryLock(t.Context(), "job")
			wantErr(t, err, redlock.ErrNoQuorum)
			wantText(t, err, replica.Addr()+": is a replica", shard.Addr()+": is in cluster")
		})
	}
}

func TestAMasterThatWasAReplicaMeanwhileWarmsUpAgain(t *testing.T) {
	t.Parallel()
	s := warmStage(t, testbed.Start(t, 1))
	s.servers.Do("REPLICAOF", "127.0.0.1", testbed.ReservePort(t))
	wantErr(t, errOf(s.TryLock(t.Context(), "job")), redlock.ErrNoQuorum)
	s.servers.Do("REPLICAOF", "NO", "ONE")
	awaitNodes(t, s.Coordinator, redlock.NodeWarmingUp, 1)
}
