package recipes

import (
	"context"
	"errors"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/quorum/quorum/redlock"
	"github.com/quorum/quorum/redlock/redlocktest"
)

func TestShutdownFinishesRequestsAndFreesTheNamesOfOtherWork(t *testing.T) {
	// With this TTL, only a release frees a name while the test runs.
	locks := redlocktest.New(t, redlock.WithTTL(time.Minute), redlock.WithNodeTimeout(3*time.Second))
	process := must(locks.Connect())
	ctx, terminate := context.WithCancel(t.Context())
	defer terminate()

	background := must(process.Lock(ctx, "background"))
	go func() {
		_ = background.Run(context.Background(), func(ctx context.Context) error {
			<-ctx.Done()
			time.Sleep(time.Millisecond)
			return nil
		})
	}()

	// The request asks for its lock only once the shutdown has begun.
	work = func(ctx context.Context) error { return ctx.Err() }
	draining := make(chan struct{})
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		terminate()
		<-draining
		if err := sendInvoice(r.Context(), process); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})}
	server.RegisterOnShutdown(func() { close(draining) })
	listener, served := must(net.Listen("tcp", "127.0.0.1:0")), make(chan error, 1)
	go func() { served <- serve(ctx, server, listener, process) }()

	response, err := http.Get("http://" + listener.Addr().String())
	check(t, err)
	check(t, response.Body.Close())
	wantStatus(t, response.StatusCode, http.StatusOK)
	check(t, <-served)
	if isHeld(locks, "background") {
		t.Error("the name of the background work is still held")
	}
}

// enqueue runs a producer that then exits, and returns its message.
func enqueue(t *testing.T, locks *redlocktest.Fixture) (handle string) {
	t.Helper()
	producer := must(locks.Connect())
	check(t, enqueueExport(t.Context(), producer, func(message string) error { handle = message; return nil }))
	check(t, producer.Close())
	return handle
}

func TestAQueuedExportKeepsItsNameAndRunsOnce(t *testing.T) {
	inFakeTime(t, func(t *testing.T, locks *redlocktest.Fixture) {
		runs, handle := countRuns(nil), enqueue(t, locks)
		time.Sleep(time.Minute)
		if err := enqueueExport(t.Context(), locks.Coordinator, func(string) error { return nil }); !errors.Is(err, redlock.ErrHeld) {
			t.Errorf("a second export: got %v, want ErrHeld", err)
		}
		for delivery, want := range []error{nil, redlock.ErrLost} {
			if redeliver, err := consumeExport(t.Context(), must(locks.Connect()), handle); redeliver || !errors.Is(err, want) {
				t.Errorf("delivery %d: got %v and %v, want no redelivery and %v", delivery, redeliver, err, want)
			}
		}
		wantRuns(t, runs, 1)
		if isHeld(locks, "export") {
			t.Error("the name is still held")
		}
	})
}

func TestOnlyAMessageThatMayYetWorkIsRedelivered(t *testing.T) {
	inFakeTime(t, func(t *testing.T, locks *redlocktest.Fixture) {
		runs, handle := countRuns(nil), enqueue(t, locks)
		closed := must(locks.Connect())
		check(t, closed.Close())
		if redeliver, err := consumeExport(t.Context(), closed, handle); !redeliver {
			t.Errorf("a worker that is shutting down dropped the message: %v", err)
		}
		time.Sleep(11 * time.Minute)
		for message, want := range map[string]error{handle: redlock.ErrLost, "garbled": redlock.ErrInvalid} {
			if redeliver, err := consumeExport(t.Context(), locks.Coordinator, message); redeliver || !errors.Is(err, want) {
				t.Errorf("%s: got %v and %v, want no redelivery and %v", message, redeliver, err, want)
			}
		}
		wantRuns(t, runs, 0)
	})
}

func TestAnExportThatCannotBeQueuedFreesItsName(t *testing.T) {
	inFakeTime(t, func(t *testing.T, locks *redlocktest.Fixture) {
		full := errors.New("the queue is full")
		if err := enqueueExport(t.Context(), locks.Coordinator, func(string) error { return full }); !errors.Is(err, full) {
			t.Errorf("got %v, want the queue's error", err)
		}
		if isHeld(locks, "export") {
			t.Error("the name is still held")
		}
	})
}
