package integration_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

func TestAGrantNeedsAMajorityOfAnyNumberOfNodes(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 7)
	for n := 1; n <= len(servers); n++ {
		c, spare := connect(t, servers[:n].Addrs()), n-(n/2+1)
		name := strconv.Itoa(n)
		occupy(servers[:spare], name)
		unlock(t, lock(t, c, name, redlock.WithoutWait()))
		occupy(servers[:spare+1], name)
		wantErr(t, errOf(c.TryLock(t.Context(), name)), redlock.ErrHeld)
	}
}

func TestANodeThatIsDownAtTheStartStillCountsTowardsTheMajority(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 5)
	servers[:2].Kill()
	c := open(t, servers.Addrs(), unguarded)
	lease := lock(t, c, "job", redlock.WithoutWait())
	must(t, lease.Extend(t.Context()), lease.Unlock(t.Context()))

	// Two of the three live nodes are a majority of those, but not of five.
	occupy(servers[2:3], "job")
	wantErr(t, errOf(c.TryLock(t.Context(), "job")), redlock.ErrHeld)
	servers[0].Restart()
	unlock(t, lock(t, c, "job"))
}

func TestAnUncontendedLockIsOnePlainSETANode(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 1)
	proxies := servers.Proxies()
	c := connect(t, proxies.Addrs())
	commands := wiretap(proxies[0])
	lock(t, c, "job")
	if got, want := commands.all(), []string{"SET", "job", servers[0].Get("job"), "NX", "PX", "10000"}; len(got) != 1 || !slices.Equal(got[0], want) {
		t.Errorf("the node got %q, want only %q", got, want)
	}
}

func TestEachAttemptHasANewTokenWithItsTimeAndOwner(t *testing.T) {
	t.Parallel()
	servers, clock := testbed.Start(t, 1), newManualClock()
	proxies := servers.Proxies()
	c := connect(t, proxies.Addrs(), redlock.WithClock(clock), redlock.WithoutQueue(), redlock.WithRetryDelay(time.Millisecond))
	commands := wiretap(proxies[0])
	occupy(servers, "job")
	done := background(func() error { return c.Do(t.Context(), "job", nothing) })
	testbed.Eventually(t, func() bool { return len(commands.all()) >= 6 }, "three attempts")
	servers.Do("DEL", "job")
	must(t, receive(t, done))

	host, _ := os.Hostname()
	seen := map[string]bool{}
	for _, command := range commands.all() {
		if command[0] != "SET" {
			continue
		}
		parts := strings.SplitN(command[2], ":", 4)
		if uuid.Validate(parts[1]) != nil || seen[parts[1]] || parts[2] != fmt.Sprint(clock.Now().UnixMilli()) ||
			!strings.HasPrefix(parts[3], host) || !strings.HasSuffix(parts[3], strconv.Itoa(os.Getpid())) {
			t.Errorf("token %q lacks a new UUID, the time, the host or the pid", command[2])
		}
		seen[parts[1]] = true
	}
}

func TestAnOutcomeThatIsCertainDoesNotWaitForSilentNodes(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 5)
	c := connect(t, servers.Addrs(), redlock.WithTTL(longTTL), redlock.WithNodeTimeout(2*patience))
	servers[:2].Pause()
	defer servers[:2].Resume()
	must(t, receive(t, background(func() error {
		return c.Do(t.Context(), "job", func(ctx context.Context) error {
			if _, err := c.TryLock(t.Context(), "job"); !errors.Is(err, redlock.ErrHeld) {
				return errors.Join(errors.New("a second caller was not refused"), err)
			}
			return redlock.FromContext(ctx).Extend(ctx)
		})
	})))
}

// takes makes the clock move by d while the node works on a SET.
func takes(proxy *testbed.Proxy, clock *manualClock, d time.Duration) {
	proxy.Intercept(func(command []string) testbed.Action {
		if command[0] == "SET" {
			clock.set(clock.Now().Add(d))
		}
		return testbed.Forward
	})
}

