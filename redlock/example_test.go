package redlock_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/quorum/quorum/redlock"
	"github.com/quorum/quorum/redlock/redlocktest"
)

// inProcess stands in for Dial, so that the examples run without servers.
func inProcess(opts ...redlock.Option) *redlocktest.Fixture {
	locks, err := redlocktest.Start(5, opts...)
	check(err)
	return locks
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleDial() {
	locks, err := redlock.Dial([]string{"127.0.0.1:7001", "127.0.0.1:7002", "127.0.0.1:7003"})
	check(err)
	defer locks.Close()

	// Optional: find a wrong address or password at start-up.
	check(locks.Ready(context.Background()))
}

func ExampleCoordinator_Do() {
	locks := inProcess()
	defer locks.Close()

	err := locks.Do(context.Background(), "invoice:42", func(ctx context.Context) error {
		fmt.Println("sending the invoice")
		return ctx.Err() // Real work passes ctx on, and stops when it ends.
	})
	fmt.Println(err)
	// Output:
	// sending the invoice
	// <nil>
}

func ExampleCoordinator_TryLock() {
	locks, ctx := inProcess(), context.Background()
	defer locks.Close()

	lease, err := locks.TryLock(ctx, "report")
	check(err)
	defer lease.Unlock(ctx) //nolint:errcheck // Nothing here depends on the lock.

	_, err = locks.TryLock(ctx, "report")
	fmt.Println(errors.Is(err, redlock.ErrHeld))
	// Output: true
}

func ExampleWithReentry() {
	locks := inProcess(redlock.WithReentry())
	defer locks.Close()

	check(locks.Do(context.Background(), "account:7", func(ctx context.Context) error {
		return locks.Do(ctx, "account:7", func(context.Context) error {
			fmt.Println("inside twice")
			return nil
		})
	}))
	// Output: inside twice
}

// A fencedStore rejects a write from any holder but the latest that it has seen.
type fencedStore struct {
	mu    sync.Mutex
	fence uint64
	value string
}

func (s *fencedStore) write(fence uint64, value string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if fence < s.fence {
		return errors.New("stale holder")
	}
	s.fence, s.value = fence, value
	return nil
}

func ExampleLease_Fence() {
	locks, ctx := inProcess(), context.Background()
	defer locks.Close()
	var store fencedStore

	slow, err := locks.Lock(ctx, "config")
	check(err)
	slowFence, err := slow.Fence(ctx)
	check(err)

	// The holder stalls just before its write, and loses the lock to another.
	check(locks.Lose("config"))
	check(locks.Do(ctx, "config", func(ctx context.Context) error {
		fence, err := redlock.FromContext(ctx).Fence(ctx)
		if err != nil {
			return err
		}
		return store.write(fence, "new")
	}))

	fmt.Println(store.write(slowFence, "old"))
	fmt.Println(store.value)
	// Output:
	// stale holder
	// new
}

func ExampleCoordinator_RLock() {
	locks, ctx := inProcess(), context.Background()
	defer locks.Close()

	for range 2 {
		_, err := locks.RLock(ctx, "catalog")
		fmt.Println("reader:", err)
	}
	_, err := locks.TryLock(ctx, "catalog")
	fmt.Println("writer is kept out:", errors.Is(err, redlock.ErrHeld))
	// Output:
	// reader: <nil>
	// reader: <nil>
	// writer is kept out: true
}

func ExampleCoordinator_Acquire() {
	locks, ctx := inProcess(), context.Background()
	defer locks.Close()
	gpus := []string{"gpu0", "gpu1", "gpu2"}

	lease, err := locks.Acquire(ctx, "gpus", len(gpus))
	check(err)
	check(lease.Run(ctx, func(context.Context) error {
		fmt.Println("training on a", gpus[lease.Slot()][:3])
		return nil
	}))
	// Output: training on a gpu
}

func ExampleCoordinator_LockAll() {
	locks, ctx := inProcess(), context.Background()
	defer locks.Close()

	lease, err := locks.LockAll(ctx, []string{"account:9", "account:7"})
	check(err)
	check(lease.Run(ctx, func(context.Context) error {
		fmt.Println("moving money between", lease.Names())
		return nil
	}))
	// Output: moving money between [account:7 account:9]
}

func ExampleCoordinator_Lead() {
	locks := inProcess(redlock.WithOwner("web-1"))
	defer locks.Close()

	check(locks.Lead(context.Background(), "scheduler", func(ctx context.Context) error {
		leader, err := locks.Leader(ctx, "scheduler")
		fmt.Println(leader, "leads")
		return err // Returning resigns. A real leader works until ctx ends.
	}))
	// Output: web-1 leads
}

func ExampleCoordinator_ForceRelease() {
	locks, ctx := inProcess(), context.Background()
	defer locks.Close()
	_, err := locks.Hold("report")
	check(err)

	status, err := locks.Inspect(ctx, "report")
	check(err)
	fmt.Println(status.State, "by", status.Holders[0].Owner)

	// Only because that holder is known to be dead can the name be freed at once.
	_, err = locks.ForceRelease(ctx, "report", redlock.OnlyHolders(status.Holders...), redlock.Immediately())
	check(err)
	status, err = locks.Inspect(ctx, "report")
	check(err)
	fmt.Println(status.State)
	// Output:
	// held by someone else
	// free
}

func ExampleCoordinator_Shutdown() {
	locks, ctx := inProcess(), context.Background()
	defer locks.Close()
	leaving, err := locks.Connect()
	check(err)

	lease, err := leaving.Lock(ctx, "report")
	check(err)
	go lease.Run(ctx, func(ctx context.Context) error { //nolint:errcheck // It reports the shutdown.
		<-ctx.Done()
		fmt.Println("the work has stopped")
		return nil
	})
	check(leaving.Shutdown(ctx))

	_, err = locks.TryLock(ctx, "report")
	fmt.Println("the name is free:", err == nil)
	// Output:
	// the work has stopped
	// the name is free: true
}

func ExampleLease_Detach() {
	producer, ctx := inProcess(), context.Background()
	defer producer.Close()
	worker, err := producer.Connect()
	check(err)

	lease, err := producer.Lock(ctx, "export")
	check(err)
	handle, err := lease.Detach(ctx, time.Minute) // The handle travels in a message.
	check(err)

	_, err = worker.Resume(ctx, handle)
	fmt.Println("first delivery:", err)
	_, err = worker.Resume(ctx, handle)
	fmt.Println("a second one is refused:", errors.Is(err, redlock.ErrLost))
	// Output:
	// first delivery: <nil>
	// a second one is refused: true
}

func ExampleCoordinator_WatchLeader() {
	locks, ctx := inProcess(redlock.WithOwner("web-1")), context.Background()
	defer locks.Close()
	lease, err := locks.Lock(ctx, "scheduler")
	check(err)

	for leader, err := range locks.WatchLeader(ctx, "scheduler") {
		check(err)
		if leader.ID == "" {
			fmt.Println("nobody leads")
			break
		}
		fmt.Println(leader.Owner, "leads")
		check(lease.Unlock(ctx))
	}
	// Output:
	// web-1 leads
	// nobody leads
}
