// Package supervise runs a command under a lease, and sees to it that the
// command and its descendants are gone before the lease's validity is.
//
// On Unix three processes take part:
//
//	the wrapper    holds the lease, relays signals, and lends the terminal
//	  the guard    a second copy of the program, which starts and ends the command
//	    the command, with its descendants: its family
//
// Each leads or belongs to a different process group, so what kills or stops the
// wrapper's job misses the guard. The guard kills the family when the wrapper
// dies, or when the deadline passes that the wrapper moves on with each renewal.
// If the guard dies, the wrapper kills the family.
//
// On Linux both adopt orphans, so a descendant stays below them whatever becomes
// of its parent. Elsewhere the family is the command's process group, or on
// Windows a job object.
package supervise

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"
)

var (
	// ErrOverdue says that the command was stopped, or never started, because the
	// guard had not heard of a renewal in time.
	ErrOverdue = errors.New("the command was stopped, as the lease was about to run out")
	// ErrGuardDied says that the command was killed because its guard had been.
	ErrGuardDied = errors.New("the command was killed, as its guard process had died")
)

// A Lease is what supervision needs of a lock.
type Lease interface {
	// Context must end a [Supervisor.GracePeriod] before Until, at the latest.
	Context() context.Context
	// Until is the time before which nobody else can have the lock.
	Until() time.Time
}

// A Command inherits the program's directory and open files.
type Command struct {
	Path      string
	Args, Env []string
}

// An Exit says how a command ended.
type Exit struct {
	Status int
	Signal syscall.Signal // 0 unless a signal ended it

	hadTerminal bool // so the keyboard's signals went to the command alone
}

// A StartError is the system's refusal to run the command.
type StartError struct{ error }

func (e StartError) Unwrap() error { return e.error }

// A Supervisor runs one command. It takes over the program's signals and its
// child processes, so a program has only one.
type Supervisor struct {
	// OnSuspend is called before the program stops itself along with the command,
	// with the time within which it must be resumed.
	OnSuspend func(left time.Duration)
	// OnLinger is called if KILL has not ended the family, which Run then waits
	// for while the lease lasts.
	OnLinger func()

	patience time.Duration // from TERM to KILL
	margin   time.Duration // from KILL to the end of the validity
	signals  chan os.Signal
}

// New returns a supervisor for a lease that each renewal makes valid for that long.
func New(validity time.Duration) *Supervisor {
	return &Supervisor{
		OnSuspend: func(time.Duration) {},
		OnLinger:  func() {},
		patience:  validity / 5,
		margin:    validity / 10,
		signals:   make(chan os.Signal, 16),
	}
}

// GracePeriod is the time that stopping the command may take.
func (s *Supervisor) GracePeriod() time.Duration { return s.patience + s.margin }

// CatchSignals catches the signals that would end the program. The caller may
// receive them until it calls Run, which passes the rest to the command.
func (s *Supervisor) CatchSignals() <-chan os.Signal {
	catch(s.signals, endingSignals...)
	return s.signals
}

// catch leaves alone the signals that are ignored, as under nohup, so that the
// command inherits that.
func catch(into chan<- os.Signal, signals ...os.Signal) {
	for _, s := range signals {
		if !signal.Ignored(s) {
			signal.Notify(into, s)
		}
	}
}