func TestValidityIsTheTTLLessElapsedTimeAndDrift(t *testing.T) {
	t.Parallel()
	proxies, clock := testbed.Start(t, 1).Proxies(), newManualClock()
	c := connect(t, proxies.Addrs(), redlock.WithClock(clock))
	takes(proxies[0], clock, time.Second)
	lease := lock(t, c, "job")
	if got, want := lease.Until().Sub(clock.Now()), 10*time.Second-time.Second-102*time.Millisecond; got != want {
		t.Errorf("valid for %v, want %v", got, want)
	}
}

func TestAGrantThatLeavesNoValidityIsGivenBack(t *testing.T) {
	t.Parallel()
	servers, clock := testbed.Start(t, 1), newManualClock()
	proxies := servers.Proxies()
	c := connect(t, proxies.Addrs(), redlock.WithClock(clock), redlock.WithTTL(longTTL))
	takes(proxies[0], clock, longTTL-longTTL/200)
	wantErr(t, errOf(c.TryLock(t.Context(), "job")), redlock.ErrNoQuorum)
	awaitNoKey(t, servers, "job")
}

func TestAFailedAttemptIsReleasedWhereItSucceeded(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 5)
	c := connect(t, servers.Addrs(), redlock.WithTTL(longTTL))
	occupy(servers[:3], "job")
	wantErr(t, errOf(c.TryLock(t.Context(), "job")), redlock.ErrHeld)
	must(t, c.Close())
	awaitNoKey(t, servers[3:], "job")
	if n := having(servers[:3], "job"); n != 3 {
		t.Errorf("the holder has %d of its 3 keys left", n)
	}
}

func TestAFailedAttemptIsReleasedOnSilentNodesBehindItsSET(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	c := connect(t, servers.Addrs(), redlock.WithTTL(longTTL))
	servers[:2].Pause()
	wantErr(t, errOf(c.TryLock(t.Context(), "job")), redlock.ErrNoQuorum)
	servers[:2].Resume()
	awaitSET(t, servers)
	awaitNoKey(t, servers, "job")
}

func TestAnAttemptThatIsCancelledMidwayIsReleased(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 1)
	proxies := servers.Proxies()
	c := connect(t, proxies.Addrs(), redlock.WithTTL(longTTL), redlock.WithNodeTimeout(patience))
	proxies[0].Hold(testbed.Replies)
	ctx, cancel := context.WithCancel(t.Context())
	done := background(func() error { return errOf(c.Lock(ctx, "job")) })
	awaitKey(t, servers, "job")
	cancel()
	wantErr(t, receive(t, done), context.Canceled)
	awaitNoKey(t, servers, "job")
	proxies.Heal()
}

func TestALostReplyToSETLeavesTheLockOwnedOrCleanedUp(t *testing.T) {
	t.Parallel()
	for lost := 1; lost <= 3; lost++ {
		s := newStage(t, 3)
		for _, p := range s.proxies[:lost] {
			p.Once("SET", testbed.LoseReply)
		}
		if lease, err := s.TryLock(t.Context(), "job"); err == nil {
			unlock(t, lease)
		}
		awaitSET(t, s.servers)
		awaitNoKey(t, s.servers, "job")
	}
}

// awaitSET waits until every server has run a SET, so that a missing key means a release.
func awaitSET(t *testing.T, servers testbed.Servers) {
	t.Helper()
	for _, s := range servers {
		testbed.Eventually(t, func() bool { return s.Info("cmdstat_set") != "" }, "a SET on %s", s.Addr())
	}
}

