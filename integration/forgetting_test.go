package integration_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

const (
	defaultGuard = 10 * time.Second
	shortGuard   = 3 * time.Second
)

var shortlyGuarded = []redlock.Option{redlock.WithRestartGuard(shortGuard), redlock.WithTTL(shortGuard)}

// parallelOn starts servers and then calls t.Parallel, so that they warm up
// while the test waits for its turn.
func parallelOn(t *testing.T, n int, opts ...testbed.Option) testbed.Servers {
	t.Helper()
	servers := testbed.Start(t, n, opts...)
	t.Parallel()
	return servers
}

// warm is open, and returns once every node votes.
func warm(t *testing.T, addrs []string, opts ...redlock.Option) *redlock.Coordinator {
	t.Helper()
	c := open(t, addrs, opts...)
	awaitNodes(t, c, redlock.NodeVoting, len(addrs))
	return c
}

// wantOneHolder has rival ask for the holder's name, and demands that it is
// granted only once the holder's lease has ended. The holder unlocks when it
// is told of a loss, or when it has outlived the guard.
func wantOneHolder(t *testing.T, holder *redlock.Lease, rival *redlock.Coordinator, guard time.Duration) {
	t.Helper()
	ctx := within(t, guard+patience)
	outcome := background(func() error {
		return rival.Do(ctx, holder.Names()[0], func(context.Context) error {
			if holder.Context().Err() == nil {
				return errors.New("two holders at once")
			}
			return nil
		})
	})
	select {
	case err := <-outcome:
		must(t, err)
		return
	case <-holder.Context().Done():
	case <-time.After(guard + 2*time.Second):
	}
	_ = holder.Unlock(ctx)
	must(t, receive(t, outcome))
}

func TestADefaultClientWaitsForAHolderWithALongerTTLAfterRestarts(t *testing.T) {
	servers := parallelOn(t, 3)
	// The holder finds nodes that have run for longer than its TTL.
	proxies := servers.Proxies()
	imitate(proxies, shiftUptime(time.Hour))
	lease := lockEverywhere(t, warm(t, proxies.Addrs(), redlock.WithTTL(time.Minute)), servers, "job")
	proxies.Heal()
	servers[:2].Restart()
	wantOneHolder(t, lease, open(t, servers.Addrs()), defaultGuard)
}

func TestAClientWithAShortTTLWaitsForADefaultHolderAfterRestarts(t *testing.T) {
	servers := parallelOn(t, 3)
	proxies := servers.Proxies()
	lease := lockEverywhere(t, warm(t, proxies.Addrs()), servers, "job")
	// The holder cannot learn of the restarts, so it uses all its validity.
	proxies[0].Refuse()
	proxies[1].Refuse()
	servers[:2].Restart()
	wantOneHolder(t, lease, open(t, servers.Addrs(), redlock.WithTTL(shortTTL)), defaultGuard)
}

func TestADefaultCoordinatorGrantsAnyTTL(t *testing.T) {
	const ttl = 3 * defaultGuard
	servers := parallelOn(t, 3)
	lease := lockEverywhere(t, warm(t, servers.Addrs()), servers, "job", redlock.WithTTL(ttl))
	if left := timeLeft(servers[0], "job"); left <= defaultGuard || left > ttl {
		t.Errorf("the key has %v left of a TTL of %v", left, ttl)
	}
	if trusted := time.Until(lease.Until()); trusted > defaultGuard {
		t.Errorf("the holder trusts its votes for %v, which is longer than the guard", trusted)
	}
	unlock(t, lease)
}

func TestFlushingAMajorityAdmitsNoSecondHolderByDefault(t *testing.T) {
	servers := parallelOn(t, 3)
	rival := warm(t, servers.Addrs())
	lease := lockEverywhere(t, warm(t, servers.Addrs()), servers, "job")
	servers[:2].Do("FLUSHALL")
	wantOneHolder(t, lease, rival, defaultGuard)
}

// promptSync spares a replica the master's wait for further replicas.
var promptSync = testbed.Args("--repl-diskless-sync-delay", "0")

// follow makes replica a copy of master.
func follow(t *testing.T, replica, master *testbed.Server) {
	t.Helper()
	replica.Do("REPLICAOF", "127.0.0.1", master.Port())
	testbed.Eventually(t, func() bool { return replica.Info("master_link_status") == "up" }, "%s to follow %s", replica.Addr(), master.Addr())
}

// A mishap makes a server forget the key "job".
type mishap struct {
	options []testbed.Option
	before  func(*testing.T, *testbed.Server) // runs before the lock is taken, if it is set
	strike  func(*testing.T, *testbed.Server)
}

