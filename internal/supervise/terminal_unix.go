//go:build unix

package supervise

import (
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

const terminalPath = "/dev/tty"

// A terminal is the controlling terminal, if there is one. Only its foreground
// group may read it, and the command is in a group of its own, so the wrapper
// lends it the foreground: from the start if it looks interactive, and otherwise
// once it tries to read, since a pager in the same pipeline needs it too.
type terminal struct {
	file    *os.File
	signals chan<- os.Signal
	modes   *term.State // from before the first loan
	wanted  bool        // by the command
	lent    bool
}

func openTerminal(signals chan<- os.Signal) *terminal {
	file, _ := os.Open(terminalPath)
	return &terminal{file: file, signals: signals, wanted: term.IsTerminal(syscall.Stdin) && term.IsTerminal(syscall.Stdout)}
}

func (t *terminal) close() {
	t.reclaim()
	// While it is caught, a write from the background would be retried for ever.
	signal.Ignore(syscall.SIGTTOU)
	_ = t.file.Close()
}

func (t *terminal) isOurs() bool { return InForeground(t.file) }

// lendAtStart reports whether the command is to start in the foreground.
func (t *terminal) lendAtStart() bool {
	if t.wanted && t.isOurs() {
		t.beginLoan()
	}
	return t.lent
}

func (t *terminal) lendIfWanted(group int) {
	if t.wanted && t.isOurs() {
		t.beginLoan()
		t.setForeground(group)
	}
	// While the wrapper was stopped, the shell may have taken the terminal back.
	t.lent = foregroundGroup(t.file) == group
}

func (t *terminal) beginLoan() {
	if t.lent = true; t.modes == nil {
		t.modes, _ = term.GetState(int(t.file.Fd()))
	}
}

func (t *terminal) reclaim() {
	if t.onLoan() {
		t.setForeground(syscall.Getpgrp())
	}
	t.lent = false
}

// onLoan is false also if the shell took the terminal while the wrapper was
// stopped. Taking it from a shell can log the user out.
func (t *terminal) onLoan() bool {
	shell, _ := syscall.Getpgid(os.Getppid())
	return t.lent && (shell == syscall.Getpgrp() || shell != foregroundGroup(t.file))
}

// returnToPipeline serves a process of the wrapper's own group that was stopped
// for using the terminal. It reports false if the whole job is in the background.
func (t *terminal) returnToPipeline() bool {
	if t.reclaim(); !t.isOurs() {
		return false
	}
	t.wanted = false
	_ = syscall.Kill(-syscall.Getpgrp(), syscall.SIGCONT)
	return true
}

// restoreModes cleans up after an editor that was killed in raw mode.
func (t *terminal) restoreModes() {
	if t.onLoan() && t.modes != nil {
		t.setForeground(syscall.Getpgrp())
		_ = term.Restore(int(t.file.Fd()), t.modes)
	}
}

func (t *terminal) setForeground(group int) {
	// From the background, this is allowed only to those who ignore SIGTTOU.
	signal.Ignore(syscall.SIGTTOU)
	defer signal.Notify(t.signals, syscall.SIGTTOU)
	_ = unix.IoctlSetPointerInt(int(t.file.Fd()), unix.TIOCSPGRP, group)
}

// foregroundGroup returns 0 unless file is the controlling terminal.
func foregroundGroup(file *os.File) int {
	group, _ := unix.IoctlGetInt(int(file.Fd()), unix.TIOCGPGRP)
	return group
}

// InForeground reports whether file is the controlling terminal, and the
// program's job has its foreground.
func InForeground(file *os.File) bool { return foregroundGroup(file) == syscall.Getpgrp() }

// underJobControl reports whether a shell has given the wrapper's job a group
// of its own, as it does if it can resume jobs.
func underJobControl() bool {
	session, _ := unix.Getsid(0)
	return session != syscall.Getpgrp()
}
