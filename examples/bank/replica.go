//go:build unix

package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/quorum/quorum/redlock"
)

// openBank prepares one replica. It does not wait for the network.
func openBank(ctx context.Context, name string, careless bool) (*bank, error) {
	db, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		return nil, err
	}
	locks, err := redlock.Dial(strings.Split(os.Getenv("REDLOCK_NODES"), ","),
		redlock.WithOwner(name),
		redlock.WithTTL(3*time.Second),   // how long a dead replica blocks its accounts
		redlock.WithMaxHold(time.Minute), // when a transfer that hangs loses them
		redlock.WithHistory(),            // does nothing outside redlock chaos
	)
	if err != nil {
		db.Close()
		return nil, err
	}
	return &bank{locks: locks, books: books{db}, careless: careless}, nil
}

func (b *bank) close() {
	_ = b.locks.Close()
	b.books.db.Close()
}

// serve returns once ctx has ended and the transfers under way are finished.
func (b *bank) serve(ctx context.Context, listener net.Listener) error {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /transfers", b.handleTransfer)
	server := &http.Server{Handler: mux, ReadTimeout: 5 * time.Second}

	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		grace, cancel := context.WithTimeout(context.Background(), maxWait)
		defer cancel()
		return server.Shutdown(grace)
	}
}

func (b *bank) handleTransfer(w http.ResponseWriter, r *http.Request) {
	// The body is read before the lock is taken, so a slow client holds up nobody.
	var t transfer
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<10)).Decode(&t); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	switch err := b.transfer(r.Context(), t); {
	case err == nil:
		w.WriteHeader(http.StatusNoContent)
	case errors.Is(err, errInvalid):
		http.Error(w, err.Error(), http.StatusBadRequest)
	case errors.Is(err, errNoAccount), errors.Is(err, errFunds):
		http.Error(w, err.Error(), http.StatusUnprocessableEntity)
	case r.Context().Err() != nil:
		// The client has gone.
	default:
		log.Printf("transfer from %d to %d: %v", t.Payer, t.Payee, err)
		// A write that was cut short may have been committed all the same.
		http.Error(w, "the transfer is not confirmed", http.StatusServiceUnavailable)
	}
}