func running(command string, args ...any) func(*testing.T, *testbed.Server) {
	return func(_ *testing.T, s *testbed.Server) { s.Do(command, args...) }
}

func evictingAndThen(command string, args ...any) mishap {
	return mishap{options: []testbed.Option{evicting}, strike: func(t *testing.T, s *testbed.Server) {
		evict(t, s, "job")
		s.Do(command, args...)
	}}
}

var mishaps = map[string]mishap{
	"FLUSHDB": {strike: running("FLUSHDB")},
	"SWAPDB":  {strike: running("SWAPDB", 0, 1)},
	"SWAPDB with a database that is used for locks too": {
		before: func(t *testing.T, s *testbed.Server) {
			must(t, warm(t, []string{s.URL() + "/1"}, shortlyGuarded...).Close())
		},
		strike: running("SWAPDB", 0, 1),
	},
	"FLUSHALL and CONFIG RESETSTAT": {strike: func(_ *testing.T, s *testbed.Server) {
		s.Do("FLUSHALL")
		s.Do("CONFIG", "RESETSTAT")
	}},
	"a restart from an old snapshot": {
		before: running("SAVE"),
		strike: func(_ *testing.T, s *testbed.Server) { s.RestartFromSnapshot() },
	},
	"a moment as a replica": {strike: func(t *testing.T, s *testbed.Server) {
		follow(t, s, testbed.StartServer(t, promptSync))
		s.Do("REPLICAOF", "NO", "ONE")
	}},
	"an eviction and then noeviction":  evictingAndThen("CONFIG", "SET", "maxmemory-policy", "noeviction"),
	"an eviction and CONFIG RESETSTAT": evictingAndThen("CONFIG", "RESETSTAT"),
}

// The holder does not renew, so nothing but the rival's own checks keeps it out.
func TestANodeThatForgotALockAdmitsNoSecondHolder(t *testing.T) {
	t.Parallel()
	for name, m := range mishaps {
		for _, process := range []string{"running", "new"} {
			t.Run(name+"/"+process+" process", func(t *testing.T) {
				servers := parallelOn(t, 1, m.options...)
				holder, rival := warm(t, servers.Addrs(), shortlyGuarded...), warm(t, servers.Addrs(), shortlyGuarded...)
				if m.before != nil {
					m.before(t, servers[0])
				}
				if process == "new" {
					must(t, rival.Close())
				}
				lease := lock(t, holder, "job", redlock.WithoutRenewal())
				m.strike(t, servers[0])
				if process == "new" {
					rival = open(t, servers.Addrs(), shortlyGuarded...)
				}
				wantOneHolder(t, lease, rival, shortGuard)
			})
		}
	}
}

// The copy has the node's witness and lacks its lock. Each sign of that must do
// alone, as a batch of votes is followed by only one of them.
func TestANodeThatTookAnOldCopyOfItselfDoesNotVote(t *testing.T) {
	t.Parallel()
	for sign, hidden := range map[string]string{"the replication id": "total_net_repl_input_bytes", "the bytes copied": "master_replid"} {
		t.Run(sign, func(t *testing.T) {
			if hidden == "master_replid" && !testbed.VersionAtLeast(t, 7, 0) {
				t.Skip("this server does not count them")
			}
			servers := parallelOn(t, 1)
			proxies, old := servers.Proxies(), testbed.StartServer(t, promptSync)
			imitate(proxies, withoutField(hidden))
			rival := warm(t, proxies.Addrs(), shortlyGuarded...)
			old.Do("SET", "redlock:witness", servers[0].Get("redlock:witness"))
			occupy(servers, "job")
			follow(t, servers[0], old)
			servers.Do("REPLICAOF", "NO", "ONE")
			wantErr(t, errOf(rival.TryLock(t.Context(), "job")), redlock.ErrNoQuorum)
		})
	}
}

func TestABackupByReplicationCostsNoVote(t *testing.T) {
	if !testbed.VersionAtLeast(t, 7, 0) {
		t.Skip("on this server it looks like a spell as a replica")
	}
	servers := parallelOn(t, 1, promptSync)
	running := warm(t, servers.Addrs(), shortlyGuarded...)
	follow(t, testbed.StartServer(t), servers[0])
	must(t, errOf(open(t, servers.Addrs(), shortlyGuarded...).TryLock(t.Context(), "new")))
	must(t, errOf(running.TryLock(t.Context(), "running")))
}

