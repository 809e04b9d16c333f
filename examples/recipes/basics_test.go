package recipes

import (
	"context"
	"testing"

	"github.com/quorum/quorum/redlock/redlocktest"
)

func TestWorkRunsUnderItsNamesAndFreesThem(t *testing.T) {
	inFakeTime(t, func(t *testing.T, locks *redlocktest.Fixture) {
		invoice := func() error { return sendInvoice(t.Context(), locks.Coordinator) }
		payment := func() error { return transfer(t.Context(), locks.Coordinator, "9", "7") }
		for name, recipe := range map[string]func() error{"invoice:42": invoice, "account:7": payment, "account:9": payment} {
			held := false
			work = func(context.Context) error { held = isHeld(locks, name); return nil }
			check(t, recipe())
			if after := isHeld(locks, name); !held || after {
				t.Errorf("%s is held during the work: %v, and after it: %v", name, held, after)
			}
		}
	})
}
