//go:build unix

package peers

import (
	"context"
	"syscall"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

// BenchmarkCycles has 64 callers on distinct names take each kind of lock on
// five nodes. It reports the rate, its share of the plain lock's if that has
// run, and the processor time that the client spends on a cycle.
func BenchmarkCycles(b *testing.B) {
	servers := testbed.Start(b, 5)
	underDeadline := func(work func(context.Context) error) func(*redlock.Coordinator, string) error {
		return func(locks *redlock.Coordinator, name string) error {
			ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
			defer cancel()
			return locks.Do(ctx, name, work)
		}
	}
	rates := map[string]float64{}
	run := func(name string, cycle func(*redlock.Coordinator, string) error) {
		b.Run(name, func(b *testing.B) {
			locks := dial(b, servers.Addrs())
			b.ReportAllocs()
			before := processorTime(b)
			cycles(64, cycle)(b, locks)
			rates[name] = float64(b.N) / b.Elapsed().Seconds()
			b.ReportMetric(rates[name], "cycles/s")
			b.ReportMetric(float64((processorTime(b)-before).Microseconds())/float64(b.N), "client-µs/cycle")
			if plain, ran := rates["Lock"]; ran {
				b.ReportMetric(rates[name]/plain, "of-Lock")
			}
		})
	}
	run("Lock", exclusive.cycle)
	run("Do", underDeadline(nothing))
	run("Do+Fence", underDeadline(fence))
	run("LockAll", allOf(2).cycle)
	run("RLock", reader.cycle)
	run("Acquire", slot.cycle)
}

// processorTime is what this process has used so far, in the kernel too.
func processorTime(tb testing.TB) time.Duration {
	var self syscall.Rusage
	must(tb, syscall.Getrusage(syscall.RUSAGE_SELF, &self))
	return time.Duration(self.Utime.Nano() + self.Stime.Nano())
}
