// Package integration_test checks the promises of package redlock from outside,
// on real servers.
package integration_test

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

// patience bounds a wait for something that must happen. Only a failing test uses it up.
const patience = 30 * time.Second

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them can run than there are cores.
	// The command line is parsed later, and overrides this.
	_ = flag.Set("test.parallel", "16")
	goleak.VerifyTestMain(m)
}

var (
	unguarded = redlock.WithRestartGuard(0)
	quiet     = redlock.WithLogger(slog.New(slog.DiscardHandler))
)

// open is Dial for a coordinator that logs nothing and closes with the test.
func open(t *testing.T, addrs []string, opts ...redlock.Option) *redlock.Coordinator {
	t.Helper()
	c, err := redlock.Dial(addrs, append([]redlock.Option{quiet}, opts...)...)
	must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// connect is open without the restart guard, and returns once every node votes.
func connect(t *testing.T, addrs []string, opts ...redlock.Option) *redlock.Coordinator {
	t.Helper()
	c := open(t, addrs, append([]redlock.Option{unguarded}, opts...)...)
	awaitNodes(t, c, redlock.NodeVoting, len(addrs))
	return c
}

// awaitNodes waits until exactly n nodes are in a state.
func awaitNodes(t *testing.T, c *redlock.Coordinator, state redlock.NodeState, n int) {
	t.Helper()
	testbed.Eventually(t, func() bool {
		return count(c.Nodes(), func(node redlock.NodeStatus) bool { return node.State == state }) == n
	}, "%d nodes to be %s", n, state)
}

func lock(t *testing.T, c *redlock.Coordinator, name string, opts ...redlock.LockOption) *redlock.Lease {
	t.Helper()
	lease, err := c.Lock(within(t, patience), name, opts...)
	must(t, err)
	return lease
}

// lockEverywhere is lock, and then waits for the nodes that were not needed for the grant.
func lockEverywhere(t *testing.T, c *redlock.Coordinator, servers testbed.Servers, name string, opts ...redlock.LockOption) *redlock.Lease {
	t.Helper()
	lease := lock(t, c, name, opts...)
	awaitKey(t, servers, name)
	return lease
}

func unlock(t *testing.T, lease *redlock.Lease) {
	t.Helper()
	must(t, lease.Unlock(within(t, patience)))
}

// errOf keeps the error of a call that should fail.
func errOf[T any](_ T, err error) error { return err }

func nothing(context.Context) error { return nil }

// occupy sets a key as another Redlock client would, for longer than any test.
func occupy(servers testbed.Servers, key string) { servers.Do("SET", key, foreignToken, "EX", 3600) }

const foreignToken = "somebody else's"

// having counts the servers on which a key exists.
func having(servers testbed.Servers, key string) int {
	return count(servers, func(s *testbed.Server) bool { return s.Int("EXISTS", key) == 1 })
}

func awaitKey(t *testing.T, servers testbed.Servers, key string) {
	t.Helper()
	testbed.Eventually(t, func() bool { return having(servers, key) == len(servers) }, "%q to be on every node", key)
}

// awaitNoKey proves a release only for a TTL beyond patience, such as longTTL.
func awaitNoKey(t *testing.T, servers testbed.Servers, key string) {
	t.Helper()
	testbed.Eventually(t, func() bool { return having(servers, key) == 0 }, "%q to be gone from every node", key)
}

// longTTL keeps expiry and renewal out of a test.
const longTTL = time.Hour

func count[T any](items []T, match func(T) bool) (n int) {
	for _, item := range items {
		if match(item) {
			n++
		}
	}
	return n
}

// within returns a context that ends after d, or with the test.
func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

// background runs fn in a goroutine. Get its result with receive.
func background[T any](fn func() T) <-chan T {
	result := make(chan T, 1)
	go func() { result <- fn() }()
	return result
}

func receive[T any](t *testing.T, ch <-chan T) T {
	t.Helper()
	select {
	case value := <-ch:
		return value
	case <-time.After(patience):
		t.Fatalf("nothing happened for %v", patience)
		panic("unreachable")
	}
}

// together runs fn(0) to fn(n-1) at the same instant, and returns their errors.
func together(n int, fn func(i int) error) []error {
	errs, start := make([]error, n), make(chan struct{})
	var group sync.WaitGroup
	for i := range n {
		group.Go(func() {
			<-start
			errs[i] = fn(i)
		})
	}
	close(start)
	group.Wait()
	return errs
}

// A section is work that must never run twice at once.
type section struct{ inside atomic.Int32 }

func (s *section) work(d time.Duration) func(context.Context) error {
	return func(context.Context) error {
		defer s.inside.Add(-1)
		if s.inside.Add(1) > 1 {
			return errors.New("two holders at once")
		}
		time.Sleep(d)
		return nil
	}
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if i := slices.IndexFunc(errs, func(err error) bool { return err != nil }); i >= 0 {
		t.Fatal(errs[i])
	}
}

// wantErr demands that err matches every target.
func wantErr(t *testing.T, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Fatalf("got %v, want it to match %q", err, target)
		}
	}
}

// wantNotErr demands that err matches no target.
func wantNotErr(t *testing.T, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if errors.Is(err, target) {
			t.Fatalf("got %v, which must not match %q", err, target)
		}
	}
}

// wantText demands an error that mentions every phrase.
func wantText(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Fatalf("got %v, want it to mention %q", err, phrase)
		}
	}
}
