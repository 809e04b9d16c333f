//go:build unix

package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

//go:embed schema.sql
var schema string

var errNoAccount = errors.New("no such account")

// books are the accounts and the ledger of transfers.
//
// Each method is one statement. A replica that was paused inside a longer
// transaction would keep its row locks, and block its successor until it woke.
type books struct{ db *pgxpool.Pool }

// create makes the tables, and the accounts from 1 to n.
func (b books) create(ctx context.Context, n int, opening int64) error {
	if _, err := b.db.Exec(ctx, schema); err != nil {
		return err
	}
	_, err := b.db.Exec(ctx, `
		INSERT INTO accounts (id, opening, balance) SELECT generate_series(1, $1::integer), $2, $2`,
		n, opening)
	return err
}

// claim raises the fence of both accounts and returns their balances. A plain
// read would not do: an earlier holder could still write after it.
func (b books) claim(ctx context.Context, t transfer, fence uint64) (payer, payee int64, err error) {
	err = b.db.QueryRow(ctx, `
		WITH claimed AS (UPDATE accounts SET fence = $3 WHERE id IN ($1, $2) RETURNING id, balance)
		SELECT payer.balance, payee.balance FROM claimed payer, claimed payee
		WHERE payer.id = $1 AND payee.id = $2`,
		t.Payer, t.Payee, fence).Scan(&payer, &payee)
	if errors.Is(err, pgx.ErrNoRows) {
		err = errNoAccount
	}
	return payer, payee, err
}

// post writes both new balances and the ledger's entry. It writes nothing if a
// later holder has claimed either account.
func (b books) post(ctx context.Context, t transfer, payer, payee int64, fence uint64) error {
	_, err := b.db.Exec(ctx, `
		WITH entry AS (INSERT INTO transfers (payer, payee, amount) VALUES ($1, $2, $3))
		UPDATE accounts SET fence = $6, balance = CASE id WHEN $1 THEN $4::bigint ELSE $5::bigint END
		WHERE id IN ($1, $2)`,
		t.Payer, t.Payee, t.Amount, payer, payee, fence)
	return err
}

// audit checks each balance against the ledger, and returns the number of transfers.
func (b books) audit(ctx context.Context) (transfers int, err error) {
	var wrong int
	var cents int64
	err = b.db.QueryRow(ctx, `
		SELECT (SELECT count(*) FROM transfers), count(*) FILTER (WHERE off <> 0), sum(abs(off))
		FROM (
			SELECT balance - opening
				+ (SELECT coalesce(sum(amount), 0) FROM transfers WHERE payer = id)
				- (SELECT coalesce(sum(amount), 0) FROM transfers WHERE payee = id) AS off
			FROM accounts
		) AS differences`).Scan(&transfers, &wrong, &cents)
	if err == nil && wrong > 0 {
		err = fmt.Errorf("the books do not balance: after %d transfers, %d account(s) are off by %d cents in all", transfers, wrong, cents)
	}
	return transfers, err
}
