//go:build unix

package supervise

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

var (
	// endingSignals end the wait for the lock. Later they go to the command.
	endingSignals = []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM}
	// otherSignals are caught only while the command runs. Left alone, some would
	// stop the wrapper, and its renewals, under a command that runs on.
	otherSignals = []os.Signal{
		syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGWINCH,
		syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU,
	}
)

// relay passes on a signal that the wrapper has received.
func (j *job) relay(s syscall.Signal) {
	switch s {
	case syscall.SIGCONT:
		j.resume()
	case syscall.SIGTTIN, syscall.SIGTTOU, syscall.SIGTSTP:
		if s != syscall.SIGTSTP && j.tty.returnToPipeline() {
			return
		}
		j.relayedStop = true
		j.order(order{Signal: syscall.SIGTSTP})
	default:
		j.order(order{Signal: s})
	}
}

// stopped makes the command's stop look to the shell like that of its own job.
func (j *job) stopped(by syscall.Signal) {
	if by == syscall.SIGTTIN || by == syscall.SIGTTOU {
		// Continuing the command would cancel a Ctrl-Z that is on its way to it.
		if j.tty.wanted = true; j.tty.isOurs() && !j.relayedStop {
			j.resume()
			return
		}
	}
	switch {
	case j.tty.file == nil, by == syscall.SIGSTOP && !j.tty.lent && !j.relayedStop:
		// Whoever stopped the command will continue it. Renewal goes on.
	case !underJobControl():
		// Nobody could resume the wrapper, so Ctrl-Z does nothing, as is usual there.
		if by == syscall.SIGTSTP {
			j.resume()
		}
	default:
		j.suspend()
	}
}

// suspend stops the wrapper. Renewal stops with it, so the guard takes over.
func (j *job) suspend() {
	j.tty.reclaim()
	j.order(order{})
	j.OnSuspend(time.Until(j.lease.Until()) - j.GracePeriod())
	// A script or a pipeline around the wrapper has seen no Ctrl-Z, unless the wrapper has.
	target := -syscall.Getpgrp()
	if j.relayedStop {
		target = os.Getpid()
	}
	_ = syscall.Kill(target, syscall.SIGSTOP)
}

func (j *job) resume() {
	if j.lease.Context().Err() == nil {
		j.relayedStop = false
		if j.leader != 0 {
			j.tty.lendIfWanted(j.leader)
		}
		j.order(order{Signal: syscall.SIGCONT})
	}
}

// PassOn ends the program by the Ctrl-C that ended the command, if one did. A shell
// leaves its loop or script only if it saw the signal, and its child died of it.
func (e Exit) PassOn() {
	session, _ := unix.Getsid(0)
	if e.Signal != syscall.SIGINT || session == os.Getpid() || !InForeground(os.Stdin) && !InForeground(os.Stderr) {
		return
	}
	target := os.Getpid()
	if e.hadTerminal {
		target = -syscall.Getpgrp()
	}
	signal.Reset(syscall.SIGINT)
	_ = syscall.Kill(target, syscall.SIGINT)
	time.Sleep(settleTime) // another thread may take the signal
}
