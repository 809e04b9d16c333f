package integration_test

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

// shortTTL is for tests in real time. It leaves a renewal over a second to succeed.
const shortTTL = 2 * time.Second

const holderNodes = "QUORUM_TEST_HOLDER_NODES"

func TestALongJobStaysExclusiveAndItsCrashFreesTheNameWithinATTL(t *testing.T) {
	if nodes := os.Getenv(holderNodes); nodes != "" {
		lock(t, connect(t, strings.Fields(nodes)), "job", redlock.WithTTL(shortTTL))
		time.Sleep(2 * patience)
		return
	}
	t.Parallel()
	servers := testbed.Start(t, 3)
	command := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	command.Env = append(os.Environ(), holderNodes+"="+strings.Join(servers.Addrs(), " "))
	holder := testbed.Spawn(t, command)
	awaitKey(t, servers, "job")

	c := connect(t, servers.Addrs())
	wantErr(t, errOf(c.Lock(within(t, 3*shortTTL), "job")), redlock.ErrHeld)
	holder.Kill()
	for _, s := range servers {
		if left := timeLeft(s, "job"); left > shortTTL {
			t.Errorf("the key outlives its holder by %v", left)
		}
	}
	unlock(t, lock(t, c, "job"))
}

func timeLeft(s *testbed.Server, key string) time.Duration {
	return time.Duration(s.Int("PTTL", key)) * time.Millisecond
}

// A stage is a coordinator with leases of longTTL, whose time the test controls.
type stage struct {
	*redlock.Coordinator
	servers testbed.Servers
	proxies testbed.Proxies
	clock   *manualClock
	seen    *events
}

func newStage(t *testing.T, nodes int, opts ...redlock.Option) stage {
	t.Helper()
	s := stage{servers: testbed.Start(t, nodes), clock: newManualClock(), seen: new(events)}
	s.proxies = s.servers.Proxies()
	opts = append([]redlock.Option{redlock.WithTTL(longTTL), redlock.WithClock(s.clock), s.seen.option()}, opts...)
	s.Coordinator = connect(t, s.proxies.Addrs(), opts...)
	// Close need not wait for nodes that the test has left silent.
	t.Cleanup(s.proxies.Heal)
	return s
}

// patient keeps silent nodes from timing out.
var patient = redlock.WithNodeTimeout(2 * patience)

func (s stage) lock(t *testing.T, opts ...redlock.LockOption) *redlock.Lease {
	t.Helper()
	return lockEverywhere(t, s.Coordinator, s.servers, "job", opts...)
}

// flush returns once every node has run what it was sent.
func (s stage) flush(t *testing.T) {
	t.Helper()
	must(t, s.Ready(within(t, patience)))
}

func wantLive(t *testing.T, lease *redlock.Lease) {
	t.Helper()
	if ctx := lease.Context(); ctx.Err() != nil {
		t.Fatalf("the lease has ended: %v", context.Cause(ctx))
	}
}

func TestTheWatchdogRenewsAtAThirdOfTheTTL(t *testing.T) {
	t.Parallel()
	s := newStage(t, 1)
	lease := s.lock(t)
	for round := 1; round <= 4; round++ {
		until := lease.Until()
		s.servers.Do("EXPIRE", "job", 60)
		s.clock.advance(longTTL/3 - time.Second)
		s.flush(t)
		if left := timeLeft(s.servers[0], "job"); left > time.Minute {
			t.Fatalf("round %d: renewed early", round)
		}
		s.clock.advance(time.Second)
		must(t, s.seen.await(t, redlock.EventRenewal, round).Err)
		if gained, left := lease.Until().Sub(until), timeLeft(s.servers[0], "job"); gained != longTTL/3 || left < longTTL-patience {
			t.Fatalf("round %d: validity grew by %v, and the key has %v left", round, gained, left)
		}
	}
}

func TestARenewalCountsFromWhenItWasSent(t *testing.T) {
	t.Parallel()
	s := newStage(t, 1)
	lease := s.lock(t)
	until := lease.Until()
	s.clock.advance(time.Minute)
	s.proxies[0].Intercept(func([]string) testbed.Action {
		s.clock.set(s.clock.Now().Add(time.Minute))
		return testbed.Forward
	})
	must(t, lease.Extend(t.Context()))
	if gained := lease.Until().Sub(until); gained > time.Minute+time.Second {
		t.Errorf("validity grew by %v, of which only a minute had passed at the sending", gained)
	}
}

func TestWithoutRenewalOnlyExtendKeepsALease(t *testing.T) {
	t.Parallel()
	s := newStage(t, 1)
	lease := s.lock(t, redlock.WithoutRenewal())
	s.clock.advance(longTTL / 2)
	must(t, lease.Extend(t.Context()))
	s.clock.advance(longTTL * 3 / 4)
	s.flush(t)
	wantLive(t, lease)
	s.clock.advance(longTTL / 4)
	wantErr(t, context.Cause(lease.Context()), redlock.ErrLost)
}

