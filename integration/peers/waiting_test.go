//go:build unix

package peers

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

// BenchmarkWaiting measures what it costs to wait for a lock.
func BenchmarkWaiting(b *testing.B) {
	servers := testbed.Start(b, 5)
	b.Run("handover", func(b *testing.B) { handover(b, servers) })
	b.Run("five-frozen-ahead", func(b *testing.B) { frozenAhead(b, servers) })
	ourToken := someToken(b, servers)
	b.Run("1000-idle/one-name", func(b *testing.B) { idleWaiters(b, servers, 1, ourToken) })
	b.Run("1000-idle/1000-names", func(b *testing.B) { idleWaiters(b, servers, 1000, ourToken) })
	// Another client's release wakes nobody, so these waiters have to poll.
	b.Run("1000-idle/1000-foreign-names", func(b *testing.B) { idleWaiters(b, servers, 1000, "foreign") })
}

// someToken returns a value that our locks store.
func someToken(tb testing.TB, servers testbed.Servers) string {
	locks := dial(tb, servers[:1].Addrs())
	defer locks.Close()
	lock(tb, locks, "sample")
	return servers[0].Get("sample")
}

// handover reports the time from Unlock to the grant in another coordinator, in
// round trips, of which half a one passes before the release reaches the nodes.
// A round trip is what an uncontended Lock takes on the same path.
func handover(b *testing.B, servers testbed.Servers) {
	proxies := servers.Proxies()
	for _, p := range proxies {
		p.Delay(testbed.BothWays, 10*time.Millisecond)
	}
	holder, waiter, observer := dial(b, proxies.Addrs()), dial(b, proxies.Addrs()), dial(b, servers.Addrs())
	var ratios []float64
	for b.Loop() {
		name := "handover:" + strconv.Itoa(len(ratios))
		start := time.Now()
		lease := lock(b, holder, name)
		roundTrip := time.Since(start)
		granted := awaitGrant(b, waiter, name)
		awaitWaiters(b, observer, name, 1)
		time.Sleep(2 * roundTrip) // for the waiter to hear that it is queued

		start = time.Now()
		must(b, lease.Unlock(b.Context()))
		ratios = append(ratios, float64((<-granted).Sub(start))/float64(roundTrip))
	}
	slices.Sort(ratios)
	b.ReportMetric(ratios[len(ratios)/2], "round-trips")
	b.ReportMetric(0, "ns/op")
}

// frozenAhead reports how long five waiters that are still subscribed, but do
// nothing, delay the sixth.
func frozenAhead(b *testing.B, servers testbed.Servers) {
	const frozen = 5
	proxies, locks := servers.Proxies(), dial(b, servers.Addrs())
	var total time.Duration
	for b.Loop() {
		lease := lock(b, locks, "frozen")
		ctx, cancel := context.WithCancel(b.Context())
		var waiters sync.WaitGroup
		for i := range frozen {
			c := dial(b, proxies.Addrs())
			waiters.Go(func() {
				defer c.Close()
				_ = c.Do(ctx, "frozen", nothing)
			})
			awaitWaiters(b, locks, "frozen", i+1)
		}
		granted := awaitGrant(b, dial(b, servers.Addrs()), "frozen")
		awaitWaiters(b, locks, "frozen", frozen+1)
		for _, p := range proxies {
			p.Hold(testbed.BothWays)
		}

		start := time.Now()
		must(b, lease.Unlock(b.Context()))
		total += (<-granted).Sub(start)
		cancel()
		proxies.Heal()
		waiters.Wait()
	}
	b.ReportMetric(total.Seconds()/float64(b.N), "s-delay")
	b.ReportMetric(0, "ns/op")
}

// idleWaiters reports the CPU and traffic of 1,000 waiters in ten coordinators.
// The keys are set to value by hand, so that no renewal is counted.
func idleWaiters(b *testing.B, servers testbed.Servers, names int, value string) {
	const coordinators, waiters, window = 10, 1000, 6 * time.Second
	defer wipe(servers)
	ctx, cancel := context.WithCancel(b.Context())
	var group sync.WaitGroup
	defer group.Wait()
	defer cancel()
	servers.Do("EVAL", "for i = 0, ARGV[1] - 1 do redis.call('SET', 'idle:' .. i, ARGV[2], 'EX', 3600) end", 0, names, value)
	for first := range coordinators {
		locks := dial(b, servers.Addrs())
		for i := first; i < waiters; i += coordinators {
			group.Go(func() {
				if err := locks.Do(ctx, "idle:"+strconv.Itoa(i%names), nothing); ctx.Err() == nil {
					b.Errorf("a waiter stopped waiting: %v", err)
				}
			})
		}
	}
	time.Sleep(time.Second) // for all of them to queue

	before := usage(b, servers[0])
	for b.Loop() {
		time.Sleep(window)
	}
	for unit, after := range usage(b, servers[0]) {
		b.ReportMetric((after-before[unit])/b.Elapsed().Seconds(), unit)
	}
	b.ReportMetric(0, "ns/op")
}

// usage returns running totals, each under the unit of its rate.
func usage(tb testing.TB, node *testbed.Server) map[string]float64 {
	info := func(field string) float64 {
		value, err := strconv.ParseFloat(node.Info(field), 64)
		must(tb, err)
		return value
	}
	return map[string]float64{
		"client-%core": 100 * processorTime(tb).Seconds(),
		"node-%core":   100 * (info("used_cpu_user") + info("used_cpu_sys")),
		"kB/s-to-node": info("total_net_input_bytes") / 1000,
	}
}

// awaitGrant starts to wait for name, and tells when it was granted.
func awaitGrant(tb testing.TB, locks *redlock.Coordinator, name string) <-chan time.Time {
	granted := make(chan time.Time, 1)
	go func() {
		var at time.Time
		if err := locks.Do(tb.Context(), name, func(context.Context) error { at = time.Now(); return nil }); err != nil {
			tb.Error(err)
		}
		granted <- at
	}()
	return granted
}

func awaitWaiters(tb testing.TB, locks *redlock.Coordinator, name string, n int) {
	tb.Helper()
	testbed.Eventually(tb, func() bool {
		status, err := locks.Inspect(tb.Context(), name)
		return err == nil && status.Waiters >= n
	}, "%d waiters for %s", n, name)
}
