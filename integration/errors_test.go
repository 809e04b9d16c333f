package integration_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-multierror"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

func TestErrHeldNeedsABlockingMinorityOrAnAnsweringMajority(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		nodes, held, dead int
		want, not         error
	}{
		"three held, two dead":           {5, 3, 2, redlock.ErrHeld, redlock.ErrNoQuorum},
		"one held, two free, two dead":   {5, 1, 2, redlock.ErrHeld, redlock.ErrNoQuorum},
		"two held, two dead":             {4, 2, 2, redlock.ErrHeld, redlock.ErrNoQuorum},
		"two held, three dead":           {5, 2, 3, redlock.ErrNoQuorum, redlock.ErrHeld},
		"one held, one free, three dead": {5, 1, 3, redlock.ErrNoQuorum, redlock.ErrHeld},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			servers := testbed.Start(t, tc.nodes)
			c := connect(t, servers.Addrs())
			occupy(servers[:tc.held], "job")
			servers[tc.nodes-tc.dead:].Kill()
			_, err := c.TryLock(t.Context(), "job")
			wantErr(t, err, tc.want)
			wantNotErr(t, err, tc.not)
		})
	}
}

func TestErrNoQuorumGivesEachNodesCauseOnOneLine(t *testing.T) {
	t.Parallel()
	const password = "hunter2-wrong"
	locked, others := testbed.StartServer(t, testbed.Password("right")), testbed.Start(t, 4)
	var logged logs
	c := open(t, append(others.Addrs(), "redis://:"+password+"@"+locked.Addr()), unguarded, logged.option())
	awaitNodes(t, c, redlock.NodeVoting, 4)
	others[0].Kill()
	others[1].Pause()
	others[2].Do("CONFIG", "SET", "maxmemory", 1)
	occupy(others[3:], "job")
	awaitNodes(t, c, redlock.NodeDown, 2)

	_, err := c.TryLock(t.Context(), "job")
	wantErr(t, err, redlock.ErrNoQuorum)
	wantText(t, err, others[0].Addr()+": ", others[1].Addr()+": no answer", others[2].Addr()+": OOM", others[3].Addr()+": held",
		locked.Addr()+": ", "WRONGPASS")
	if causes, ok := errors.AsType[*multierror.Error](err); !ok || causes.Len() != 5 || strings.Contains(err.Error(), "\n") {
		t.Errorf("got %q, want five causes on one line", err)
	}
	if strings.Contains(err.Error(), password) || len(logged.mentioning(password)) > 0 {
		t.Errorf("the password is in %q or in %q", err, logged.all())
	}
}

var waysToWait = map[string][]redlock.Option{"queue": nil, "retry": {redlock.WithoutQueue()}}

func TestAWaitOutlastsAnOutage(t *testing.T) {
	t.Parallel()
	for name, waiting := range waysToWait {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var seen events
			servers := testbed.Start(t, 3)
			c := connect(t, servers.Addrs(), append(waiting, seen.option())...)
			servers[:2].Kill()
			done := background(func() error { return c.Do(t.Context(), "job", nothing) })
			wantErr(t, seen.await(t, redlock.EventAttempt, 1).Err, redlock.ErrNoQuorum)
			servers[0].Restart()
			must(t, receive(t, done))
		})
	}
}

// atOnce runs a call that has no deadline, and demands that it ends by itself.
func atOnce(t *testing.T, call func(context.Context) error) error {
	t.Helper()
	return receive(t, background(func() error { return call(t.Context()) }))
}

func lockAtOnce(t *testing.T, c *redlock.Coordinator, name string, opts ...redlock.LockOption) error {
	t.Helper()
	return atOnce(t, func(ctx context.Context) error { return errOf(c.Lock(ctx, name, opts...)) })
}

func TestWrongCredentialsOnTooManyNodesEndAWaitAtOnce(t *testing.T) {
	t.Parallel()
	servers := append(testbed.Start(t, 2, testbed.Password("right")), testbed.StartServer(t))
	for login, cause := range map[string]string{"": "NOAUTH", ":wrong@": "WRONGPASS", "nobody:right@": "WRONGPASS"} {
		c := open(t, []string{"redis://" + login + servers[0].Addr(), "redis://" + login + servers[1].Addr(), servers[2].Addr()})
		for _, err := range []error{lockAtOnce(t, c, "job"), atOnce(t, c.Ready)} {
			wantErr(t, err, redlock.ErrNoQuorum)
			wantText(t, err, cause)
		}
	}
}

func TestWrongCredentialsOnAMinorityCostOnlyItsVotes(t *testing.T) {
	t.Parallel()
	servers := append(testbed.Start(t, 2), testbed.StartServer(t, testbed.Password("right")))
	unlock(t, lock(t, open(t, servers.Addrs(), unguarded), "job"))
}

func TestSomebodysDataKeyEndsAWaitAtOnceAndIsUntouched(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	servers.Do("SET", "string", "data")
	servers.Do("HSET", "hash", "field", "data")
	for _, waiting := range waysToWait {
		c := connect(t, servers.Addrs(), waiting...)
		for _, name := range []string{"string", "hash"} {
			wantErr(t, lockAtOnce(t, c, name), redlock.ErrNotLock)
			wantErr(t, errOf(c.TryLock(t.Context(), name)), redlock.ErrNotLock)
		}
	}
	for _, s := range servers {
		if s.Get("string") != "data" || s.Int("HLEN", "hash") != 1 || s.Int("PTTL", "string") != -1 || s.Int("PTTL", "hash") != -1 {
			t.Errorf("the data on %s was changed", s.Addr())
		}
	}
}

func TestAServerThatAcceptsAndSaysNothingCostsACallItsDeadline(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 1)
	servers.Pause()
	// No timeout of the coordinator's can end these calls, nor can Close wait for one.
	c := open(t, servers.Addrs(), redlock.WithTTL(longTTL), redlock.WithNodeTimeout(2*patience), redlock.WithConnectTimeout(2*patience))
	wantErr(t, atOnce(t, func(context.Context) error { return errOf(c.Lock(within(t, 100*time.Millisecond), "job")) }),
		context.DeadlineExceeded, redlock.ErrNoQuorum)
	wantErr(t, atOnce(t, func(context.Context) error { return c.Ready(within(t, 100*time.Millisecond)) }), context.DeadlineExceeded)
	must(t, receive(t, background(c.Close)))
}

func TestATimeoutNamesTheOptionThatRaisesIt(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 1)
	connected := connect(t, servers.Addrs(), redlock.WithNodeTimeout(300*time.Millisecond))
	servers.Pause()
	_, err := connected.TryLock(t.Context(), "job")
	wantText(t, err, "300ms", "WithNodeTimeout")
	wantNotErr(t, err, context.DeadlineExceeded)

	_, err = open(t, servers.Addrs(), redlock.WithConnectTimeout(200*time.Millisecond)).TryLock(t.Context(), "job")
	wantText(t, err, "200ms", "WithConnectTimeout")
	wantNotErr(t, err, context.DeadlineExceeded)
}
