package peers

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"testing"
	"time"

	"github.com/go-redsync/redsync/v4"
	redsyncredis "github.com/go-redsync/redsync/v4/redis"
	redsyncgoredis "github.com/go-redsync/redsync/v4/redis/goredis/v9"
	redsyncredigo "github.com/go-redsync/redsync/v4/redis/redigo"
	redsyncrueidis "github.com/go-redsync/redsync/v4/redis/rueidis"
	redigo "github.com/gomodule/redigo/redis"
	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidiscompat"
	"github.com/redis/rueidis/rueidislock"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

// A client is one process's worth of a lock library.
type client struct {
	// hold takes a lock, calls work and unlocks. It fails if either step does.
	hold  func(name string, work func()) error
	close func()
}

// A contender is a library in one configuration.
type contender struct {
	name    string
	connect func(tb testing.TB, addrs []string) client
}

// ours has every default, the restart guard among them.
var ours = contender{"quorum", func(tb testing.TB, addrs []string) client {
	locks := dial(tb, addrs)
	return client{
		hold: func(name string, work func()) error {
			lease, err := locks.Lock(context.Background(), name)
			if err != nil {
				return err
			}
			work()
			return lease.Unlock(context.Background())
		},
		close: func() { _ = locks.Close() },
	}
}}

// dial returns a silent coordinator once all its nodes vote.
func dial(tb testing.TB, addrs []string, opts ...redlock.Option) *redlock.Coordinator {
	tb.Helper()
	locks, err := redlock.Dial(addrs, append(opts, silent)...)
	must(tb, err)
	return warm(tb, locks)
}

var silent = redlock.WithLogger(slog.New(slog.DiscardHandler))

// warm returns locks once all its nodes vote, and closes it with the test.
func warm(tb testing.TB, locks *redlock.Coordinator) *redlock.Coordinator {
	tb.Helper()
	tb.Cleanup(func() { _ = locks.Close() })
	for i, node := range locks.Nodes() {
		testbed.Eventually(tb, func() bool { return locks.Nodes()[i].State == redlock.NodeVoting }, "%s to vote", node.Node)
	}
	return locks
}

const (
	// poolSize keeps a connection open for each of 64 callers. More callers do
	// better to wait for one than to have their own.
	poolSize = 64
	// peerTimeout is the node timeout that we have by default.
	peerTimeout = 500 * time.Millisecond
)

// A driver connects redsync to one node.
type driver struct {
	name string
	open func(tb testing.TB, addr string) (pool redsyncredis.Pool, closePool func())
}

var (
	onRedigo = driver{"redigo", func(_ testing.TB, addr string) (redsyncredis.Pool, func()) {
		pool := &redigo.Pool{MaxIdle: poolSize, MaxActive: poolSize, Wait: true, Dial: func() (redigo.Conn, error) {
			return redigo.Dial("tcp", addr, redigo.DialConnectTimeout(peerTimeout), redigo.DialReadTimeout(peerTimeout))
		}}
		return redsyncredigo.NewPool(pool), func() { _ = pool.Close() }
	}}
	onGoRedis = driver{"go-redis", func(_ testing.TB, addr string) (redsyncredis.Pool, func()) {
		c := newGoRedis(addr)
		return redsyncgoredis.NewPool(c), func() { _ = c.Close() }
	}}
	onRueidis = rueidisDriver("rueidis", 0)

	// These two write many callers' commands at once, at a cost in latency. They
	// are the fastest under load.
	onPipelinedGoRedis = driver{"go-redis+autopipeline", func(tb testing.TB, addr string) (redsyncredis.Pool, func()) {
		c := newGoRedis(addr)
		pipelined, err := c.AutoPipeline()
		must(tb, err)
		return redsyncgoredis.NewPool(pipelined), func() { _ = c.Close() }
	}}
	onDelayedRueidis = rueidisDriver("rueidis+flushdelay", 500*time.Microsecond)
)

func newGoRedis(addr string) *goredis.Client {
	// RESP2 spares it a look for push messages around each command.
	return goredis.NewClient(&goredis.Options{
		Addr: addr, Protocol: 2, DisableIdentity: true, MaxRetries: -1,
		PoolSize: poolSize, PoolTimeout: peerTimeout, DialTimeout: peerTimeout, ReadTimeout: peerTimeout,
	})
}

func rueidisDriver(name string, flushDelay time.Duration) driver {
	return driver{name, func(tb testing.TB, addr string) (redsyncredis.Pool, func()) {
		// One connection makes for the longest pipelines.
		c, err := rueidis.NewClient(rueidis.ClientOption{
			InitAddress: []string{addr}, ForceSingleClient: true, DisableCache: true, DisableRetry: true,
			PipelineMultiplex: -1, MaxFlushDelay: flushDelay,
		})
		must(tb, err)
		return redsyncrueidis.NewPool(rueidiscompat.NewAdapter(c)), c.Close
	}}
}

var errNotReleased = errors.New("redsync did not release a majority")

func redsyncOn(d driver, variant string, opts ...redsync.Option) contender {
	opts = append(opts, redsync.WithExpiry(redlock.DefaultTTL))
	return contender{"redsync/" + d.name + variant, func(tb testing.TB, addrs []string) client {
		pools, closers := make([]redsyncredis.Pool, len(addrs)), make([]func(), len(addrs))
		for i, addr := range addrs {
			pools[i], closers[i] = d.open(tb, addr)
		}
		locks := redsync.New(pools...)
		return client{
			hold: func(name string, work func()) error {
				mutex := locks.NewMutex(name, opts...)
				if err := mutex.Lock(); err != nil {
					return err
				}
				work()
				if released, err := mutex.Unlock(); !released {
					return errors.Join(errNotReleased, err)
				}
				return nil
			},
			close: func() {
				for _, closePool := range closers {
					closePool()
				}
			},
		}
	}}
}

func failFastOn(d driver) contender { return redsyncOn(d, "+failfast", redsync.WithFailFast(true)) }

// redsyncRetrying is redsync with its own retry delay, which favours whoever
// has just unlocked, and with one that keeps waits short.
func redsyncRetrying(d driver) []contender {
	return []contender{redsyncOn(d, ""), redsyncOn(d, "+1ms-retry", redsync.WithRetryDelay(time.Millisecond), redsync.WithTries(math.MaxInt))}
}

// redsyncOnEach is redsync on each driver, with and without fail-fast.
func redsyncOnEach(drivers ...driver) (all []contender) {
	for _, d := range drivers {
		all = append(all, redsyncOn(d, ""), failFastOn(d))
	}
	return all
}

// rueidislockOn uses the first node alone, and one key a lock. It takes its
// fastest settings, with or without the tracking that wakes its waiters.
func rueidislockOn(variant string, tracking bool, flushDelay time.Duration) contender {
	return contender{"rueidislock" + variant, func(tb testing.TB, addrs []string) client {
		locker, err := rueidislock.NewLocker(rueidislock.LockerOption{
			ClientOption: rueidis.ClientOption{InitAddress: addrs[:1], ForceSingleClient: true, DisableCache: !tracking, MaxFlushDelay: flushDelay},
			KeyMajority:  1, KeyValidity: redlock.DefaultTTL, NoLoopTracking: true, TryNextAfter: peerTimeout,
		})
		must(tb, err)
		return client{
			hold: func(name string, work func()) error {
				_, unlock, err := locker.WithContext(context.Background(), name)
				if err != nil {
					return err
				}
				work()
				unlock()
				return nil
			},
			close: locker.Close,
		}
	}}
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
