//go:build unix

package supervise

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"
)

// Run runs command in a process group of its own, and returns once its family is
// gone. It stops the family when the lease ends, and its results then mean
// nothing. Past the lease's validity, it stops waiting for what KILL cannot end.
func (s *Supervisor) Run(lease Lease, command Command) (Exit, error) {
	adoptOrphans()
	j := &job{Supervisor: s, lease: lease}
	socket, err := j.startGuard()
	if err != nil {
		return Exit{}, fmt.Errorf("starting the command's guard: %w", err)
	}
	defer socket.Close()
	if lease.Context().Err() != nil {
		return Exit{}, nil
	}

	catch(s.signals, otherSignals...)
	catch(s.signals, syscall.SIGCONT)
	j.tty = openTerminal(s.signals)
	defer j.tty.close()
	_ = j.orders.Encode(brief{command, j.tty.lendAtStart(), s.patience, s.margin, j.deadline()})

	exit, err := j.supervise()
	if exit.Signal != 0 || err != nil || lease.Context().Err() != nil {
		j.tty.restoreModes()
	}
	exit.hadTerminal = j.tty.lent
	return exit, err
}

// A job is the wrapper's view of a running command.
type job struct {
	*Supervisor
	lease Lease
	tty   *terminal

	orders    *gob.Encoder
	reports   <-chan report
	guardGone chan struct{}

	leader      int  // the command's pid, which is also its group's
	relayedStop bool // the command is stopping because the wrapper was asked to
}

func (j *job) startGuard() (socket *os.File, err error) {
	path, err := ownExecutable()
	if err != nil {
		return nil, err
	}
	socket, theirs, err := newSocketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	// The guard stays in the wrapper's session, or the command could not use the terminal.
	pid, err := syscall.ForkExec(path, []string{guardName}, &syscall.ProcAttr{
		Env:   append([]string{fmt.Sprint(socketVariable, "=", theirs.Fd())}, os.Environ()...),
		Files: []uintptr{0, 1, 2},
		Sys:   &syscall.SysProcAttr{Setpgid: true},
	})
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	j.orders, j.reports, j.guardGone = gob.NewEncoder(socket), receive[report](gob.NewDecoder(socket)), make(chan struct{})
	go j.keepAwake(pid)
	return socket, nil
}

// keepAwake continues the guard whenever it is stopped, until it has ended.
func (j *job) keepAwake(guard int) {
	defer close(j.guardGone)
	for {
		var status syscall.WaitStatus
		switch _, err := syscall.Wait4(guard, &status, syscall.WUNTRACED, nil); {
		case errors.Is(err, syscall.EINTR):
		case err != nil, status.Exited(), status.Signaled():
			return
		default:
			_ = syscall.Kill(guard, syscall.SIGCONT)
		}
	}
}

func (j *job) deadline() instant { return instantOf(j.lease.Until().Add(-j.margin)) }

// order sends o with the present deadline. If the guard is dead, the end of its
// reports says so.
func (j *job) order(o order) {
	o.Deadline = j.deadline()
	_ = j.orders.Encode(o)
}

func (j *job) supervise() (Exit, error) {
	// A renewal comes at least the patience before the deadline, so at this pace
	// the guard hears of it in good time.
	tick := time.Tick(j.patience / 8)
	leaseEnded := j.lease.Context().Done()
	var validityEnded <-chan time.Time
	for {
		select {
		case <-tick:
			j.order(order{})
		case <-leaseEnded:
			j.order(order{Stop: true})
			tick, leaseEnded, validityEnded = nil, nil, time.After(max(time.Until(j.lease.Until()), j.margin))
		case <-validityEnded:
			return Exit{}, nil
		case received := <-j.signals:
			j.relay(received.(syscall.Signal))
		case r, guardLives := <-j.reports:
			if !guardLives {
				j.killOrphans()
				return Exit{Signal: syscall.SIGKILL}, ErrGuardDied
			}
			if r.Event >= refused {
				return r.outcome()
			}
			j.handle(r)
		}
	}
}

func (j *job) handle(r report) {
	switch r.Event {
	case started:
		j.leader = r.Pid
	case stopped:
		j.stopped(r.Signal)
	case signalled:
		j.relay(r.Signal)
	case lingering:
		j.OnLinger()
	}
}

func (r report) outcome() (Exit, error) {
	switch {
	case r.Event == refused:
		return Exit{}, StartError{r.Errno}
	case r.Event == overdue:
		return Exit{}, ErrOverdue
	case r.Status.Signaled():
		return Exit{Signal: r.Status.Signal()}, nil
	}
	return Exit{Status: r.Status.ExitStatus()}, nil
}

// killOrphans ends the family that a dead guard has left to the wrapper. It spares
// the wrapper's own group, which may hold children from before a shell's exec.
func (j *job) killOrphans() {
	<-j.guardGone // By now its children have been adopted.
	orphans := family{leader: j.leader, changed: func(syscall.WaitStatus) {}, spared: syscall.Getpgrp(), groupGone: j.leader == 0}
	if !orphans.kill(j.margin, time.Sleep) {
		j.OnLinger()
		for orphans.send(syscall.SIGKILL) && time.Now().Before(j.lease.Until()) {
			time.Sleep(j.margin)
		}
	}
}
