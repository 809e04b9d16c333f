package integration_test

import (
	"context"
	"errors"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

// neighbours is enough leases that some of their commands share a batch.
const neighbours = 200

func lockNeighbours(t *testing.T, s stage) []*redlock.Lease {
	t.Helper()
	leases := make([]*redlock.Lease, neighbours)
	for i := range leases {
		leases[i] = lock(t, s.Coordinator, "n:"+strconv.Itoa(i))
	}
	return leases
}

// inOneBatch makes calls queue up while the node's connection is being made
// again, so that they are all written together.
func inOneBatch(t *testing.T, s stage, call func(i int) error) []error {
	t.Helper()
	s.proxies[0].Delay(testbed.Replies, 300*time.Millisecond)
	s.proxies[0].Reset()
	awaitNodes(t, s.Coordinator, redlock.NodeVoting, 0)
	return together(neighbours, call)
}

var mergeable = map[string]func(*redlock.Lease, context.Context) error{
	"renewing": (*redlock.Lease).Extend, "releasing": (*redlock.Lease).Unlock,
}

func TestNeighbouringRenewalsAndReleasesShareAScriptCall(t *testing.T) {
	t.Parallel()
	for verb, call := range mergeable {
		t.Run(verb, func(t *testing.T) {
			t.Parallel()
			s := newStage(t, 1, patient)
			leases := lockNeighbours(t, s)
			commands := wiretap(s.proxies[0])
			must(t, inOneBatch(t, s, func(i int) error { return call(leases[i], t.Context()) })...)
			if n := len(commands.all()); n > neighbours/2 {
				t.Errorf("%d leases took %d commands", neighbours, n)
			}
		})
	}
}

func TestOneBadKeyDoesNotFailItsNeighbours(t *testing.T) {
	t.Parallel()
	const bad = neighbours / 2
	key := "n:" + strconv.Itoa(bad)
	for name, tc := range map[string]struct {
		spoil func(*testbed.Server)
		want  error
	}{
		"missing":    {func(s *testbed.Server) { s.Do("DEL", key) }, redlock.ErrLost},
		"taken":      {func(s *testbed.Server) { s.Do("SET", key, foreignToken) }, redlock.ErrLost},
		"wrong type": {func(s *testbed.Server) { s.Do("DEL", key); s.Do("LPUSH", key, "data") }, redlock.ErrLost},
		"forbidden": {func(s *testbed.Server) {
			s.Do("ACL", "SETUSER", "default", "resetkeys", "~redlock:*", "~n:?", "~n:??", "~n:1[1-9]?", "~n:10[1-9]")
		}, redlock.ErrNoQuorum},
	} {
		for verb, call := range mergeable {
			t.Run(name+"/"+verb, func(t *testing.T) {
				t.Parallel()
				s := newStage(t, 1, patient)
				leases := lockNeighbours(t, s)
				tc.spoil(s.servers[0])
				errs := inOneBatch(t, s, func(i int) error { return call(leases[i], t.Context()) })
				wantErr(t, errs[bad], tc.want)
				must(t, slices.Delete(errs, bad, bad+1)...)
			})
		}
	}
}

func TestBatchingKeepsTheOrderOfCommandsForOneName(t *testing.T) {
	t.Parallel()
	s := newStage(t, 3, patient, redlock.WithConnectTimeout(2*patience))
	// The others set the pace, so this node gets many cycles of one name in a batch.
	s.proxies[0].Hold(testbed.Replies)
	s.proxies[0].Reset()
	awaitNodes(t, s.Coordinator, redlock.NodeVoting, 2)
	for range 20 {
		must(t, s.Do(t.Context(), "a", nothing), s.Do(t.Context(), "b", nothing))
	}
	s.proxies.Heal()
	s.flush(t)
	awaitSET(t, s.servers)
	if keys := s.servers[0].Keys(); len(keys) > 0 {
		t.Errorf("the slow node has %q left", keys)
	}
}

// The burst is more than a node may owe, and the node is slow to answer any of it.
func TestABurstOnHealthyNodesWaitsItsTurn(t *testing.T) {
	const callers = 40_000
	// Collecting so many goroutines can stall the process, which the next test must not inherit.
	t.Cleanup(debug.FreeOSMemory)
	proxies := testbed.Start(t, 1).Proxies()
	c := connect(t, proxies.Addrs(), redlock.WithTTL(longTTL), patient)
	proxies[0].Hold(testbed.Replies)
	idle := runtime.NumGoroutine()
	errs := make(chan error, callers)
	for i := range callers {
		go func() { errs <- errOf(c.TryLock(context.Background(), strconv.Itoa(i))) }()
	}
	testbed.Eventually(t, func() bool { return runtime.NumGoroutine()+len(errs) >= idle+callers-10 }, "the burst")
	time.Sleep(200 * time.Millisecond)
	proxies.Heal()
	for range callers {
		must(t, receive(t, errs))
	}
}

func TestAThousandCallersOnAnExhaustedPoolKeepDeadlinesAndRenewals(t *testing.T) {
	proxies := testbed.Start(t, 3).Proxies()
	var pools []*redis.Pool
	for _, p := range proxies {
		pool := newPool(t, p.Addr, 1)
		defer pool.Get().Close() // the application has its only connection
		pools = append(pools, pool)
	}
	c := borrow(t, pools, unguarded)
	// Under the race detector, this many callers can stall the process for two seconds.
	const ttl = 3 * shortTTL
	lease := lock(t, c, "hot", redlock.WithTTL(ttl))
	ctx := within(t, ttl+time.Second)
	must(t, receive(t, background(func() []error {
		return together(1000, func(i int) error {
			if i%2 == 0 {
				return c.Do(t.Context(), strconv.Itoa(i), nothing)
			}
			if _, err := c.Lock(ctx, "hot"); !errors.Is(err, context.DeadlineExceeded) {
				return errors.Join(errors.New("a wait did not end at its deadline"), err)
			}
			return nil
		})
	}))...)
	unlock(t, lease)
	for _, p := range proxies {
		// A moment of silence makes the coordinator try a new connection.
		if n := p.Accepted(); n > 8 {
			t.Errorf("a node was dialled %d times", n)
		}
	}
}

// It runs alone, since it reads the whole process's goroutines and memory.
func TestTwoFrozenNodesLeaveGoroutinesAndMemoryFlat(t *testing.T) {
	servers := testbed.Start(t, 5)
	c := connect(t, servers.Addrs())
	afterCycles := func(each int) (goroutines int, heap int64) {
		must(t, together(64, func(caller int) (err error) {
			for i := 0; i < each && err == nil; i++ {
				err = c.Do(t.Context(), strconv.Itoa(caller), nothing)
			}
			return err
		})...)
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return runtime.NumGoroutine(), int64(stats.HeapAlloc)
	}
	servers[:2].Pause()
	afterCycles(10)
	awaitNodes(t, c, redlock.NodeDown, 2)
	goroutines, heap := afterCycles(10)
	// 12,800 cycles: keeping 80 bytes of each would show.
	if g, h := afterCycles(200); g > goroutines+20 || h > heap+1<<20 {
		t.Errorf("goroutines went from %d to %d, and the heap from %d to %d bytes", goroutines, g, heap, h)
	}
	servers[:2].Resume()
	awaitNodes(t, c, redlock.NodeVoting, 5)
}

func TestADeadNodeIsRedialledWithBackoffHoweverManyCall(t *testing.T) {
	t.Parallel()
	s := newStage(t, 3)
	s.proxies[0].Refuse()
	start, calls := time.Now(), 0
	for ; time.Since(start) < time.Second; calls++ {
		must(t, s.Do(t.Context(), "job", nothing))
		time.Sleep(time.Millisecond)
	}
	if dials, limit := s.proxies[0].Accepted(), 10+int(time.Since(start)/(100*time.Millisecond)); dials > limit {
		t.Errorf("%d calls made %d dials, want at most %d", calls, dials, limit)
	}
}
