//go:build unix

package supervise

import (
	"encoding/gob"
	"errors"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"
)

const (
	// guardName is the argv[0] that makes the program a guard. It lacks the tool's
	// name, so that killing the wrappers by name spares their guards.
	guardName = "lease-guard"
	// socketVariable gives the guard the number of its socket to the wrapper.
	socketVariable = "LEASE_GUARD_SOCKET"

	// settleTime lets what a command leaves behind finish a last write, or detach.
	settleTime = 100 * time.Millisecond
	// pollInterval bounds the delay in noticing an end that sends no SIGCHLD here.
	pollInterval = 10 * time.Millisecond
)

// ServeAsGuard must be the first call in main. It returns at once, unless the
// process was started as a guard. Then it does that job, and exits.
func ServeAsGuard() {
	if os.Args[0] != guardName {
		return
	}
	descriptor, err := strconv.Atoi(os.Getenv(socketVariable))
	if err != nil {
		os.Exit(1)
	}
	socket := privateFile(descriptor)
	g := &guard{reports: make(chan report, 16), signals: make(chan os.Signal, 16), children: make(chan os.Signal, 1)}
	go func() {
		decoder := gob.NewDecoder(socket)
		if decoder.Decode(&g.brief) == nil {
			g.orders = receive[order](decoder)
			g.reports <- g.run()
		}
		close(g.reports)
	}()
	encoder := gob.NewEncoder(socket)
	for r := range g.reports {
		_ = encoder.Encode(r) // If the wrapper is dead, the end of the orders says so.
	}
	os.Exit(0)
}

// A guard is the state of the guard process. One goroutine owns it.
type guard struct {
	brief
	orders            <-chan order
	reports           chan report
	signals, children chan os.Signal

	family   family
	exited   bool // the command has, with status
	status   syscall.WaitStatus
	stopping bool // the wrapper has ordered it
}

// run starts the command, and returns the last report once the family is gone.
func (g *guard) run() report {
	// The parent whose death the kernel reports to the command is this thread.
	runtime.LockOSThread()
	adoptOrphans()
	signal.Notify(g.children, syscall.SIGCHLD)
	catch(g.signals, slices.Concat(endingSignals, otherSignals)...)

	if g.Deadline.left() <= 0 {
		return report{Event: overdue}
	}
	leader, err := g.start()
	if err != nil {
		errno, _ := errors.AsType[syscall.Errno](err)
		return report{Event: refused, Errno: errno}
	}
	g.family = family{leader: leader, changed: g.commandChanged}
	g.tell(report{Event: started, Pid: leader})

	for !g.exited && !g.stopping && g.Deadline.left() > 0 {
		g.handleEvent(g.Deadline.left())
	}
	late := !g.exited && !g.stopping
	g.endFamily()
	if late {
		return report{Event: overdue}
	}
	return report{Event: ended, Status: g.status}
}

func (g *guard) start() (pid int, err error) {
	attr := &syscall.SysProcAttr{Setpgid: true}
	dieWithParent(attr)
	if g.Foreground {
		tty, err := os.Open(terminalPath)
		if err != nil {
			return 0, err
		}
		defer tty.Close()
		attr.Foreground, attr.Ctty = true, int(tty.Fd())
	}
	return syscall.ForkExec(g.Command.Path, g.Command.Args, &syscall.ProcAttr{Env: g.Command.Env, Files: []uintptr{0, 1, 2}, Sys: attr})
}

// endFamily is as gentle as the deadline allows.
func (g *guard) endFamily() {
	if !g.stopping && g.awaitEnd(min(settleTime, g.Patience/2, g.Deadline.left()/2)) {
		return
	}
	if g.Deadline.left() > 0 {
		g.family.send(syscall.SIGTERM, syscall.SIGCONT)
		if g.awaitEnd(g.Patience) {
			return
		}
	}
	if !g.family.kill(g.Margin, g.handleEvent) {
		g.tell(report{Event: lingering})
		for g.family.send(syscall.SIGKILL) {
			g.handleEvent(time.Second)
		}
	}
}

// awaitEnd reports whether the family was gone within limit, and by the deadline.
func (g *guard) awaitEnd(limit time.Duration) bool {
	for end := now() + instant(limit); g.family.send(); {
		left := min(end, g.Deadline).left()
		if left <= 0 {
			return false
		}
		g.handleEvent(min(left, pollInterval))
	}
	return true
}

// handleEvent handles one event, if one comes within limit.
func (g *guard) handleEvent(limit time.Duration) {
	select {
	case o, wrapperLives := <-g.orders:
		if !wrapperLives {
			g.orders, g.Deadline = nil, now()
			return
		}
		g.Deadline, g.stopping = o.Deadline, g.stopping || o.Stop
		// Until the command is reaped, its number cannot be another group's.
		if o.Signal != 0 && !g.exited {
			_ = syscall.Kill(-g.family.leader, o.Signal)
		}
	case received := <-g.signals:
		// A command that signals its parent means the wrapper.
		g.tell(report{Event: signalled, Signal: received.(syscall.Signal)})
	case <-g.children:
		g.family.reap()
	case <-time.After(limit):
	}
}

func (g *guard) commandChanged(status syscall.WaitStatus) {
	if status.Exited() || status.Signaled() {
		g.exited, g.status = true, status
		return
	}
	g.tell(report{Event: stopped, Signal: status.StopSignal()})
}

// tell drops the report if the socket is full. The wrapper is then stopped, and
// waiting for it would make the guard miss the deadline.
func (g *guard) tell(r report) {
	select {
	case g.reports <- r:
	default:
	}
}
