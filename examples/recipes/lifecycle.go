package recipes

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/quorum/quorum/redlock"
)

func serve(ctx context.Context, server *http.Server, listener net.Listener, locks *redlock.Coordinator) (err error) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err = <-failed:
	case <-ctx.Done():
	}

	// Requests finish first, as they may still need locks.
	draining, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	err = errors.Join(err, server.Shutdown(draining))

	// Other work is cancelled, and each name is freed once its work has stopped.
	unwinding, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	return errors.Join(err, locks.Shutdown(unwinding))
}

func enqueueExport(ctx context.Context, locks *redlock.Coordinator, publish func(handle string) error) error {
	lease, err := locks.TryLock(ctx, "export")
	if err != nil {
		return err // ErrHeld: an export is queued or running.
	}
	handle, err := lease.Detach(ctx, 10*time.Minute) // The longest wait in the queue.
	if err != nil {
		return errors.Join(err, lease.Unlock(ctx))
	}
	if err = publish(handle); err != nil {
		// Take the lock back, so that the name is free now and not in 10 minutes.
		cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		if lease, resumeErr := locks.Resume(cleanup, handle); resumeErr == nil {
			_ = lease.Unlock(cleanup)
		}
	}
	return err
}

func consumeExport(ctx context.Context, locks *redlock.Coordinator, handle string) (redeliver bool, err error) {
	lease, err := locks.Resume(ctx, handle)
	if err != nil {
		// A handle that is used, lapsed or garbled will never work.
		return !errors.Is(err, redlock.ErrLost) && !errors.Is(err, redlock.ErrInvalid), err
	}
	return false, lease.Run(ctx, work)
}
