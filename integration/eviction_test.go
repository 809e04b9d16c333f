package integration_test

import (
	"errors"
	"fmt"
	"strings"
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

// A rival that asks without pause leaves no time for a check that comes only now and then.
func TestANodeThatEvictsForAMomentAdmitsNoSecondHolder(t *testing.T) {
	t.Parallel()
	rival := warmStage(t, testbed.Start(t, 1))
	server := rival.servers[0]
	occupy(rival.servers, "job")
	outcome := background(func() error {
		for {
			_, err := rival.TryLock(t.Context(), "job")
			if !errors.Is(err, redlock.ErrHeld) && !strings.Contains(fmt.Sprint(err), "OOM") {
				return err
			}
		}
	})
	server.Do("CONFIG", "SET", "maxmemory-policy", "volatile-lru")
	evict(t, server, "job")
	server.Do("CONFIG", "SET", "maxmemory-policy", "noeviction")
	wantErr(t, receive(t, outcome), redlock.ErrWarmingUp)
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
