//go:build chaos

// This recipe takes a minute and a half, so it runs only with -tags chaos.

package recipes

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/quorum/quorum/redlock"
	"github.com/quorum/quorum/redlock/chaostest"
)

func TestUnderChaos(t *testing.T) {
	nodes := chaostest.Start(t)        // five redis-server processes, voting
	stop := startService(nodes.Dial()) // a coordinator that records

	heal := nodes.Inject(chaostest.Cut, 0, 1, 2) // a fault by hand
	time.Sleep(15 * time.Second)
	heal()

	nodes.Run(time.Minute) // a seeded schedule
	stop()
	nodes.Check() // fails the test on a violation
}

// startService has two workers compete for a name.
func startService(locks *redlock.Coordinator) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	pause := func(ctx context.Context) error {
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
		}
		return ctx.Err()
	}
	var workers sync.WaitGroup
	for range 2 {
		workers.Go(func() {
			for pause(ctx) == nil {
				_ = locks.Do(ctx, "job", pause) // Faults make calls fail.
			}
		})
	}
	return func() {
		cancel()
		workers.Wait()
	}
}
