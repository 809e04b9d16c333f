package integration_test

import (
	"testing"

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
	_, err := s.TryLock(t.Context(), "job")
	wantErr(t, err, redlock.ErrWarmingUp)
	wantText(t, err, "evicted")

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
		if node := s.Nodes()[0]; node.WarmingUp != votingAge {
			t.Errorf("the node votes in %v, want a full %v", node.WarmingUp, votingAge)
		}
		wantText(t, s.Nodes()[0].Err, "evicted")
	}
}

func TestOnlyNodesThatCanEvictAreAskedAboutIt(t *testing.T) {
	t.Parallel()
	s := warmStage(t, testbed.Servers{testbed.StartServer(t), testbed.StartServer(t, evicting)})
	taps := []*journal[[]string]{wiretap(s.proxies[0]), wiretap(s.proxies[1])}
	s.lock(t)
	for i, tap := range taps {
		// The periodic probe can stand in for the one that follows a batch.
		if n := count(tap.all(), func(command []string) bool { return command[0] == "INFO" }); n > i {
			t.Errorf("node %d was asked %d times, want at most %d", i, n, i)
		}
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
