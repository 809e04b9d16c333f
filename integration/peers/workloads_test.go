package peers

import (
	"context"
	"fmt"
	"runtime"
	"slices"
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
			proxies = servers.Proxies()
			for i, roundTrip := range roundTrips {
				proxies[i].Delay(testbed.Replies, roundTrip)
			}
		}
		return cycle(tb, proxies.Addrs(), c, 1)
	}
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

// holdingMany keeps leases for two TTLs. The memory includes their names and
// contexts, and is read after they have been renewed.
func holdingMany(tb testing.TB, servers testbed.Servers, _ contender) reading {
	locks := dial(tb, servers.Addrs())
	defer locks.Close()
	leases := make([]*redlock.Lease, *leaseCount)
	before := memoryInUse()
	inParallel(len(leases), func(i int) {
		var err error
		if leases[i], err = locks.Lock(context.Background(), "held:"+strconv.Itoa(i)); err == nil {
			leases[i].Context().Done()
		}
	})
	time.Sleep(2 * redlock.DefaultTTL)
	perLease := (memoryInUse() - before) / float64(len(leases))

	var lost atomic.Int64
	inParallel(len(leases), func(i int) {
		if leases[i] == nil || leases[i].Unlock(context.Background()) != nil {
			lost.Add(1)
		}
	})
	return reading{leasesLost: float64(lost.Load()), bytesPerLease: perLease}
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

// contending has 8 clients of 4 callers compete for one name. A wait lasts
// until its grant, however often the library gives up meanwhile. Those that
// span the end count as waits but not as grants.
func contending(tb testing.TB, servers testbed.Servers, c contender) reading {
	const processes, callersEach, holdFor = 8, 4, 2 * time.Millisecond
	clients := make([]client, processes)
	for i := range clients {
		clients[i] = c.connect(tb, servers.Addrs())
		defer clients[i].close()
	}
	length := 6 * *duration
	end := time.Now().Add(length)
	grants, waits := make([]int, processes*callersEach), make([]time.Duration, processes*callersEach)
	var total, holders atomic.Int64
	var callers sync.WaitGroup
	for i := range grants {
		callers.Go(func() {
			for since := time.Now(); time.Now().Before(end); {
				granted := false
				_ = clients[i%processes].hold("hot", func() {
					granted, waits[i] = true, max(waits[i], time.Since(since))
					if holders.Add(1) > 1 {
						tb.Errorf("%s admitted two holders", c.name)
					}
					defer holders.Add(-1)
					if time.Now().Before(end) {
						grants[i]++
						total.Add(1)
						time.Sleep(holdFor)
					}
				})
				if granted {
					since = time.Now()
				} else {
					waits[i] = max(waits[i], time.Since(since))
				}
			}
		})
	}
	callers.Wait()
	return reading{
		longestWait:     slices.Max(waits).Seconds() * 1000,
		grantsPerSecond: float64(total.Load()) / length.Seconds(),
		fairness:        float64(slices.Min(grants)) / float64(max(slices.Max(grants), 1)),
	}
}
