package peers

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"testing"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
	"github.com/quorum/quorum/redlock/otelredlock"
)

// BenchmarkFeatures times each feature small and large, to show what grows
// faster than its job. An operation ends with its unlock.
func BenchmarkFeatures(b *testing.B) {
	// The servers start together, so that they wait out the guard together.
	certificates := testbed.NewCertificates(b)
	plain := testbed.Start(b, 7)
	secure := testbed.Start(b, 5, testbed.TLS(certificates))
	five := plain[:5]

	run := func(name string, benchmark func(*testing.B, *redlock.Coordinator), servers testbed.Servers, opts ...redlock.Option) {
		b.Run(name, func(b *testing.B) {
			wipe(servers)
			b.ReportAllocs()
			benchmark(b, dial(b, servers.URLs(), opts...))
		})
	}
	for _, callers := range []int{1, 64} {
		locking := func(name string, servers testbed.Servers, opts ...redlock.Option) {
			run(fmt.Sprintf("Lock/%s/callers=%d", name, callers), cycles(callers, exclusive.cycle), servers, opts...)
		}
		for _, n := range []int{1, 3, 5, 7} {
			locking("nodes="+strconv.Itoa(n), plain[:n])
		}
		locking("tls", secure, redlock.WithTLSConfig(certificates.ClientConfig()))
		locking("metrics", five, telemetry(b, sdktrace.NeverSample()))
		locking("metrics+spans", five, telemetry(b, sdktrace.AlwaysSample()))
	}
	run("Do", doing(nothing), five)
	run("Fence", doing(fence), five)
	run("Reentry", reentry, five)
	for _, n := range []int{1, 1000} {
		run(fmt.Sprintf("RLock/readers=%d", n), lastOf(n, func(locks *redlock.Coordinator) (*redlock.Lease, error) {
			return locks.RLock(context.Background(), "shared")
		}), five)
	}
	for _, n := range []int{2, 1000} {
		run(fmt.Sprintf("Acquire/limit=%d", n), lastOf(n, func(locks *redlock.Coordinator) (*redlock.Lease, error) {
			return locks.Acquire(context.Background(), "slots", n)
		}), five)
		names := make([]string, n)
		for i := range names {
			names[i] = "all:" + strconv.Itoa(i)
		}
		run(fmt.Sprintf("LockAll/names=%d", n), lastOf(1, func(locks *redlock.Coordinator) (*redlock.Lease, error) {
			return locks.LockAll(context.Background(), names)
		}), five)
		run(fmt.Sprintf("Detach+Resume/names=%d", n), handingOver(names), five)
	}
	for _, n := range []int{2, 64} {
		run(fmt.Sprintf("Pass+Fence/callers=%d", n), passing(n), five)
	}
	for _, n := range []int{1, 1000} {
		run(fmt.Sprintf("WatchLeader/idle=%d", n), watching(n, five[0]), five)
	}
	for _, n := range []int{10, 10_000} {
		run(fmt.Sprintf("Queue/waiters=%d", n), queueing(n, five), five)
		run(fmt.Sprintf("Shutdown/leases=%d", n), shuttingDown(n, five), five)
	}
	for _, n := range []int{1000, 1_000_000} {
		run(fmt.Sprintf("List/keys=%d", n), listing(n, five), five)
	}
}

func nothing(context.Context) error { return nil }

func fence(ctx context.Context) error {
	_, err := redlock.FromContext(ctx).Fence(ctx)
	return err
}

func lock(tb testing.TB, locks *redlock.Coordinator, name string) *redlock.Lease {
	lease, err := locks.Lock(context.Background(), name)
	must(tb, err)
	return lease
}

func telemetry(tb testing.TB, sampler sdktrace.Sampler) redlock.Option {
	observer, err := otelredlock.NewObserver(
		otelredlock.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()))),
		otelredlock.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSampler(sampler))))
	must(tb, err)
	return redlock.WithObserver(observer)
}

type benchmark = func(*testing.B, *redlock.Coordinator)

func doing(work func(context.Context) error) benchmark {
	return func(b *testing.B, locks *redlock.Coordinator) {
		for b.Loop() {
			must(b, locks.Do(b.Context(), "do", work))
		}
	}
}

func reentry(b *testing.B, locks *redlock.Coordinator) {
	outer := lock(b, locks, "outer").Context()
	for b.Loop() {
		must(b, locks.Do(outer, "outer", nothing, redlock.WithReentry()))
	}
}

// lastOf times the nth holder, while the others keep their leases.
func lastOf(n int, take func(*redlock.Coordinator) (*redlock.Lease, error)) benchmark {
	return func(b *testing.B, locks *redlock.Coordinator) {
		for range n - 1 {
			_, err := take(locks)
			must(b, err)
		}
		for b.Loop() {
			lease, err := take(locks)
			must(b, err)
			must(b, lease.Unlock(b.Context()))
		}
	}
}

// queueing times one hand-over among waiters in two coordinators, who rejoin the queue at once.
func queueing(waiters int, servers testbed.Servers) benchmark {
	return func(b *testing.B, locks *redlock.Coordinator) {
		coordinators := []*redlock.Coordinator{locks, dial(b, servers.URLs())}
		ctx, cancel := context.WithCancel(b.Context())
		granted := make(chan struct{})
		var started, group sync.WaitGroup
		defer group.Wait()
		defer cancel()
		started.Add(waiters)
		for i := range waiters {
			group.Go(func() {
				for started.Done(); ctx.Err() == nil; {
					_ = coordinators[i%2].Do(ctx, "queue", func(ctx context.Context) error {
						select {
						case granted <- struct{}{}:
						case <-ctx.Done():
						}
						return nil
					})
				}
			})
		}
		started.Wait()
		// One hand-over each lets every waiter's first attempt end.
		for range waiters {
			<-granted
		}
		for b.Loop() {
			<-granted
		}
	}
}

// listing times finding 100 locks among the keys of an application.
func listing(keys int, servers testbed.Servers) benchmark {
	return func(b *testing.B, locks *redlock.Coordinator) {
		const held = 100
		servers.Do("DEBUG", "POPULATE", keys)
		for i := range held {
			lock(b, locks, "job:"+strconv.Itoa(i))
		}
		for b.Loop() {
			if found, err := locks.List(b.Context(), ""); err != nil || len(found) != held {
				b.Fatalf("listed %d of %d locks: %v", len(found), held, err)
			}
		}
	}
}
