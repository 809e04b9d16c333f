//go:build unix

package main

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
)

func needPostgres(t *testing.T) {
	t.Helper()
	if _, err := findPostgres(); err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
}

// openBooks returns the accounts 1, 2 and 3, with 100 cents each.
func openBooks(t *testing.T) books {
	t.Helper()
	needPostgres(t)
	url, server, err := startPostgres()
	must(t, err)
	t.Cleanup(func() { must(t, server.stop()) })
	db, err := pgxpool.New(t.Context(), url)
	must(t, err)
	t.Cleanup(db.Close)
	b := books{db}
	must(t, b.create(t.Context(), 3, 100))
	return b
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheBooks(t *testing.T) {
	t.Parallel()
	b, ctx := openBooks(t), t.Context()

	// overtake has a later holder read between an earlier one's read and write.
	// The two share one account.
	overtake := func(t *testing.T, earlierFence, laterFence uint64) (lateWrite error) {
		earlier, later := transfer{1, 2, 10}, transfer{2, 3, 5}
		payer, payee, err := b.claim(ctx, earlier, earlierFence)
		must(t, err)
		laterPayer, laterPayee, err := b.claim(ctx, later, laterFence)
		must(t, err)
		lateWrite = b.post(ctx, earlier, payer-10, payee+10, earlierFence)
		must(t, b.post(ctx, later, laterPayer-5, laterPayee+5, laterFence))
		return lateWrite
	}

	t.Run("refuse all of a stale write", func(t *testing.T) {
		if err := overtake(t, 1, 2); err == nil || !strings.Contains(err.Error(), "is stale") {
			t.Errorf("the stale write gave %v", err)
		}
		if transfers, err := b.audit(ctx); transfers != 1 || err != nil {
			t.Errorf("the audit gave %d transfers and %v", transfers, err)
		}
	})
	t.Run("refuse an overdraft and an unknown account", func(t *testing.T) {
		service := &bank{books: b}
		if err := service.move(ctx, transfer{1, 2, 101}, 3); !errors.Is(err, errFunds) {
			t.Errorf("an overdraft gave %v", err)
		}
		if err := service.move(ctx, transfer{1, 4, 1}, 3); !errors.Is(err, errNoAccount) {
			t.Errorf("an unknown account gave %v", err)
		}
	})
	t.Run("go wrong where tokens do not rise", func(t *testing.T) {
		must(t, overtake(t, 3, 3))
		if _, err := b.audit(ctx); err == nil || !strings.Contains(err.Error(), "1 account(s) are off by 10 cents") {
			t.Errorf("the audit gave %v", err)
		}
	})
}
