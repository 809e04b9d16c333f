package testbed

import (
	"os/exec"
	"runtime"
	"testing"
)

// Process is a child that ends with its test. On Linux it also dies with a
// test binary that crashes or is killed.
type Process struct {
	tb     testing.TB
	cmd    *exec.Cmd
	exited chan struct{}
}

// Spawn starts cmd, whose SysProcAttr it sets.
func Spawn(tb testing.TB, cmd *exec.Cmd) *Process {
	tb.Helper()
	p := &Process{tb: tb, cmd: cmd, exited: make(chan struct{})}
	cmd.SysProcAttr = dieWithParent()
	started := make(chan error)
	go func() {
		// To the kernel the parent is the thread that forked, so it must last.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		started <- cmd.Start()
		_ = cmd.Wait()
	}()
	must(tb, <-started)
	tb.Cleanup(p.Kill)
	return p
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Kill ends the process, paused or not, and returns once it is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // fails only if it has ended already
	<-p.exited
}

// Pause freezes the process with SIGSTOP. The kernel still accepts its
// connections and buffers what they carry.
func (p *Process) Pause() {
	p.tb.Helper()
	must(p.tb, freeze(p.cmd.Process))
}

// Resume undoes Pause.
func (p *Process) Resume() {
	p.tb.Helper()
	must(p.tb, thaw(p.cmd.Process))
}
