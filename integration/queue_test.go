package integration_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quorum/quorum/clock"
	"github.com/quorum/quorum/internal/protocol"
	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

const queueKey, waitersKey = "redlock:queue:name", "redlock:waiters:name"

// steady keeps expiry, renewal and node timeouts out of a test.
var steady = []redlock.Option{redlock.WithTTL(longTTL), redlock.WithNodeTimeout(time.Minute)}

// awaitWaiters waits until every node that answers counts n waiting callers.
func awaitWaiters(t *testing.T, c *redlock.Coordinator, name string, n int) {
	t.Helper()
	testbed.Eventually(t, func() bool {
		return count(inspect(t, c, name).Nodes, func(v redlock.NodeView) bool { return v.Err == nil && v.Waiters != n }) == 0
	}, "%d waiters for %q", n, name)
}

func awaitSubscriber(t *testing.T, servers testbed.Servers) {
	t.Helper()
	testbed.Eventually(t, func() bool {
		return count(servers, func(s *testbed.Server) bool {
			channels, _ := s.Do("PUBSUB", "CHANNELS").([]any)
			return len(channels) == 0
		}) == 0
	}, "a subscriber on every node")
}

func isScript(command []string, name string) bool {
	return len(command) > 1 && protocol.ScriptName(command[1]) == name
}

// tally counts the commands that match, and lets them pass.
func tally(proxy *testbed.Proxy, match func([]string) bool) *atomic.Int64 {
	var n atomic.Int64
	proxy.Intercept(func(command []string) testbed.Action {
		if match(command) {
			n.Add(1)
		}
		return testbed.Forward
	})
	return &n
}

// plantWaiter queues a process that will never answer, ahead of all others.
func plantWaiter(servers testbed.Servers, id string) {
	servers.Do("ZADD", queueKey, 0, id)
	servers.Do("HSET", waitersKey, id, fmt.Sprint(time.Now().Add(longTTL).UnixMilli(), " 1 "))
}

// A shiftedClock runs like the real one, but ahead of it or behind.
type shiftedClock struct {
	clock.System
	shift atomic.Int64
}

func (c *shiftedClock) Now() time.Time { return time.Now().Add(time.Duration(c.shift.Load())) }

func TestWaitersAreServedInOrderOfArrivalWhateverTheirClocks(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	var processes []*redlock.Coordinator
	for _, offset := range []time.Duration{0, -time.Minute, time.Minute} {
		source := new(shiftedClock)
		source.shift.Store(int64(offset))
		processes = append(processes, connect(t, servers.URLs(), append(steady, redlock.WithClock(source))...))
	}
	holder := lockEverywhere(t, processes[0], servers, "name")

	var served []int
	var mu sync.Mutex
	var results []<-chan error
	for i, process := range []int{2, 2, 0, 1, 1, 1, 2, 0, 0, 1, 2, 1} {
		results = append(results, background(func() error {
			return processes[process].Do(t.Context(), "name", func(context.Context) error {
				mu.Lock()
				defer mu.Unlock()
				served = append(served, i)
				return nil
			})
		}))
		awaitWaiters(t, processes[0], "name", i+1)
	}
	unlock(t, holder)
	for _, result := range results {
		must(t, receive(t, result))
	}
	if !slices.IsSorted(served) {
		t.Errorf("served in the order %v", served)
	}
	awaitEmpty(t, servers)
}

func TestReleaseWakesTheNextWaiterByMessage(t *testing.T) {
	eachKind(t, func(t *testing.T, servers testbed.Servers, take taker) {
		proxies := servers.Proxies()
		c := connect(t, servers.URLs(), steady...)
		holder := lockEverywhere(t, c, servers, "name")
		waiting := take.later(t, connect(t, proxies.Addrs(), steady...))
		awaitWaiters(t, c, "name", 1)
		awaitSubscriber(t, servers)

		// From here on, no poll can tell the waiter that its turn has come.
		var blinded atomic.Int64
		for _, proxy := range proxies {
			proxy.Intercept(func(command []string) testbed.Action {
				if !isScript(command, "wait") {
					return testbed.Forward
				}
				blinded.Add(1)
				return testbed.Answer("*4\r\n:0\r\n:1\r\n:60000\r\n:0\r\n")
			})
		}
		testbed.Eventually(t, func() bool { return blinded.Load() >= 3 }, "a poll")
		time.Sleep(100 * time.Millisecond)
		unlock(t, holder)
		must(t, receive(t, waiting).Context().Err())
	})
}

