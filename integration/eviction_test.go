package integration_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

var evicting = testbed.Args("--maxmemory-policy", "volatile-lru")

// evict runs a server out of memory for a moment, until it has evicted key.
func evict(t *testing.T, s *testbed.Server, key string) {
	t.Helper()
	s.Do("CONFIG", "SET", "maxmemory", 1)
	awaitNoKey(t, testbed.Servers{s}, key)
	s.Do("CONFIG", "SET", "maxmemory", 0)
}

func TestANodeThatEvictedALockDoesNotGrantItAgain(t *testing.T) {
	t.Parallel()
	s := warmStage(t, testbed.Start(t, 1, evicting))
	s.lock(t, redlock.WithoutRenewal())
	evict(t, s.servers[0], "job")
	old := s.servers[0].Get("redlock:witness")
	_, err := s.TryLock(t.Context(), "job")
	wantErr(t, err, redlock.ErrWarmingUp)
	wantText(t, err, "evicted")

	// The guard starts when a handshake has found a new witness.
	testbed.Eventually(t, func() bool {
		s.clock.advance(time.Millisecond)
		return s.servers[0].Get("redlock:witness") != old && s.Nodes()[0].WarmingUp < votingAge
	}, "a new witness")

	s.clock.advance(votingAge)
	must(t, errOf(s.TryLock(t.Context(), "job")))
}

func TestEvictionsSeenOnConnectingRestartTheAge(t *testing.T) {
	t.Parallel()
	earlier := warmStage(t, testbed.Start(t, 1, evicting))
	earlier.proxies[0].Refuse()
	occupy(earlier.servers, "job")
	evict(t, earlier.servers[0], "job")
	earlier.proxies.Heal()

	for _, s := range []stage{earlier, guardedStage(t, earlier.servers)} {
		awaitNodes(t, s.Coordinator, redlock.NodeWarmingUp, 1)
		if node := s.Nodes()[0]; node.WarmingUp < votingAge-patience {
			t.Errorf("the node votes in %v, want a full %v", node.WarmingUp, votingAge)
		}
		wantText(t, s.Nodes()[0].Err, "evicted")
	}
}

func TestOnlyNodesThatCanEvictAreAskedAboutItAtEveryGrant(t *testing.T) {
	t.Parallel()
	const grants = 50
	s := warmStage(t, testbed.Servers{testbed.StartServer(t), testbed.StartServer(t, evicting)})
	taps := []*journal[[]string]{wiretap(s.proxies[0]), wiretap(s.proxies[1])}
	start := time.Now()
	for i := range grants {
		lock(t, s.Coordinator, strconv.Itoa(i))
	}
	asked := func(node int) int {
		return count(taps[node].all(), func(command []string) bool { return slices.Equal(command, []string{"INFO", "stats"}) })
	}
	// The other node is asked ten times a second, in case its policy has changed.
	if limit := 2 + int(time.Since(start)/(100*time.Millisecond)); asked(0) > limit || asked(1) < grants {
		t.Errorf("the nodes were asked %d and %d times, want at most %d and at least %d", asked(0), asked(1), limit, grants)
	}
}

func TestANodeThatIsOutOfMemoryStillRenewsAndReleases(t *testing.T) {
	t.Parallel()
	s := newStage(t, 1)
	lease := s.lock(t)
	s.servers.Do("CONFIG", "SET", "maxmemory", 1)
	wantText(t, errOf(s.TryLock(t.Context(), "other")), "OOM")
	must(t, lease.Extend(t.Context()), lease.Unlock(t.Context()))
	awaitNoKey(t, s.servers, "job")
}

func TestANodeThatStartsToEvictIsAskedAboutItFromThenOn(t *testing.T) {
	t.Parallel()
	const grants = 20
	s := warmStage(t, testbed.Start(t, 1))
	s.servers.Do("CONFIG", "SET", "maxmemory-policy", "volatile-lru")
	tap := wiretap(s.proxies[0])
	asked := func(section string) int {
		return count(tap.all(), func(command []string) bool { return slices.Equal(command, []string{"INFO", section}) })
	}
	testbed.Eventually(t, func() bool { return s.Do(t.Context(), "job", nothing) == nil && asked("memory") > 0 }, "a look at its policy")
	before := asked("stats")
	for i := range grants {
		lock(t, s.Coordinator, strconv.Itoa(i))
	}
	if n := asked("stats") - before; n < grants {
		t.Errorf("it was asked %d times for %d grants", n, grants)
	}
}
