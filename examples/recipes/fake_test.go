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

// A fakeLocks stands in for a coordinator behind an interface of your own.
type fakeLocks struct{}

func (fakeLocks) Do(ctx context.Context, _ string, fn func(context.Context) error, _ ...redlock.LockOption) error {
	return fn(ctx)
}

func TestUnderAFakeOfDoThereIsNoFencingToken(t *testing.T) {
	db := documents(t)
	err := fakeLocks{}.Do(t.Context(), "document:a", func(ctx context.Context) error { return saveFenced(ctx, db, "a", "second") })
	if !errors.Is(err, redlock.ErrInvalid) {
		t.Errorf("got %v, want ErrInvalid", err)
	}
	wantBody(t, db, "first")
}
