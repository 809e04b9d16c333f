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

// serve runs one replica until ctx ends and its requests are answered.
func serve(ctx context.Context, listener net.Listener, name string, careless bool) error {
	db, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		return err
	}
	defer db.Close()

	locks, err := redlock.Dial(strings.Split(os.Getenv("REDLOCK_NODES"), ","),
		redlock.WithOwner(name),
		redlock.WithTTL(3*time.Second),   // how long a dead replica blocks its accounts
		redlock.WithMaxHold(time.Minute), // how long a transfer that hangs does
		redlock.WithHistory(),            // does nothing outside redlock chaos
	)
	if err != nil {
		return err
	}
	defer locks.Close()

	b := &bank{locks: locks, books: books{db}, careless: careless}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /transfers", b.handleTransfer)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second}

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
