//go:build unix

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// settleTime lets what a command leaves behind finish a last write, or detach.
const settleTime = 100 * time.Millisecond

var (
	// endingSignals end the wait for the lock. Later they go to the command.
	endingSignals = []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM}
	// otherSignals are caught only while the command runs. Left alone, some would
	// stop the wrapper, and its renewals, under a command that runs on.
	otherSignals = []os.Signal{
		syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGWINCH,
		syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU, syscall.SIGCONT,
	}
)

// execute runs cmd as the leader of a new process group, and returns once that
// group is gone.
func (w *watch) execute(cmd *exec.Cmd) error {
	// The parent whose death the kernel reports to the command is this thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	guard, err := startGuard()
	if err != nil {
		return exitError{exitCannotRun, fmt.Errorf("starting the command's guard: %w", err)}
	}
	defer guard.dismiss()
	if w.lease.Context().Err() != nil {
		return nil
	}

	w.listen(otherSignals...)
	tty := openTerminal(w.signals)
	defer tty.close()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	dieWithParent(cmd.SysProcAttr)
	tty.lendAtStart(cmd.SysProcAttr)
	if err := cmd.Start(); err != nil {
		return cannotRun(cmd.Args[0], err)
	}

	job := &job{watch: w, leader: cmd.Process.Pid, tty: tty, guard: guard, changes: make(chan syscall.WaitStatus, 1)}
	job.armGuard()
	go job.reap()
	status := job.supervise()
	job.stop()
	if status.Exited() && w.lease.Context().Err() == nil {
		return exitError{status: status.ExitStatus()}
	}
	tty.restoreModes()
	return signalledError{status.Signal(), tty.lent}
}

// A job is a running command with its descendants.
type job struct {
	*watch
	leader  int // the command's pid, which is also its group's
	tty     *terminal
	guard   *guardProcess
	changes chan syscall.WaitStatus // its stops, then its end

	relayedStop bool // the command is stopping because the wrapper was asked to
}

// reap stands in for cmd.Wait, which does not report stops.
func (j *job) reap() {
	for {
		var status syscall.WaitStatus
		if _, err := syscall.Wait4(j.leader, &status, syscall.WUNTRACED, nil); errors.Is(err, syscall.EINTR) {
			continue
		}
		if j.changes <- status; status.Exited() || status.Signaled() {
			return
		}
	}
}

// supervise returns when the command or the lease has ended.
func (j *job) supervise() syscall.WaitStatus {
	for {
		select {
		case <-j.lease.Context().Done():
			return 0
		case <-j.renewed:
			j.armGuard()
		case received := <-j.signals:
			j.relay(received.(syscall.Signal))
		case status := <-j.changes:
			if status.Exited() || status.Signaled() {
				return status
			}
			j.stopped(status.StopSignal())
		}
	}
}

// armGuard sets the guard a little behind the wrapper's own KILL.
func (j *job) armGuard() { j.guard.arm(j.leader, j.lease.Until().Add(-j.margin/2)) }

func (j *job) send(s syscall.Signal) { _ = syscall.Kill(-j.leader, s) }

func (j *job) relay(s syscall.Signal) {
	switch s {
	case syscall.SIGCONT:
		j.resume()
	case syscall.SIGTTIN, syscall.SIGTTOU, syscall.SIGTSTP:
		if s != syscall.SIGTSTP && j.tty.returnToPipeline() {
			return
		}
		j.relayedStop = true
		j.send(syscall.SIGTSTP)
	default:
		j.send(s)
	}
}

// stopped makes the command's stop look to the shell like that of its own job.
func (j *job) stopped(by syscall.Signal) {
	if by == syscall.SIGTTIN || by == syscall.SIGTTOU {
		if j.tty.wanted = true; j.tty.isOurs() {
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
	if inForeground(os.Stderr) {
		left := time.Until(j.lease.Until()) - j.patience - j.margin
		fmt.Fprintf(os.Stderr, "\nredlock: resume within %s, or the lock is lost and the command killed\n", brief(left))
	}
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
		j.tty.lendIfWanted(j.leader)
		j.send(syscall.SIGCONT)
	}
}

// stop ends whatever is left of the job, before the lease's validity does.
func (j *job) stop() {
	left := family{j.leader}
	j.armGuard()
	deadline := time.Now().Add(j.patience)
	if latest := j.lease.Until().Add(-j.margin); latest.Before(deadline) {
		deadline = latest
	}
	if j.lease.Context().Err() == nil && left.awaitEnd(time.Now().Add(min(settleTime, time.Until(deadline)/2))) {
		return
	}
	if time.Now().Before(deadline) {
		left.send(syscall.SIGTERM)
		left.send(syscall.SIGCONT)
	}
	if !left.awaitEnd(deadline) {
		left.send(syscall.SIGKILL)
		left.awaitEnd(time.Now().Add(j.margin))
	}
}

// passOn ends the wrapper by the same Ctrl-C as the command. A shell leaves its
// loop or script only if it saw the signal, and its child died of it.
func (e signalledError) passOn() {
	session, _ := unix.Getsid(0)
	if e.signal != syscall.SIGINT || session == os.Getpid() || !inForeground(os.Stdin) && !inForeground(os.Stderr) {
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
