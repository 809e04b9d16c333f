//go:build unix

package main

import (
	"fmt"
	"io"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A guardProcess is a second copy of this program. It kills the command when
// the wrapper cannot, because it has been killed or stopped itself.
type guardProcess struct {
	cmd    *exec.Cmd
	orders io.Writer
}

func startGuard() (*guardProcess, error) {
	path, err := ownExecutable()
	if err != nil {
		return nil, err
	}
	// In a session of its own, it is out of reach of whatever hits the wrapper's group.
	cmd := &exec.Cmd{Path: path, Args: []string{guardName}, Dir: "/", SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
	orders, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	return &guardProcess{cmd, orders}, cmd.Start()
}

// arm has the guard kill group at deadline, unless it is armed again by then.
func (g *guardProcess) arm(group int, deadline time.Time) {
	// In this order, a pause between the readings can only bring the deadline forward.
	now := sharedClock()
	fmt.Fprintln(g.orders, group, int64(now+time.Until(deadline)))
}

func (g *guardProcess) dismiss() {
	_ = g.cmd.Process.Kill()
	_ = g.cmd.Wait()
}

// sharedClock is monotonic and, unlike Go's, reads the same in every process.
func sharedClock() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now)
	return time.Duration(now.Nano())
}

// guard is the main function of a guardProcess. Its input ends with the wrapper.
func guard() {
	signal.Ignore(endingSignals...)
	type order struct {
		group    int
		deadline time.Duration
	}
	orders := make(chan order)
	go func() {
		defer close(orders)
		for {
			var o order
			if _, err := fmt.Scanln(&o.group, &o.deadline); err != nil {
				return
			}
			orders <- o
		}
	}()

	current, alive := <-orders
	if !alive || current.group <= 1 { // to kill(2), 0 and 1 are not groups
		return
	}
	doomed := family{current.group}
	for alive {
		select {
		case current, alive = <-orders:
		case <-time.After(current.deadline - sharedClock()):
			alive = false
		}
	}
	doomed.send(syscall.SIGKILL)
}
