package peers

import (
	"context"
	"flag"
	"net"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

var scale = flag.Float64("scale", 1, "multiplies the numbers of leases, callers and busy goroutines in the Pressure benchmarks")

func scaled(n int) int { return max(1, int(float64(n)**scale)) }

// bystanders is how many leases are held beside a flood or a busy processor.
const bystanders = 1000

// metrics are the results of one row, by unit.
type metrics map[string]float64

// BenchmarkPressure reports what becomes of leases, on default settings but for one row, when
// there are very many of them or the process is overloaded. A row takes one to
// four TTLs at any -scale.
func BenchmarkPressure(b *testing.B) {
	servers := testbed.Start(b, 5)
	run := func(name string, row func(testing.TB, testbed.Servers) metrics) {
		b.Run(name, func(b *testing.B) {
			var results metrics
			for b.Loop() {
				wipe(servers)
				results = row(b, servers)
			}
			for unit, value := range results {
				b.ReportMetric(value, unit)
			}
			b.ReportMetric(0, "ns/op")
		})
	}
	run("flood-RLock-deadlines", flood{take: reader, callers: 20_000, deadline: 200 * time.Millisecond, peakAt: []int{64, 1024}}.run)
	run("flood-RLock-patient", flood{take: reader, callers: 100_000, peakAt: []int{64, 1024}}.run)
	run("flood-LockAll", flood{take: allOf(redlock.MaxNames), callers: 1000, peakAt: []int{2, 8}}.run)
	run("busy-processor", busyProcessor)
	run("hold-RLock", holding(reader, 100_000, redlock.DefaultTTL))
	run("hold-Acquire", holding(slot, 100_000, redlock.DefaultTTL))
	run("hold-Lock", holding(exclusive, 500_000, redlock.DefaultTTL))
	// The runtime never frees the goroutines of these, which would slow the floods.
	run("cut-off", cutOff(300_000))
	run("cut-off-slow-observer", cutOff(300_000, redlock.WithObserver(func(_ context.Context, event redlock.Event) {
		if event.Type == redlock.EventLoss {
			time.Sleep(100 * time.Microsecond)
		}
	})))
	// Five servers and their client on two cores cannot renew this many every few
	// seconds. It comes last, as later clients would adopt its guard.
	run("hold-Lock-30s", holding(exclusive, 1_000_000, 30*time.Second))
}

func holding(take taker, leases int, ttl time.Duration) func(testing.TB, testbed.Servers) metrics {
	return func(tb testing.TB, servers testbed.Servers) metrics {
		locks := dial(tb, servers.Addrs(), redlock.WithTTL(ttl), redlock.WithRestartGuard(ttl))
		defer locks.Close()
		r := holdFor(3*ttl, locks, take, scaled(leases))
		return metrics{"leases": float64(scaled(leases)), "lost": r[leasesLost], "B/lease": r[bytesPerLease]}
	}
}

// A cuttable connection drops what is written once it is cut. A proxy would
// take processor time from the client that is being measured.
type cuttable struct {
	net.Conn
	cut *atomic.Bool
}

func (c cuttable) Write(data []byte) (int, error) {
	if c.cut.Load() {
		return len(data), nil
	}
	return c.Conn.Write(data)
}

func dialCuttable(tb testing.TB, servers testbed.Servers, cut *atomic.Bool, opts ...redlock.Option) *redlock.Coordinator {
	var pools []*redis.Pool
	for _, addr := range servers.Addrs() {
		pools = append(pools, &redis.Pool{Dial: func() (redis.Conn, error) {
			conn, err := net.Dial("tcp", addr)
			if err != nil {
				return nil, err
			}
			return redis.NewConn(cuttable{conn, cut}, 0, 0), nil
		}})
	}
	locks, err := redlock.New(pools, append(opts, silent)...)
	must(tb, err)
	return warm(tb, locks)
}

// cutOff parks a worker on each lease's Done, and cuts their process off. Up to
// 1,000 of the names, evenly spread, have a successor waiting. The latest wake
// is counted from the end of that lease's validity; its keys last 102 ms longer.
func cutOff(leases int, opts ...redlock.Option) func(testing.TB, testbed.Servers) metrics {
	return func(tb testing.TB, servers testbed.Servers) metrics {
		var cut atomic.Bool
		holder, successor := dialCuttable(tb, servers, &cut, opts...), dial(tb, servers.Addrs())
		defer holder.Close()
		defer successor.Close()
		held := takeMany(holder, exclusive, scaled(leases))
		stride := (len(held) + 999) / 1000
		var lostEarly, successors, grantedFirst atomic.Int64
		lateness := make([]time.Duration, len(held))
		var group sync.WaitGroup
		for i, lease := range held {
			if lease == nil {
				tb.Fatalf("%s was not granted", heldName(i))
			}
			// Done reads the clock, so a later call would hide a timer that is late.
			done := lease.Context().Done()
			group.Go(func() {
				if <-done; !cut.Load() {
					lostEarly.Add(1)
				}
				lateness[i] = time.Since(lease.Until())
			})
			if i%stride > 0 {
				continue
			}
			group.Go(func() {
				err := successor.Do(tb.Context(), heldName(i), func(context.Context) error {
					select {
					case <-done:
					default:
						grantedFirst.Add(1)
					}
					successors.Add(1)
					return nil
				})
				if err != nil {
					tb.Error(err)
				}
			})
		}
		time.Sleep(redlock.DefaultTTL / 2) // for each lease to be renewed
		memory := memoryInUse()
		cut.Store(true)
		group.Wait()
		return metrics{
			"leases": float64(len(held)), "lost-before-cut": float64(lostEarly.Load()), "ms-latest-wake": slices.Max(lateness).Seconds() * 1000,
			"successors": float64(successors.Load()), "granted-before-Done": float64(grantedFirst.Load()), "MB": memory / 1e6,
		}
	}
}

// A flood is far more callers than the nodes can serve, each on a name of its own.
type flood struct {
	take     taker
	callers  int
	deadline time.Duration // of each call, or 0
	peakAt   []int         // numbers of callers, one of which gets the most grants
}

// rate returns the grants a second that callers get over a time, and calls
// atEnd before it stops them.
func (f flood) rate(locks *redlock.Coordinator, callers int, settle, length time.Duration, atEnd func()) float64 {
	ctx, stop := context.WithCancel(context.Background())
	var grants atomic.Int64
	var group sync.WaitGroup
	defer group.Wait()
	defer stop()
	for caller := range callers {
		group.Go(func() {
			for name := "flood:" + strconv.Itoa(caller); ctx.Err() == nil; {
				if lease, err := f.call(ctx, locks, name); err == nil {
					grants.Add(1)
					_ = lease.Unlock(context.Background())
				}
			}
		})
	}
	time.Sleep(settle)
	start, before := time.Now(), grants.Load()
	time.Sleep(length)
	rate := float64(grants.Load()-before) / time.Since(start).Seconds()
	atEnd()
	return rate
}

func (f flood) call(ctx context.Context, locks *redlock.Coordinator, name string) (*redlock.Lease, error) {
	if f.deadline > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, f.deadline)
		defer cancel()
	}
	return f.take(ctx, locks, name)
}

