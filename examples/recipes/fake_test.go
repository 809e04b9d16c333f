package recipes

import (
	"context"
	"errors"
	"testing"

	"github.com/quorum/quorum/redlock"
	"github.com/quorum/quorum/redlock/redlocktest"
)

func TestAnInvoiceStopsWhenItsLockIsLost(t *testing.T) {
	locks := redlocktest.New(t)
	work = func(ctx context.Context) error {
		if err := locks.Lose("invoice:42"); err != nil {
			t.Fatal(err)
		}
		<-ctx.Done()
		return nil
	}
	if err := sendInvoice(t.Context(), locks.Coordinator); !errors.Is(err, redlock.ErrLost) {
		t.Fatalf("got %v, want ErrLost", err)
	}
}