func TestALaggingReplicaThatIsPromotedAdmitsNoSecondHolder(t *testing.T) {
	servers := parallelOn(t, 5, promptSync)
	masters, replicas := servers[:3], servers[3:]
	for i, replica := range replicas {
		follow(t, replica, masters[i])
	}
	holder := warm(t, masters.Addrs(), shortlyGuarded...)
	// The replicas get all that the client has stored so far, and nothing later.
	masters.Do("SET", "replicated", 1)
	awaitKey(t, replicas, "replicated")
	masters.Do("ACL", "SETUSER", "default", "-psync", "-sync")
	masters.Do("CLIENT", "KILL", "TYPE", "replica")

	lease := lockEverywhere(t, holder, masters, "job")
	masters[:2].Kill()
	replicas.Do("REPLICAOF", "NO", "ONE")
	wantOneHolder(t, lease, open(t, servers[2:].Addrs(), shortlyGuarded...), shortGuard)
}

func TestALongerGuardIsAdoptedByThoseWhoSeeIt(t *testing.T) {
	const longGuard = 3 * shortGuard
	servers := parallelOn(t, 3)
	proxies := servers.Proxies()
	holder := warm(t, proxies.Addrs(), redlock.WithRestartGuard(longGuard), redlock.WithTTL(longGuard))
	lease := lockEverywhere(t, holder, servers, "job")
	// Only the third node is left to tell of the longer guard.
	proxies[0].Refuse()
	proxies[1].Refuse()
	servers[:2].Restart()
	wantOneHolder(t, lease, open(t, servers.Addrs(), shortlyGuarded...), longGuard)
}

func TestALeaseWithoutRenewalLastsATTLAboveTheGuardAndNoLonger(t *testing.T) {
	const ttl = 3 * shortGuard
	servers := parallelOn(t, 3)
	c := warm(t, servers.Addrs(), shortlyGuarded...)
	lease := lock(t, c, "job", redlock.WithTTL(ttl), redlock.WithoutRenewal())
	granted := time.Now()
	awaitKey(t, servers, "job")

	time.Sleep(2 * shortGuard)
	must(t, context.Cause(lease.Context()))
	for _, s := range servers {
		if life := time.Since(granted) + timeLeft(s, "job"); life > ttl+time.Second {
			t.Errorf("the key was extended to %v", life)
		}
	}
	time.Sleep(time.Until(granted.Add(ttl)))
	wantErr(t, context.Cause(lease.Context()), redlock.ErrLost)
}

func TestALeaseWithoutRenewalAndATTLAboveTheGuardEndsBeforeRestartedNodesVote(t *testing.T) {
	servers := parallelOn(t, 3)
	c := warm(t, servers.Addrs(), shortlyGuarded...)
	lease := lockEverywhere(t, c, servers, "job", redlock.WithTTL(longTTL), redlock.WithoutRenewal())
	servers[:2].Restart()
	wantOneHolder(t, lease, open(t, servers.Addrs(), shortlyGuarded...), shortGuard)
}

// cronJob is a process that starts, tries the lock once and exits.
func cronJob(t *testing.T, addrs []string) error {
	t.Helper()
	c := open(t, addrs, shortlyGuarded...)
	defer c.Close()
	return c.Do(within(t, patience), "job", nothing, redlock.WithoutWait())
}

// pastTheGuard allows for drift, and for an uptime that is told in whole seconds.
const pastTheGuard = shortGuard + 2500*time.Millisecond

func TestANewProcessIsGrantedAtOnceByNodesWithALongCleanHistory(t *testing.T) {
	servers := slices.Concat(testbed.Start(t, 2, evicting), parallelOn(t, 1))
	time.Sleep(pastTheGuard)
	must(t, cronJob(t, servers.Addrs()))
}

func TestAnOldEvictionCostsShortLivedProcessesOneGuardAtMost(t *testing.T) {
	servers := parallelOn(t, 3, evicting)
	occupy(servers, "cached")
	for _, s := range servers {
		evict(t, s, "cached")
	}
	// Nothing tells the first process how long ago that was.
	wantErr(t, cronJob(t, servers.Addrs()), redlock.ErrWarmingUp)
	time.Sleep(pastTheGuard)
	must(t, cronJob(t, servers.Addrs()))
}

func TestAClockThatStepsBackCostsOneGuardAtMostOrIsNamed(t *testing.T) {
	t.Parallel()
	for name, usedBefore := range map[string]bool{"before the first client": false, "after the first client": true} {
		t.Run(name, func(t *testing.T) {
			proxies := parallelOn(t, 3).Proxies()
			if usedBefore {
				must(t, warm(t, proxies.Addrs(), shortlyGuarded...).Close())
			}
			stepClocks(proxies, -time.Hour)
			_ = cronJob(t, proxies.Addrs())
			time.Sleep(pastTheGuard)
			if err := cronJob(t, proxies.Addrs()); err != nil {
				wantText(t, err, "clock")
			}
		})
	}
}
