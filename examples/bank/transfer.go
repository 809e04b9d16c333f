//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/quorum/quorum/redlock"
)

// maxWait bounds the wait for a transfer's accounts.
const maxWait = 20 * time.Second

var (
	errInvalid = errors.New("a transfer needs two different accounts and a positive amount")
	errFunds   = errors.New("insufficient funds")
)

// A transfer moves an amount, in cents, from one account to another.
type transfer struct {
	Payer  int32 `json:"payer"`
	Payee  int32 `json:"payee"`
	Amount int64 `json:"amount"`
}

// A bank is one replica of the service.
type bank struct {
	locks    *redlock.Coordinator
	books    books
	careless bool
}

// transfer reads two balances, has the payment approved, and writes them back.
// The lock keeps others away meanwhile, and the fencing token lets the database
// refuse the write if the lock has passed to somebody else after all.
func (b *bank) transfer(ctx context.Context, t transfer) error {
	if t.Payer == t.Payee || t.Amount <= 0 {
		return errInvalid
	}
	wait, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	lease, err := b.locks.LockAll(wait, []string{lockName(t.Payer), lockName(t.Payee)})
	if err != nil {
		return err
	}
	// A write that the database has accepted stands, whatever Unlock reports.
	defer func() { _ = lease.Unlock(ctx) }()

	if b.careless {
		// This is the bug: the work neither stops with the lease nor has a token.
		return b.move(ctx, t, 0)
	}
	fence, err := lease.Fence(lease.Context())
	if err != nil {
		return err
	}
	return b.move(lease.Context(), t, fence)
}

// move is the work under the lock.
func (b *bank) move(ctx context.Context, t transfer, fence uint64) error {
	payer, payee, err := b.books.claim(ctx, t, fence)
	if err != nil {
		return err
	}
	if payer < t.Amount {
		return errFunds
	}
	if err := approve(ctx); err != nil {
		return err
	}
	return b.books.post(ctx, t, payer-t.Amount, payee+t.Amount, fence)
}

// approve stands for a call to another system, such as a fraud check. Without
// such a step, a database transaction would do and no lock would be needed.
func approve(ctx context.Context) error {
	select {
	case <-time.After(100*time.Millisecond + rand.N(200*time.Millisecond)):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func lockName(account int32) string { return fmt.Sprintf("account:%d", account) }
