package chaos

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
)

// Windows has neither sessions nor these signals. A command is its own process
// alone, and can only be killed.
const (
	canFreeze = false
	terminate = syscall.SIGKILL
	kill      = syscall.SIGKILL
)

func leadSession(*exec.Cmd) {}

func (c *Command) includes(pid int) bool { return pid == c.PID() }

func (c *Command) session() []int {
	if c.hasExited() {
		return nil
	}
	return []int{c.PID()}
}

func (c *Command) signal(s syscall.Signal) { _ = c.cmd.Process.Signal(s) }

func endedByTerm(*os.ProcessState) bool { return true }

func freeze(int) error   { return errors.ErrUnsupported }
func unfreeze(int) error { return errors.ErrUnsupported }
