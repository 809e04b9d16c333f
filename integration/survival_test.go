package integration_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
	"github.com/quorum/quorum/redlock/redlocktest"
)

// The TTL is so long that no renewal comes to the lease's help.
func TestANarrowlyWonLeaseSurvivesTheLossOfAnyMinority(t *testing.T) {
	t.Parallel()
	for name, fate := range map[string]testbed.Action{
		"refused for a rival that then gave up": testbed.Answer("$-1\r\n"),
		"missed":                                testbed.Sever,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			servers := testbed.Start(t, 5)
			proxies := servers.Proxies()
			c := connect(t, proxies.Addrs(), steady...)
			for _, p := range proxies[3:] {
				var spent atomic.Bool
				p.Intercept(func(command []string) testbed.Action {
					if isCommand(command, "SET") && command[1] == "job" && !spent.Swap(true) {
						return fate
					}
					return testbed.Forward
				})
			}
			lease := lockEverywhere(t, c, servers, "job")
			servers[:2].Kill()
			must(t, lease.Extend(t.Context()), lease.Unlock(t.Context()))
		})
	}
}

func TestALeaseIsOnEveryNodeHalfASecondAfterANarrowGrant(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		locks := redlocktest.New(t)
		// A rival has two of the nodes for as long as its failed attempt takes.
		for _, pool := range locks.Pools()[3:] {
			conn := pool.Get()
			must(t, errOf(conn.Do("SET", "job", foreignToken, "PX", 20)), conn.Close(), pool.Close())
		}
		lease := lock(t, locks.Coordinator, "job")
		time.Sleep(500 * time.Millisecond)
		locks.Node(0).Stop()
		locks.Node(1).Stop()
		wantSurvival(t, lease)
	})
}

func forget(proxies testbed.Proxies) {
	for _, p := range proxies {
		p.Forget()
	}
}

// wantSurvival demands that the lease outlives the validity that it has now.
func wantSurvival(t *testing.T, lease *redlock.Lease) {
	t.Helper()
	time.Sleep(time.Until(lease.Until()) + 500*time.Millisecond)
	must(t, context.Cause(lease.Context()))
}

// It runs alone: a TTL of 2 s leaves a second for the new connections, and the
// tests beside it can keep the process from the processor for that long.
func TestALeaseSurvivesTheSilentLossOfAllItsConnections(t *testing.T) {
	for name, options := range map[string][]redlock.Option{
		"a TTL of 2 s":                     {redlock.WithTTL(2 * time.Second)},
		"a TTL of 3 s with a grace period": {redlock.WithTTL(3 * time.Second), redlock.WithGracePeriod(600 * time.Millisecond)},
		"a node timeout of 2 s":            {redlock.WithNodeTimeout(2 * time.Second)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			servers := testbed.Start(t, 3)
			proxies := servers.Proxies()
			lease := lockEverywhere(t, connect(t, proxies.Addrs(), options...), servers, "job")
			forget(proxies)
			wantSurvival(t, lease)
			unlock(t, lease)
		})
	}
}

func TestTheFirstCallSucceedsOnConnectionsThatWereSilentlyLost(t *testing.T) {
	eachKind(t, func(t *testing.T, servers testbed.Servers, take taker) {
		proxies := servers.Proxies()
		c := connect(t, proxies.Addrs())
		forget(proxies)
		must(t, take.try(t, c))
	})
}

const sleeperNodes = "QUORUM_TEST_SLEEPER_NODES"

func TestTheFirstCallAfterAThawSucceedsBehindANATThatHasForgotten(t *testing.T) {
	if nodes := os.Getenv(sleeperNodes); nodes != "" {
		c := connect(t, strings.Fields(nodes))
		fmt.Println("connected")
		_, _ = io.ReadAll(os.Stdin)
		fmt.Println(errOf(c.TryLock(t.Context(), "job")))
		return
	}
	t.Parallel()
	proxies := testbed.Start(t, 3).Proxies()
	command := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	command.Env = append(os.Environ(), sleeperNodes+"="+strings.Join(proxies.Addrs(), " "))
	wake, err := command.StdinPipe()
	must(t, err)
	// Unlike a StdoutPipe, this one can still be read once the child has exited.
	output, childOutput, err := os.Pipe()
	must(t, err)
	defer output.Close()
	command.Stdout = childOutput
	sleeper := testbed.Spawn(t, command)
	must(t, childOutput.Close())
	lines := bufio.NewScanner(output)
	wantLine := func(want string) {
		if lines.Scan(); lines.Text() != want {
			t.Fatalf("the process said %q, want %q", lines.Text(), want)
		}
	}

	wantLine("connected")
	sleeper.Pause()
	forget(proxies)
	time.Sleep(8 * time.Second)
	must(t, wake.Close())
	sleeper.Resume()
	wantLine("<nil>")
}

// Sixty busy goroutines on one processor make every reply about this late: the
// writer and the reader each wait for all of them.
func TestALeaseSurvivesWhileEveryReplyIsLaterThanTheNodeTimeout(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	proxies := servers.Proxies()
	c := connect(t, proxies.Addrs())
	lease := lockEverywhere(t, c, servers, "job")
	for _, p := range proxies {
		p.Delay(testbed.Replies, 1200*time.Millisecond)
	}
	wantSurvival(t, lease)
}