func TestAThousandIdleWaitersCostTheNodesNoMoreThanOne(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	proxies := servers.Proxies()
	c := connect(t, proxies.Addrs(), steady...)
	holder := lockEverywhere(t, c, servers, "name")
	var s section
	done := background(func() []error {
		return together(1000, func(int) error { return c.Do(t.Context(), "name", s.work(0)) })
	})
	awaitWaiters(t, c, "name", 1000)
	awaitSubscriber(t, servers)

	commands := tally(proxies[0], func([]string) bool { return true })
	time.Sleep(time.Second)
	if n := commands.Load(); n > 10 {
		t.Errorf("%d commands in an idle second", n)
	}
	unlock(t, holder)
	must(t, receive(t, done)...)
}

func TestNewcomerCannotJumpAWaiterThatWasCalled(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 1)
	c := connect(t, servers.URLs(), steady...)
	// A marker lasts a moment, so a slow machine may need a few goes to see one.
	testbed.Eventually(t, func() bool {
		servers.Do("FLUSHALL")
		holder := lock(t, c, "name")
		plantWaiter(servers, "abc")
		unlock(t, holder)
		return asWriter.try(t, c) != nil && servers[0].Get("name") == "q1next:0:abc"
	}, "a marker to refuse a newcomer")
}

func TestMarkerIsNoVote(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	proxies := servers.Proxies()
	c := connect(t, servers.URLs(), steady...)
	holder := lockEverywhere(t, c, servers, "name")
	waiting := asWriter.later(t, connect(t, proxies.Addrs(), steady...))
	awaitWaiters(t, c, "name", 1)

	var tokens sync.Map
	var attempts atomic.Int64
	for _, proxy := range proxies[1:] {
		proxy.Intercept(func(command []string) testbed.Action {
			if !isScript(command, "take_turn") || attempts.Add(1) > 4 {
				return testbed.Forward
			}
			tokens.Store(command[5], true)
			return testbed.Answer("*2\r\n:0\r\n:0\r\n")
		})
	}
	unlock(t, holder)
	must(t, receive(t, waiting).Extend(t.Context()))
	if attempts.Load() <= 4 {
		t.Error("the waiter took its markers for a grant")
	}
	for _, s := range servers {
		if _, reused := tokens.Load(s.Get("name")); reused {
			t.Error("the grant has the token of a failed attempt, whose release could delete it")
		}
	}
}

func TestWaiterDoesNotSpinOnAFreeMinority(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	proxies := servers.Proxies()
	c := connect(t, servers.URLs(), steady...)
	holder := lockEverywhere(t, c, servers, "name")
	servers[0].Do("DEL", "name")

	commands := tally(proxies[0], func([]string) bool { return true })
	waiter := connect(t, proxies.Addrs(), steady...)
	first, second := asWriter.later(t, waiter), asWriter.later(t, waiter)
	awaitWaiters(t, c, "name", 2)
	awaitSubscriber(t, servers)
	commands.Store(0)
	time.Sleep(time.Second)
	if n := commands.Load(); n > 20 {
		t.Errorf("%d commands in a second", n)
	}
	unlock(t, holder)
	select {
	case <-first:
	case <-second:
	case <-time.After(patience):
		t.Error("nobody was served")
	}
}

func TestPutBackOverwritesAMarkerButNeverAToken(t *testing.T) {
	eachKind(t, func(t *testing.T, _ testbed.Servers, take taker) {
		servers := testbed.Start(t, 5)
		c := connect(t, servers.URLs(), steady...)
		lease := take.now(t, c)
		awaitKey(t, servers, "name")
		value := servers[0].Get("name")
		servers[0].Do("SET", "name", "q1next:1:abc", "EX", 3600)
		occupy(servers[1:2], "name")

		must(t, lease.Extend(t.Context()))
		testbed.Eventually(t, func() bool { return servers[0].Get("name") == value }, "the marker to be overwritten")
		// Two round trips to every node flush the put-backs.
		inspect(t, c, "name")
		inspect(t, c, "name")
		if got := servers[1].Get("name"); got != foreignToken {
			t.Errorf("the other client's token became %q", got)
		}
	})
}