func (f flood) run(tb testing.TB, servers testbed.Servers) metrics {
	locks := dial(tb, servers.Addrs())
	defer locks.Close()
	oneCall := func(name string) float64 {
		start := time.Now()
		must(tb, exclusive.cycle(locks, name))
		return time.Since(start).Seconds() * 1000
	}
	m := metrics{"callers": float64(scaled(f.callers)), "ms-call-before": oneCall("before")}
	for _, callers := range f.peakAt {
		m["peak-grants/s"] = max(m["peak-grants/s"], f.rate(locks, scaled(callers), warmUp, *duration, func() {}))
	}
	others := takeMany(locks, exclusive, scaled(bystanders))
	m["grants/s"] = f.rate(locks, scaled(f.callers), redlock.DefaultTTL/2, redlock.DefaultTTL, func() { m["MB"] = memoryInUse() / 1e6 })
	m["ms-call-after"] = oneCall("after")
	m["of-peak"], m["lost"] = m["grants/s"]/m["peak-grants/s"], unlockMany(others)
	return m
}

// busyProcessor shares one processor with 60 goroutines that never block, and
// takes a lock now and then.
func busyProcessor(tb testing.TB, servers testbed.Servers) metrics {
	locks := dial(tb, servers.Addrs())
	defer locks.Close()
	leases := takeMany(locks, exclusive, scaled(bystanders))
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	ctx, cancel := context.WithTimeout(tb.Context(), 3*redlock.DefaultTTL)
	defer cancel()
	var busy sync.WaitGroup
	for range scaled(60) {
		busy.Go(func() {
			for ctx.Err() == nil { //nolint:revive // Spinning is the point.
			}
		})
	}
	m := metrics{"leases": float64(len(leases)), "grants": 0}
	for ; ctx.Err() == nil; time.Sleep(time.Second) {
		if locks.Do(ctx, "now and then", nothing) == nil {
			m["grants"]++
		}
	}
	busy.Wait()
	m["lost"] = unlockMany(leases)
	return m
}
