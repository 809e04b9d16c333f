package recipes

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/quorum/quorum/redlock"
	"github.com/quorum/quorum/redlock/redlocktest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// inFakeTime runs a test on nodes inside the process, where sleeping takes no time.
func inFakeTime(t *testing.T, test func(*testing.T, *redlocktest.Fixture)) {
	synctest.Test(t, func(t *testing.T) { test(t, redlocktest.New(t)) })
}

func isHeld(locks *redlocktest.Fixture, name string) bool {
	return must(locks.Inspect(context.Background(), name)).State == redlock.StateHeld
}