func TestFrozenWaitersLapseAndTheNextIsTold(t *testing.T) {
	eachKind(t, func(t *testing.T, servers testbed.Servers, take taker) {
		c := connect(t, servers.URLs(), steady...)
		holder := lockEverywhere(t, c, servers, "name")
		for i := range 5 {
			plantWaiter(servers, fmt.Sprint("f", i))
		}
		proxies := servers.Proxies()
		waiting := take.later(t, connect(t, proxies.Addrs(), steady...))
		awaitWaiters(t, c, "name", 6)
		awaitSubscriber(t, servers)

		published := func() string { return servers[0].Info("cmdstat_publish") }
		unlock(t, holder)
		testbed.Eventually(t, func() bool { return published() != "" }, "the release to call")
		var calls int
		if _, err := fmt.Sscanf(published(), "calls=%d", &calls); err != nil || calls < 6 {
			t.Errorf("the release told %d of 6 waiters (%v)", calls, err)
		}
		unlock(t, receive(t, waiting))
	})
}

func TestWaiterThatReachesOnlyAMinorityLeavesItsQueue(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	proxies := servers.Proxies()
	c := connect(t, servers.URLs(), steady...)
	holder := lockEverywhere(t, c, servers, "name")
	waiting := asWriter.later(t, connect(t, proxies.Addrs()))
	awaitWaiters(t, c, "name", 1)

	left := tally(proxies[0], func(command []string) bool { return isScript(command, "leave") })
	proxies[1].Refuse()
	proxies[2].Refuse()
	testbed.Eventually(t, func() bool { return left.Load() > 0 }, "the waiter to withdraw")
	awaitNoKey(t, servers[:1], queueKey)

	proxies.Heal()
	unlock(t, holder)
	unlock(t, receive(t, waiting))
}

func TestReleaseBetweenRefusalAndQueueingIsNotMissed(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 1)
	proxy := servers.Proxies()[0]
	holder := lock(t, connect(t, servers.URLs(), steady...), "name")
	var stalled atomic.Bool
	proxy.Intercept(func(command []string) testbed.Action {
		if command[0] == "SUBSCRIBE" || isScript(command, "wait") {
			stalled.Store(true)
			return testbed.Stall
		}
		return testbed.Forward
	})
	waiting := asWriter.later(t, connect(t, []string{proxy.Addr()}, steady...))
	testbed.Eventually(t, stalled.Load, "the refusal")
	unlock(t, holder)
	proxy.Heal()
	unlock(t, receive(t, waiting))
}

func TestWaiterOutlivesItsSubscription(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	c := connect(t, servers.URLs(), steady...)
	holder := lock(t, c, "name")
	waiting := asWriter.later(t, connect(t, servers.URLs(), steady...))
	awaitSubscriber(t, servers)
	servers.Do("CLIENT", "KILL", "TYPE", "pubsub")
	unlock(t, holder)
	unlock(t, receive(t, waiting))
	awaitSubscriber(t, servers)
}

func TestWaiterNoticesAnExpiryAndAnotherClientsRelease(t *testing.T) {
	eachKind(t, func(t *testing.T, servers testbed.Servers, take taker) {
		c := connect(t, servers.URLs(), steady...)
		lock(t, c, "name", redlock.WithTTL(time.Second), redlock.WithoutRenewal())
		unlock(t, take.now(t, c))

		occupy(servers, "name")
		waiting := take.later(t, c)
		awaitWaiters(t, c, "name", 1)
		servers.Do("DEL", "name")
		unlock(t, receive(t, waiting))
	})
}

func TestWaitersThatGiveUpLeaveTheQueue(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	c, closing := connect(t, servers.URLs(), steady...), connect(t, servers.URLs(), steady...)
	lockEverywhere(t, c, servers, "name")
	ctx, cancel := context.WithCancel(t.Context())
	cancelled := background(func() error { return errOf(c.Lock(ctx, "name")) })
	closed := background(func() error { return errOf(closing.Lock(t.Context(), "name")) })
	awaitWaiters(t, c, "name", 2)

	must(t, closing.Close())
	wantErr(t, receive(t, closed), redlock.ErrClosed)
	if n := inspect(t, c, "name").Waiters; n != 1 {
		t.Errorf("%d waiters after Close, want 1", n)
	}
	cancel()
	wantErr(t, receive(t, cancelled), context.Canceled, redlock.ErrHeld)
	awaitNoKey(t, servers, queueKey)
	awaitNoKey(t, servers, waitersKey)
}