func TestNoCallAndNoCloseWaitsLongForASlowNode(t *testing.T) {
	const nodeTimeout, aFewTimeouts = 500 * time.Millisecond, 6 * time.Second
	t.Parallel()
	servers := testbed.Start(t, 3)
	proxies := servers.Proxies()
	c := connect(t, proxies.Addrs(), redlock.WithNodeTimeout(nodeTimeout))
	occupy(servers[:1], "split")
	proxies[2].Throttle(testbed.Requests, 20_000)
	// The slow node replies steadily, but falls behind by more than half a minute.
	for i := range 400 {
		must(t, c.Do(t.Context(), strings.Repeat("x", 1000)+strconv.Itoa(i), nothing))
	}

	start := time.Now()
	_, _ = c.TryLock(within(t, 2*aFewTimeouts), "split")
	if took := time.Since(start); took > aFewTimeouts {
		t.Errorf("TryLock took %v", took)
	}
	testbed.Eventually(t, func() bool {
		_ = c.Do(t.Context(), strings.Repeat("x", 1000), nothing)
		return c.Nodes()[2].State != redlock.NodeVoting
	}, "the slow node to be shown as not voting")
	start = time.Now()
	must(t, c.Close())
	if took := time.Since(start); took > aFewTimeouts {
		t.Errorf("Close took %v", took)
	}
}

// A writerFunc is a log's writer that calls the function and writes nothing.
type writerFunc func()

func (f writerFunc) Write(line []byte) (int, error) {
	f()
	return len(line), nil
}

func TestALeaseSurvivesARollingRestartWhateverTheUsersCodeDoes(t *testing.T) {
	t.Parallel()
	hooks := map[string]func(misbehave func()) redlock.Option{
		"logger": func(misbehave func()) redlock.Option {
			return redlock.WithLogger(slog.New(slog.NewTextHandler(writerFunc(misbehave), nil)))
		},
		"observer": func(misbehave func()) redlock.Option {
			return redlock.WithObserver(func(context.Context, redlock.Event) { misbehave() })
		},
	}
	for name, hook := range hooks {
		for _, fault := range []string{"blocks", "panics"} {
			t.Run("the "+name+" "+fault, func(t *testing.T) {
				t.Parallel()
				servers := testbed.Start(t, 3)
				var armed atomic.Bool
				c := connect(t, servers.Addrs(), redlock.WithTTL(2*shortTTL), hook(misbehaviour(t, fault, armed.Load)))
				lease := lockEverywhere(t, c, servers, "job")
				armed.Store(true)
				for _, s := range servers {
					s.Kill()
					time.Sleep(300 * time.Millisecond) // for a dial to fail, which is logged
					s.Restart()
					awaitKey(t, servers, "job")
				}
				must(t, context.Cause(lease.Context()))
			})
		}
	}
}

// misbehaviour returns a function that panics, or blocks until the test ends,
// whenever due reports true.
func misbehaviour(t *testing.T, fault string, due func() bool) func() {
	return func() {
		switch {
		case !due():
		case fault == "panics":
			panic("the user's code panics")
		default:
			<-t.Context().Done()
		}
	}
}

func TestALeaseSurvivesCredentialsThatFailToArriveOnce(t *testing.T) {
	t.Parallel()
	for _, fault := range []string{"blocks", "panics"} {
		t.Run("the function "+fault, func(t *testing.T) {
			t.Parallel()
			servers := testbed.Start(t, 1, testbed.Password("secret"))
			proxies := servers.Proxies()
			var armed atomic.Bool
			misbehave := misbehaviour(t, fault, func() bool { return armed.Swap(false) })
			c := connect(t, proxies.Addrs(), redlock.WithCredentials(func(context.Context, string) (string, string, error) {
				misbehave()
				return "", "secret", nil
			}))
			lease := lock(t, c, "job")
			armed.Store(true)
			proxies[0].Reset()
			wantSurvival(t, lease)
			if armed.Load() {
				t.Error("the function was not called again")
			}
		})
	}
}

func TestAnObserverThatPanicsLeavesNoOrphan(t *testing.T) {
	t.Parallel()
	for _, typ := range []redlock.EventType{redlock.EventAttempt, redlock.EventWait, redlock.EventUnlock, redlock.EventHold} {
		t.Run(string(typ), func(t *testing.T) {
			t.Parallel()
			servers := testbed.Start(t, 3)
			var panicked atomic.Bool
			c := connect(t, servers.Addrs(), redlock.WithTTL(shortTTL), redlock.WithObserver(func(_ context.Context, event redlock.Event) {
				if event.Type == typ && !panicked.Swap(true) {
					panic("the observer panics")
				}
			}))
			func() {
				defer func() { _ = recover() }()
				_ = c.Do(t.Context(), "job", nothing)
			}()
			testbed.Eventually(t, panicked.Load, "the observer to panic")
			unlock(t, lock(t, connect(t, servers.Addrs()), "job"))
			unlock(t, lock(t, c, "job"))
		})
	}
}
