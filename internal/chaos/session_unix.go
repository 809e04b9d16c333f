//go:build unix

package chaos

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	canFreeze = true
	terminate = syscall.SIGTERM
	kill      = syscall.SIGKILL
)

// leadSession makes the command's descendants known by their session, which
// outlasts their parents and spans the process groups that they make.
func leadSession(cmd *exec.Cmd) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Setpgid = true, false
}

func (c *Command) includes(pid int) bool {
	session, err := unix.Getsid(pid)
	c.mu.Lock()
	defer c.mu.Unlock()
	return pid > 0 && err == nil && session == c.PID() && !c.gone
}

// session returns the live processes of the command. Where there is no /proc to
// list them, it returns the command's process group, as a negative number.
func (c *Command) session() (pids []int) {
	if _, err := os.Stat("/proc/self/stat"); err != nil {
		if syscall.Kill(-c.PID(), 0) != nil {
			return nil
		}
		return []int{-c.PID()}
	}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if session, err := unix.Getsid(pid); err == nil && session == c.PID() && !zombie(pid) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// zombie is needed in a container without an init, where the dead linger for ever.
func zombie(pid int) bool {
	status, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	return err != nil || bytes.Contains(status, []byte("\nState:\tZ")) && bytes.Contains(status, []byte("\nThreads:\t1\n"))
}

func (c *Command) signal(s syscall.Signal) {
	for _, target := range c.targets() {
		_ = syscall.Kill(target, s)
	}
}

// endedByTerm also knows the status that a shell gives to such an end.
func endedByTerm(state *os.ProcessState) bool {
	status := state.Sys().(syscall.WaitStatus)
	return status.Signaled() && status.Signal() == terminate || status.ExitStatus() == 128+int(terminate)
}

func freeze(pid int) error { return syscall.Kill(pid, syscall.SIGSTOP) }

func unfreeze(pid int) error {
	if err := syscall.Kill(pid, syscall.SIGCONT); !errors.Is(err, syscall.ESRCH) {
		return err
	}
	return nil
}