func TestContendersAllFinishWithoutTheQueue(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		rules []string
		opts  []redlock.Option
	}{
		"no channels":  {rules: []string{"~*", "resetchannels", "+@all"}},
		"no side keys": {rules: []string{"~name", "resetchannels", "+@all", "-@dangerous"}},
		"WithoutQueue": {rules: []string{"~*", "&*", "+@all", "-zadd", "-subscribe"}, opts: []redlock.Option{redlock.WithoutQueue()}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			servers := testbed.Start(t, 3, testbed.User("app", "secret", test.rules...))
			login := redlock.WithCredentials(func(context.Context, string) (string, string, error) { return "app", "secret", nil })
			opts := slices.Concat(steady, test.opts, []redlock.Option{login})
			processes := []*redlock.Coordinator{connect(t, servers.Addrs(), opts...), connect(t, servers.Addrs(), opts...)}
			var s section
			must(t, together(20, func(i int) error {
				return processes[i%2].Do(within(t, patience), "name", s.work(5*time.Millisecond))
			})...)
			unlock(t, lock(t, processes[0], "name"))
			awaitEmpty(t, servers)
			if denied, _ := servers[0].Do("ACL", "LOG").([]any); test.opts != nil && len(denied) > 0 {
				t.Errorf("it tried to queue: %s", denied)
			}
		})
	}
}

func TestWaitersDoNotSpinWhileNodesWarmUp(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 1, testbed.Args("--maxmemory-policy", "volatile-lru"))
	proxy := servers.Proxies()[0]
	source := new(shiftedClock)
	c := open(t, []string{proxy.Addr()}, append(steady, redlock.WithRestartGuard(longTTL), redlock.WithClock(source))...)
	awaitNodes(t, c, redlock.NodeWarmingUp, 1)
	source.shift.Store(int64(2 * longTTL))
	holder := lock(t, c, "name")
	asWriter.later(t, c)
	asWriter.later(t, c)
	awaitWaiters(t, c, "name", 2)
	awaitSubscriber(t, servers)

	// An eviction makes the node young, so each attempt takes the key and gives it back.
	var commands atomic.Int64
	proxy.Intercept(func(command []string) testbed.Action {
		if commands.Add(1); slices.Equal(command, []string{"INFO", "stats"}) {
			return testbed.Answer("$14\r\nevicted_keys:1\r\n")
		}
		return testbed.Forward
	})
	unlock(t, holder)
	time.Sleep(time.Second)
	if n := commands.Load(); n > 40 {
		t.Errorf("%d commands in a second", n)
	}
}

func TestMinimumHoldTellsTheWaiterOfTheNewExpiry(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 1)
	c := connect(t, servers.URLs(), steady...)
	holder := lock(t, c, "name", redlock.WithMinHold(time.Minute))
	plantWaiter(servers, "abc")
	unlock(t, holder)
	testbed.Eventually(t, func() bool { return servers[0].Info("cmdstat_publish") != "" }, "the waiter to be told")
}

func TestDeadWaiterLapsesBeforeCallersThatDoNotWait(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 1)
	c := connect(t, servers.URLs(), steady...)
	plantWaiter(servers, "abc")
	testbed.Eventually(t, func() bool { return asOneOf(2).try(t, c) == nil }, "a slot")
}

func TestCallerWithTooShortATTLDoesNotHoldUpTheLine(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 1)
	proxy := servers.Proxies()[0]
	c := connect(t, []string{proxy.Addr()}, steady...)
	holder := lock(t, c, "name")
	proxy.Delay(testbed.Replies, 2*redlock.MinTTL)
	background(func() error { return errOf(c.Lock(t.Context(), "name", redlock.WithTTL(redlock.MinTTL))) })
	awaitWaiters(t, c, "name", 1)
	behind := asWriter.later(t, c)
	awaitWaiters(t, c, "name", 2)
	unlock(t, holder)
	unlock(t, receive(t, behind))
}
