package peers

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

// handingOver times one Detach of a lease on names, and its Resume.
func handingOver(names []string) benchmark {
	return func(b *testing.B, locks *redlock.Coordinator) {
		lease, err := locks.LockAll(b.Context(), names)
		must(b, err)
		for b.Loop() {
			handle, err := lease.Detach(b.Context(), time.Minute)
			must(b, err)
			lease, err = locks.Resume(b.Context(), handle)
			must(b, err)
		}
	}
}

// passing times one hold with its fencing token, among callers of one
// coordinator that all want the same name.
func passing(callers int) benchmark {
	return func(b *testing.B, locks *redlock.Coordinator) {
		var holds atomic.Int64
		var group sync.WaitGroup
		b.ResetTimer()
		for range callers {
			group.Go(func() {
				for holds.Add(1) <= int64(b.N) {
					if err := locks.Do(b.Context(), "passed", fence); err != nil {
						b.Error(err)
						return
					}
				}
			})
		}
		group.Wait()
	}
}

// watching measures what a node is sent while watchers follow leaders that stay.
// An operation is a second of that.
func watching(watchers int, server *testbed.Server) benchmark {
	return func(b *testing.B, locks *redlock.Coordinator) {
		ctx, cancel := context.WithCancel(b.Context())
		var started, group sync.WaitGroup
		defer group.Wait()
		defer cancel()
		started.Add(watchers)
		for i := range watchers {
			name, seen := "leader:"+strconv.Itoa(i), sync.OnceFunc(started.Done)
			lock(b, locks, name)
			group.Go(func() {
				defer seen()
				for _, err := range locks.WatchLeader(ctx, name) {
					if seen(); err != nil {
						b.Error(err)
					}
				}
			})
		}
		started.Wait()
		received := func() float64 {
			bytes, err := strconv.ParseFloat(server.Info("total_net_input_bytes"), 64)
			must(b, err)
			return bytes
		}
		before := received()
		for b.Loop() {
			time.Sleep(time.Second)
		}
		b.ReportMetric((received()-before)/b.Elapsed().Seconds(), "node-B/s")
	}
}

// shuttingDown times the Shutdown of a coordinator whose work unlocks as soon as
// it is told. Each operation needs a new coordinator, so the figure to read is
// ns/shutdown: a stopped timer would let the set-up run for minutes.
func shuttingDown(leases int, servers testbed.Servers) benchmark {
	return func(b *testing.B, _ *redlock.Coordinator) {
		var took time.Duration
		for b.Loop() {
			locks := dial(b, servers.URLs())
			var work sync.WaitGroup
			for i := range leases {
				lease := lock(b, locks, "job:"+strconv.Itoa(i))
				work.Go(func() {
					<-lease.Context().Done()
					if err := lease.Unlock(b.Context()); err != nil {
						b.Error(err)
					}
				})
			}
			start := time.Now()
			must(b, locks.Shutdown(b.Context()))
			took += time.Since(start)
			work.Wait()
		}
		b.ReportMetric(float64(took)/float64(b.N), "ns/shutdown")
	}
}
