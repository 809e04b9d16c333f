package redlocktest_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/quorum/quorum/redlock"
	"github.com/quorum/quorum/redlock/redlocktest"
)

// In a test, redlocktest.New(t) stands for Start, the error check and Close.
func Example() {
	locks, err := redlocktest.Start(5)
	if err != nil {
		log.Fatal(err)
	}
	defer locks.Close()

	err = locks.Do(context.Background(), "report", func(context.Context) error {
		fmt.Println("writing the report")
		return nil
	})
	fmt.Println(err)
	// Output:
	// writing the report
	// <nil>
}

func ExampleFixture_Hold() {
	locks, err := redlocktest.Start(5)
	if err != nil {
		log.Fatal(err)
	}
	defer locks.Close()
	ctx := context.Background()

	theirs, _ := locks.Hold("report")
	_, err = locks.TryLock(ctx, "report")
	fmt.Println("held:", errors.Is(err, redlock.ErrHeld))

	_ = theirs.Unlock(ctx)
	_, err = locks.Lock(ctx, "report")
	fmt.Println("then:", err)
	// Output:
	// held: true
	// then: <nil>
}

func ExampleFixture_Lose() {
	locks, err := redlocktest.Start(5)
	if err != nil {
		log.Fatal(err)
	}
	defer locks.Close()

	err = locks.Do(context.Background(), "report", func(ctx context.Context) error {
		_ = locks.Lose("report")
		fmt.Println("told to stop:", ctx.Err() != nil)
		return nil
	})
	fmt.Println("lost:", errors.Is(err, redlock.ErrLost))
	// Output:
	// told to stop: true
	// lost: true
}

func ExampleFixture_Node() {
	locks, err := redlocktest.Start(3)
	if err != nil {
		log.Fatal(err)
	}
	defer locks.Close()
	ctx := context.Background()

	locks.Node(0).Stop()
	_, err = locks.TryLock(ctx, "a")
	fmt.Println("one of three down:", err)

	locks.Node(1).Stop()
	_, err = locks.TryLock(ctx, "b")
	fmt.Println("two down, no quorum:", errors.Is(err, redlock.ErrNoQuorum))
	// Output:
	// one of three down: <nil>
	// two down, no quorum: true
}
