//go:build unix

package supervise

import (
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A family is a command with those of its descendants that have not left for a
// session of their own, as daemons do. It is seen from an ancestor that adopts
// orphans, and it reaps all of that process's children.
type family struct {
	leader  int                      // the command's pid, which is also its group's
	changed func(syscall.WaitStatus) // is told of the command's stops and of its end
	spared  int                      // a process group that is not of the family, or 0

	groupGone bool // so the leader's number may be in use again
}

// A process is a descendant of this one.
type process struct {
	pid, parent, group, session int
	zombie                      bool
}

// reap collects the children that have ended, and reports whether any are left.
func (f *family) reap() bool {
	for {
		var status syscall.WaitStatus
		switch pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WUNTRACED, nil); {
		case errors.Is(err, syscall.EINTR):
		case pid <= 0:
			return err == nil
		case pid == f.leader && !f.groupGone:
			f.changed(status)
		}
	}
}

// send sends each of signals to the family, and reports whether any of it is left.
//
// A walk over the processes is no snapshot: one that forks and exits meanwhile
// hides its child. But every member descends from a child of this process, and
// children are reaped only before the walk. So that child is seen, if only as a
// zombie, and the family is not taken for gone.
func (f *family) send(signals ...syscall.Signal) (left bool) {
	reached := map[int]bool{}
	reach := func(target int) {
		if !reached[target] {
			for _, s := range signals {
				_ = syscall.Kill(target, s)
			}
		}
		reached[target] = true
	}
	if f.reap() {
		session, _ := unix.Getsid(0)
		for p := range descendants {
			if p.session == session && p.group != f.spared {
				reach(p.target())
				left = left || !p.zombie || p.parent == os.Getpid()
			}
		}
	}
	// The command's own group can be reached even where processes cannot be listed.
	f.groupGone = f.groupGone || errors.Is(syscall.Kill(-f.leader, 0), syscall.ESRCH)
	if !f.groupGone && !reached[-f.leader] {
		reach(-f.leader)
		return true
	}
	return left
}

// target returns the argument of kill(2) that reaches p. That is its group, since
// no fork can slip past a signal to a group, unless p has joined a supervisor's.
func (p process) target() int {
	parentsGroup, _ := syscall.Getpgid(os.Getppid())
	if p.group <= 1 || p.group == syscall.Getpgrp() || p.group == parentsGroup {
		return p.pid
	}
	return -p.group
}

// kill sends KILL again and again, since members may fork into new groups
// meanwhile. It reports whether the family was gone within limit.
func (f *family) kill(limit time.Duration, pause func(time.Duration)) bool {
	for end := now() + instant(limit); f.send(syscall.SIGKILL); pause(time.Millisecond) {
		if end.left() <= 0 {
			return false
		}
	}
	return true
}
