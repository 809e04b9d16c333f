package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/quorum/quorum/redlock"
)

// guardName is the argv[0] that makes this program a guard. It lacks "redlock",
// so that killing the wrappers by name spares their guards.
const guardName = "lease-guard"

// A signalledError says that a signal ended the command, or the wait for the lock.
type signalledError struct {
	signal      syscall.Signal
	hadTerminal bool // so the keyboard's signals went to the command alone
}

func (e signalledError) Error() string { return e.signal.String() }

// A watch is what the supervision of a command needs to know of its lease.
type watch struct {
	lease    *redlock.Lease
	patience time.Duration // from TERM to KILL
	margin   time.Duration // from KILL to the end of the validity
	renewed  chan struct{}
	signals  chan os.Signal
}

func newWatch(ttl time.Duration) *watch {
	return &watch{patience: ttl / 5, margin: ttl / 10, renewed: make(chan struct{}, 1), signals: make(chan os.Signal, 16)}
}

func (w *watch) observe(_ context.Context, event redlock.Event) {
	if event.Type == redlock.EventRenewal && event.Err == nil {
		select {
		case w.renewed <- struct{}{}:
		default:
		}
	}
}

// listen leaves alone the signals that are ignored, as under nohup, so that the
// command inherits that.
func (w *watch) listen(signals ...os.Signal) {
	for _, s := range signals {
		if !signal.Ignored(s) {
			signal.Notify(w.signals, s)
		}
	}
}
