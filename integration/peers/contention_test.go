package peers

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/testing/testbed"
)

// zipfSkew gives the most popular of 1,000 names about a sixth of the calls.
const zipfSkew = 1.1

// A contention is a workload whose callers compete for names.
type contention struct {
	processes, callersEach, names int
	hold, roundTrip, length       time.Duration

	proxies testbed.Proxies // made once, if there is a round trip to add
}

func (w *contention) addrs(servers testbed.Servers) []string {
	if w.roundTrip == 0 {
		return servers.Addrs()
	}
	if w.proxies == nil {
		w.proxies = delayed(servers, slices.Repeat([]time.Duration{w.roundTrip}, len(servers)))
	}
	return w.proxies.Addrs()
}

// run counts a wait as lasting until its grant, however often the library gives
// up meanwhile. Grants count from the end of a warm-up, in which pools fill.
func (w *contention) run(tb testing.TB, servers testbed.Servers, c contender) reading {
	clients := make([]client, w.processes)
	for i := range clients {
		clients[i] = c.connect(tb, w.addrs(servers))
		defer clients[i].close()
	}
	names, holders := make([]string, w.names), make([]atomic.Int64, w.names)
	for n := range names {
		names[n] = "hot:" + strconv.Itoa(n)
	}
	grants, waits := make([]int, w.processes*w.callersEach), make([]time.Duration, w.processes*w.callersEach)
	start := time.Now().Add(warmUp)
	end := start.Add(w.length)
	var total atomic.Int64
	var callers sync.WaitGroup
	for i := range grants {
		popularity := rand.NewZipf(rand.New(rand.NewPCG(uint64(i), 0)), zipfSkew, 1, uint64(w.names-1))
		callers.Go(func() {
			for since, n := time.Now(), popularity.Uint64(); time.Now().Before(end); {
				granted := false
				_ = clients[i%w.processes].hold(names[n], func() {
					granted, waits[i] = true, max(waits[i], time.Since(since))
					if holders[n].Add(1) > 1 {
						tb.Errorf("%s admitted two holders", c.name)
					}
					defer holders[n].Add(-1)
					if now := time.Now(); now.After(start) && now.Before(end) {
						grants[i]++
						total.Add(1)
					}
					time.Sleep(w.hold)
				})
				if granted {
					since, n = time.Now(), popularity.Uint64()
				} else {
					waits[i] = max(waits[i], time.Since(since))
				}
			}
		})
	}
	callers.Wait()
	return reading{
		longestWait:     slices.Max(waits).Seconds() * 1000,
		grantsPerSecond: float64(total.Load()) / w.length.Seconds(),
		fairness:        float64(slices.Min(grants)) / float64(max(slices.Max(grants), 1)),
	}
}