func TestOneOfAHundredContendersWithOneOwnerLabelWins(t *testing.T) {
	t.Parallel()
	addrs := testbed.Start(t, 5).Addrs()
	var coordinators [20]*redlock.Coordinator
	for i := range coordinators {
		coordinators[i] = connect(t, addrs, redlock.WithOwner("worker"), redlock.WithTTL(longTTL), redlock.WithNodeTimeout(patience))
	}
	errs := together(100, func(i int) error { return errOf(coordinators[i%len(coordinators)].TryLock(t.Context(), "job")) })
	if refused := count(errs, func(err error) bool { return errors.Is(err, redlock.ErrHeld) }); refused != 99 || !slices.Contains(errs, nil) {
		t.Errorf("%d of 100 were refused, want all but a winner: %v", refused, errs)
	}
}

// The rivals get two nodes each, and give them back as the first attempt ends.
func TestACallThatDoesNotWaitStillRetriesASplit(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 5)
	proxies := servers.Proxies()
	for _, p := range proxies[1:] {
		p.Delay(testbed.Replies, 100*time.Millisecond)
	}
	c := connect(t, proxies.Addrs(), redlock.WithNodeTimeout(5*time.Second), redlock.WithObserver(func(_ context.Context, e redlock.Event) {
		if e.Type == redlock.EventAttempt && e.Err != nil {
			servers[1:].Do("DEL", "job")
		}
	}))
	servers[1:3].Do("SET", "job", "one rival", "EX", 3600)
	servers[3:].Do("SET", "job", "another", "EX", 3600)
	must(t, errOf(c.TryLock(t.Context(), "job")))
}

func TestGoroutinesThatShareACoordinatorExcludeEachOther(t *testing.T) {
	t.Parallel()
	c := connect(t, testbed.Start(t, 5).Addrs())
	var s section
	must(t, together(10, func(int) (err error) {
		for i := 0; i < 20 && err == nil; i++ {
			err = c.Do(within(t, patience), "job", s.work(time.Millisecond))
		}
		return err
	})...)
}

// This is why the manual changes the node set by one node a rollout.
func TestNodeListsExcludeEachOtherOnlyIfTheyDifferByOneNode(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 5)
	occupy(servers[:2], "job") // a holder that knows three nodes, and has won two
	wantErr(t, errOf(connect(t, servers[:4].Addrs()).TryLock(t.Context(), "job")), redlock.ErrHeld)
	must(t, errOf(connect(t, servers.Addrs()).TryLock(t.Context(), "job")))
}

func TestNamesAreAnyBytes(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 1)
	c := connect(t, servers.Addrs())
	for _, name := range []string{
		" ", "a b", "\x00\xff", "a\r\nPING\r\n", "*?[x]", "{tag}", `'); return 1 --`, "%s%d", "日本語", "Redlock:x",
		strings.Repeat("n", redlock.MaxNameLength),
	} {
		lease := lock(t, c, name)
		wantErr(t, errOf(c.TryLock(t.Context(), name)), redlock.ErrHeld)
		if keys := servers[0].Keys(); !slices.Equal(keys, []string{name}) {
			t.Errorf("the keys of %q are %q", name, keys)
		}
		must(t, lease.Extend(t.Context()), lease.Unlock(t.Context()))
	}
}

func TestReleasesNeedNoEVALSHA(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 1)
	servers.Do("ACL", "SETUSER", "default", "-evalsha")
	proxies := servers.Proxies()
	c := connect(t, proxies.Addrs(), redlock.WithTTL(longTTL))
	refusals := tally(proxies[0], func(command []string) bool { return command[0] == "EVALSHA" })
	for range 5 {
		unlock(t, lock(t, c, "job"))
	}
	if n := refusals.Load(); n != 1 {
		t.Errorf("it tried EVALSHA %d times, want once", n)
	}
}

func TestFlushingScriptsHasNoEffect(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	c := connect(t, servers.Addrs(), redlock.WithTTL(longTTL))
	for range 2 {
		lease := lock(t, c, "job")
		servers.Do("SCRIPT", "FLUSH")
		must(t, lease.Extend(t.Context()))
		servers.Do("SCRIPT", "FLUSH")
		unlock(t, lease)
		awaitNoKey(t, servers, "job")
	}
}