func TestARenewalLeavesAnotherHoldersKeyAlone(t *testing.T) {
	t.Parallel()
	s := newStage(t, 3)
	lease := s.lock(t)
	s.servers[0].Do("SET", "job", foreignToken, "EX", 60)
	must(t, lease.Extend(t.Context()))
	s.flush(t) // the renewal
	s.flush(t) // and the put-back
	if value, left := s.servers[0].Get("job"), timeLeft(s.servers[0], "job"); value != foreignToken || left > time.Minute {
		t.Errorf("the other holder's key is now %q, with %v left", value, left)
	}
}

func TestALeaseSurvivesAnOutageShorterThanItsValidity(t *testing.T) {
	t.Parallel()
	s := newStage(t, 3)
	lease := s.lock(t)
	until := lease.Until()
	s.proxies[0].Refuse()
	s.proxies[1].Refuse()
	s.clock.advance(longTTL / 3)
	wantErr(t, s.seen.await(t, redlock.EventRenewal, 1).Err, redlock.ErrNoQuorum)
	wantErr(t, lease.Extend(t.Context()), redlock.ErrNoQuorum)
	if wantLive(t, lease); !lease.Until().Equal(until) {
		t.Fatal("a minority extended the lease")
	}

	s.proxies.Heal()
	awaitNodes(t, s.Coordinator, redlock.NodeVoting, 3)
	s.clock.advance(time.Second)
	testbed.Eventually(t, func() bool { return lease.Until().After(until) }, "the watchdog to try again")
	unlock(t, lease)
}

func TestAConfirmedRenewalPutsTheKeyBackOverNothingOrAMarker(t *testing.T) {
	t.Parallel()
	s := newStage(t, 5)
	lease := s.lock(t)
	s.servers[0].Do("DEL", "job")
	s.servers[1].Do("SET", "job", "q1next:1:abc123", "EX", 3600)
	must(t, lease.Extend(t.Context()))
	for _, server := range s.servers[:2] {
		testbed.Eventually(t, func() bool { return server.Get("job") == s.servers[2].Get("job") }, "the put-back")
		if left := timeLeft(server, "job"); left <= 0 || left > longTTL {
			t.Errorf("the key was put back with %v left", left)
		}
	}
}

func TestAPutBackFollowsAnyRenewalThatAMajorityHasNotRefusedAndIsNoVote(t *testing.T) {
	t.Parallel()
	s := newStage(t, 3)
	lease := s.lock(t)
	until := lease.Until()
	s.servers[0].Do("DEL", "job")
	s.proxies[1].Refuse()
	s.clock.set(s.clock.Now().Add(time.Minute))
	wantErr(t, lease.Extend(t.Context()), redlock.ErrNoQuorum)
	awaitKey(t, s.servers, "job")
	if !lease.Until().Equal(until) {
		t.Error("the put-back extended the lease")
	}
	must(t, lease.Extend(t.Context()))
}

func TestARenewalThatAMajorityRefusesPutsNothingBack(t *testing.T) {
	t.Parallel()
	s := newStage(t, 3)
	lease := s.lock(t)
	s.servers.Do("DEL", "job")
	wantErr(t, lease.Extend(t.Context()), redlock.ErrLost)
	s.flush(t)
	s.flush(t)
	if having(s.servers, "job") > 0 {
		t.Error("a lease that was lost put its key back")
	}
}

func TestAPutBackNeverFollowsTheRelease(t *testing.T) {
	t.Parallel()
	s := newStage(t, 3, patient)
	lease := s.lock(t)
	s.flush(t)
	s.servers[0].Do("DEL", "job")
	s.proxies[0].Hold(testbed.Replies)
	must(t, lease.Extend(t.Context()))
	unlock(t, lease)

	s.proxies.Heal() // only now does the renewal hear that the node lacks the key
	s.flush(t)
	s.flush(t)
	if having(s.servers, "job") > 0 {
		t.Error("an orphan is left")
	}
}

func TestAPutBackIsNeverResent(t *testing.T) {
	t.Parallel()
	s := newStage(t, 3)
	lease := s.lock(t)
	s.servers[0].Do("DEL", "job")
	var scripts journal[string]
	s.proxies[0].Intercept(func(command []string) testbed.Action {
		if command[0] == "EVAL" && strings.Contains(command[1], "'SET'") {
			if scripts.add(command[1]); len(scripts.all()) == 1 {
				return testbed.Sever
			}
		}
		return testbed.Forward
	})
	must(t, lease.Extend(t.Context()))
	testbed.Eventually(t, func() bool { return s.proxies[0].Accepted() > 1 }, "the put-back to break its connection")
	awaitNodes(t, s.Coordinator, redlock.NodeVoting, 3)
	s.flush(t)
	if n := len(scripts.all()); n != 1 {
		t.Errorf("the put-back was sent %d times", n)
	}
}

func TestALeaseSurvivesNodesRestartingEmptyAGuardApart(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	c := open(t, servers.Addrs(), redlock.WithTTL(shortTTL), redlock.WithRestartGuard(shortTTL))
	awaitNodes(t, c, redlock.NodeVoting, 3)
	lease := lockEverywhere(t, c, servers, "job")
	for _, s := range servers {
		s.Restart()
		awaitNodes(t, c, redlock.NodeWarmingUp, 1)
		awaitNodes(t, c, redlock.NodeVoting, 3)
		wantLive(t, lease)
	}
	must(t, lease.Extend(t.Context()), lease.Unlock(t.Context()))
}
