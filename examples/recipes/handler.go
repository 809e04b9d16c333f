package recipes

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/quorum/quorum/redlock"
)

func saveHandler(locks *redlock.Coordinator, db *sql.DB) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		// Read first: no context interrupts a client that sends slowly.
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1<<20))
		if err != nil {
			http.Error(w, "could not read the document", http.StatusBadRequest)
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), 5*time.Second)
		defer cancel()

		id := r.PathValue("id")
		err = locks.Do(ctx, "document:"+id, func(ctx context.Context) error {
			return saveFenced(ctx, db, id, string(body))
		}, redlock.WithMaxHold(10*time.Second)) // For a driver that ignores ctx.
		switch {
		case errors.Is(err, redlock.ErrHeld):
			http.Error(w, "somebody else is saving this document", http.StatusConflict)
		case err != nil:
			http.Error(w, "the document may not have been saved", http.StatusServiceUnavailable)
		}
	}
}

func saveFenced(ctx context.Context, db *sql.DB, id, body string) error {
	fence, err := redlock.FromContext(ctx).Fence(ctx)
	if err != nil {
		return err
	}
	result, err := db.ExecContext(ctx,
		`UPDATE documents SET body = $1, fence = $2 WHERE id = $3 AND fence <= $2`,
		body, int64(fence), id)
	if err != nil {
		return err
	}
	if rows, err := result.RowsAffected(); err != nil || rows == 0 {
		return cmp.Or(err, errors.New("no such document, or a later holder has written it"))
	}
	return nil
}

func readyHandler(locks *redlock.Coordinator) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), 800*time.Millisecond)
		defer cancel()

		w.Header().Set("Content-Type", "application/json")
		if locks.Ready(ctx) != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_ = json.NewEncoder(w).Encode(locks.Nodes())
	}
}
