package peers

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

// A figure is something that a workload measures.
type figure string

const (
	cyclesPerSecond figure = "cycles/s"
	failedCycles    figure = "failed cycles"
	goroutineGrowth figure = "goroutines gained"
	memoryGrowth    figure = "MB gained"
	leasesLost      figure = "leases lost"
	bytesPerLease   figure = "bytes a lease"
	longestWait     figure = "longest wait, ms"
	grantsPerSecond figure = "grants/s"
	fairness        figure = "least/most served"
)

// A reading is the result of one run.
type reading map[figure]float64

// A workload runs one contender once.
type workload func(tb testing.TB, servers testbed.Servers, c contender) reading

// A crowd is callers that lock and unlock in a loop. No name is used twice, so
// what a fail-fast client leaves on slow nodes does not hinder it.
type crowd struct {
	cycles, failures atomic.Int64
	stopped          atomic.Bool
	callers          sync.WaitGroup
}

// warmUp is time for pools to fill and scripts to load.
const warmUp = 250 * time.Millisecond

func startCrowd(c client, callers int) *crowd {
	cr := new(crowd)
	for caller := range callers {
		cr.callers.Go(func() {
			prefix := fmt.Appendf(make([]byte, 0, 32), "bench:%d:", caller)
			for n := int64(0); !cr.stopped.Load(); n++ {
				if c.hold(string(strconv.AppendInt(prefix, n, 10)), func() {}) == nil {
					cr.cycles.Add(1)
				} else {
					cr.failures.Add(1)
				}
			}
		})
	}
	time.Sleep(warmUp)
	return cr
}

func (cr *crowd) measure() reading {
	start, cycles, failures := time.Now(), cr.cycles.Load(), cr.failures.Load()
	time.Sleep(*duration)
	return reading{
		cyclesPerSecond: float64(cr.cycles.Load()-cycles) / time.Since(start).Seconds(),
		failedCycles:    float64(cr.failures.Load() - failures),
	}
}

func (cr *crowd) stop() {
	cr.stopped.Store(true)
	cr.callers.Wait()
}

func cycle(tb testing.TB, addrs []string, c contender, callers int) reading {
	cl := c.connect(tb, addrs)
	defer cl.close()
	cr := startCrowd(cl, callers)
	defer cr.stop()
	return cr.measure()
}

func cycling(callers int) workload {
	return func(tb testing.TB, servers testbed.Servers, c contender) reading {
		return cycle(tb, servers.Addrs(), c, callers)
	}
}

// distant puts each node at its own round trip.
func distant(roundTrips ...time.Duration) workload {
	var proxies testbed.Proxies
	return func(tb testing.TB, servers testbed.Servers, c contender) reading {
		if proxies == nil {
			proxies = delayed(servers, roundTrips)
		}
		return cycle(tb, proxies.Addrs(), c, 1)
	}
}

func delayed(servers testbed.Servers, roundTrips []time.Duration) testbed.Proxies {
	proxies := servers.Proxies()
	for i, roundTrip := range roundTrips {
		proxies[i].Delay(testbed.Replies, roundTrip)
	}
	return proxies
}

// twoFrozen measures the steady state, once every client's timeout has passed.
func twoFrozen(tb testing.TB, servers testbed.Servers, c contender) reading {
	cl := c.connect(tb, servers.Addrs())
	defer cl.close()
	cr := startCrowd(cl, 64)
	defer cr.stop()
	servers[:2].Pause()
	defer servers[:2].Resume()
	time.Sleep(peerTimeout + warmUp)

	memory, goroutines := memoryInUse(), runtime.NumGoroutine()
	r := cr.measure()
	r[goroutineGrowth] = float64(runtime.NumGoroutine() - goroutines)
	r[memoryGrowth] = (memoryInUse() - memory) / 1e6
	return r
}

// memoryInUse is the bytes of live heap and of stacks.
func memoryInUse() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc + stats.StackInuse)
}

func holdingMany(tb testing.TB, servers testbed.Servers, _ contender) reading {
	locks := dial(tb, servers.Addrs())
	defer locks.Close()
	return holdFor(2*redlock.DefaultTTL, locks, exclusive, *leaseCount)
}

// holdFor keeps n leases for a time. The memory includes their names and
// contexts, and is read after they have been renewed.
func holdFor(d time.Duration, locks *redlock.Coordinator, take taker, n int) reading {
	before := memoryInUse()
	leases := takeMany(locks, take, n)
	time.Sleep(d)
	perLease := (memoryInUse() - before) / float64(n)
	return reading{leasesLost: unlockMany(leases), bytesPerLease: perLease}
}

func heldName(i int) string { return "held:" + strconv.Itoa(i) }

// takeMany takes leases on n names. One that was not granted is nil.
func takeMany(locks *redlock.Coordinator, take taker, n int) []*redlock.Lease {
	leases := make([]*redlock.Lease, n)
	inParallel(n, func(i int) {
		var err error
		if leases[i], err = take(context.Background(), locks, heldName(i)); err == nil {
			leases[i].Context().Done()
		}
	})
	return leases
}

// unlockMany returns how many of the leases were lost or never granted.
func unlockMany(leases []*redlock.Lease) float64 {
	var lost atomic.Int64
	inParallel(len(leases), func(i int) {
		if leases[i] == nil || errors.Is(leases[i].Unlock(context.Background()), redlock.ErrLost) {
			lost.Add(1)
		}
	})
	return float64(lost.Load())
}

// inParallel shares the calls do(0) to do(n-1) among 64 goroutines.
func inParallel(n int, do func(i int)) {
	const workers = 64
	var group sync.WaitGroup
	for worker := range workers {
		group.Go(func() {
			for i := worker; i < n; i += workers {
				do(i)
			}
		})
	}
	group.Wait()
}
