package integration_test

import (
	"context"
	"testing"
	"time"

	"github.com/gomodule/redigo/redis"
	"go.uber.org/goleak"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

func TestCloseEndsWaitsAndLeasesWithErrClosed(t *testing.T) {
	t.Parallel()
	for name, waiting := range waysToWait {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStage(t, 3, waiting...)
			lease := s.lock(t)
			done := lease.Context().Done()
			wait := background(func() error { return errOf(s.Lock(t.Context(), "job")) })
			s.seen.await(t, redlock.EventAttempt, 2)
			must(t, s.Close(), s.Close())

			receive(t, done)
			for _, err := range []error{
				receive(t, wait), context.Cause(lease.Context()), lease.Extend(t.Context()), lease.Unlock(t.Context()),
				s.Ready(t.Context()), s.Do(t.Context(), "other", nothing),
			} {
				wantErr(t, err, redlock.ErrClosed)
			}
		})
	}
}

func TestCloseNeverReleasesUnderWorkThatIsRunning(t *testing.T) {
	t.Parallel()
	s := newStage(t, 3)
	wantErr(t, s.Do(t.Context(), "job", func(ctx context.Context) error {
		awaitKey(t, s.servers, "job")
		must(t, s.Close())
		wantErr(t, context.Cause(ctx), redlock.ErrClosed)
		if n := having(s.servers, "job"); n != 3 {
			t.Errorf("%d of 3 keys are left", n)
		}
		return nil
	}), redlock.ErrClosed)
}

// The slow node has to be dialled again before it can be sent its release.
func TestCloseFlushesTheReleasesThatWereAskedFor(t *testing.T) {
	t.Parallel()
	s := newStage(t, 3, patient)
	lease := s.lock(t)
	s.proxies[0].Delay(testbed.BothWays, 200*time.Millisecond)
	s.proxies[0].Reset()
	awaitNodes(t, s.Coordinator, redlock.NodeVoting, 2)
	unlock(t, lease)
	must(t, s.Close())
	if having(s.servers, "job") > 0 {
		t.Error("Close returned before the slow node had its release")
	}
}

func TestCloseIsBoundedWhenNoNodeAnswers(t *testing.T) {
	t.Parallel()
	s := newStage(t, 3)
	lease := s.lock(t)
	s.servers.Pause()
	unlocked := background(func() error { return lease.Unlock(t.Context()) })
	receive(t, lease.Context().Done())
	must(t, receive(t, background(s.Close)))
	if receive(t, unlocked) == nil {
		t.Error("Unlock succeeded although no node answered")
	}
}

// It runs alone, so that every new goroutine is the coordinator's.
func TestNoGoroutineOutlivesClose(t *testing.T) {
	servers := testbed.Start(t, 5)
	occupy(servers, "taken")
	servers[0].Kill()
	servers[1].Pause()
	before := goleak.IgnoreCurrent()

	c := open(t, servers.Addrs(), unguarded)
	lock(t, c, "held").Context()
	wait := background(func() error { return errOf(c.Lock(t.Context(), "taken")) })
	testbed.Eventually(t, func() bool { return servers[2].Info("pubsub_channels") == "1" }, "the waiter to subscribe")
	servers[2].Pause()
	must(t, c.Close())
	wantErr(t, receive(t, wait), redlock.ErrClosed)
	goleak.VerifyNone(t, before)
}

// newPool makes a pool as an application would, with a dial that takes no context.
func newPool(t *testing.T, addr func() string, maxActive int) *redis.Pool {
	pool := &redis.Pool{MaxActive: maxActive, Wait: true, Dial: func() (redis.Conn, error) { return redis.Dial("tcp", addr()) }}
	t.Cleanup(func() { _ = pool.Close() })
	return pool
}

func borrow(t *testing.T, pools []*redis.Pool, opts ...redlock.Option) *redlock.Coordinator {
	t.Helper()
	c, err := redlock.New(pools, append([]redlock.Option{quiet}, opts...)...)
	must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func TestCloseLeavesBorrowedPoolsOpenAndNoConnectionBehind(t *testing.T) {
	t.Parallel()
	server := testbed.StartServer(t)
	pool := newPool(t, server.Addr, 1)
	c := borrow(t, []*redis.Pool{pool}, unguarded)
	must(t, c.Do(t.Context(), "job", nothing), c.Close())
	testbed.Eventually(t, func() bool { return server.Info("connected_clients") == "1" }, "all but the asking connection to close")

	conn := pool.Get()
	defer conn.Close()
	must(t, errOf(conn.Do("PING")))
}
