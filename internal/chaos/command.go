package chaos

import (
	"context"
	"errors"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/quorum/quorum/internal/history"
)

// A Command is a process that the harness started, with its descendants: on
// Unix, a session. Only these are ever signalled, whatever pid a history names.
type Command struct {
	cmd    *exec.Cmd
	exited chan struct{}
	err    error

	mu   sync.Mutex
	gone bool // so its id may be somebody else's by now
}

// Start runs cmd with the harness's variables. It drops those that log in to
// the user's own nodes, which would fail on these.
func (h *Harness) Start(cmd *exec.Cmd) (*Command, error) {
	cmd.Env = append(slices.DeleteFunc(cmd.Environ(), func(entry string) bool {
		key, _, _ := strings.Cut(entry, "=")
		return key == "REDLOCK_USER" || key == "REDLOCK_PASSWORD" || strings.HasPrefix(key, "REDLOCK_TLS_")
	}), h.Env()...)
	// A descendant that keeps the output open must not hide the command's end.
	cmd.WaitDelay = time.Second
	leadSession(cmd)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	c := &Command{cmd: cmd, exited: make(chan struct{})}
	go func() {
		defer close(c.exited)
		if err := cmd.Wait(); !errors.Is(err, exec.ErrWaitDelay) {
			c.err = err
		}
		c.running()
	}()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.commands = append(h.commands, c)
	return c, nil
}

// PID returns the id of the command's own process.
func (c *Command) PID() int { return c.cmd.Process.Pid }

// Exited is closed once the command's own process has ended.
func (c *Command) Exited() <-chan struct{} { return c.exited }

// Stop sends TERM to what is left of the command, and KILL after the grace
// period. It returns how the command failed; to end by that TERM is no failure.
func (c *Command) Stop(grace time.Duration) error {
	endedAlone := c.hasExited()
	c.signal(terminate)
	_ = retry(context.Background(), grace, c.errIfRunning)
	obeyed := c.hasExited() || !c.running()
	c.Kill()
	switch {
	case !obeyed:
		return errors.New("it still ran " + grace.String() + " after TERM, and was killed")
	case !endedAlone && endedByTerm(c.cmd.ProcessState):
		return nil
	default:
		return c.err
	}
}

// Kill ends the command and its descendants, frozen or not.
func (c *Command) Kill() {
	_ = retry(context.Background(), patience, func() error {
		c.signal(kill) // again, in case one was forking
		return c.errIfRunning()
	})
	<-c.exited
}

func (c *Command) hasExited() bool {
	select {
	case <-c.exited:
		return true
	default:
		return false
	}
}

func (c *Command) errIfRunning() error {
	if c.running() {
		return errors.New("still running")
	}
	return nil
}

func (c *Command) running() bool { return len(c.targets()) > 0 }

// targets returns what to signal in order to reach every process of the command.
func (c *Command) targets() []int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.gone {
		return nil
	}
	targets := c.session()
	c.gone = len(targets) == 0
	return targets
}

// ErrNoHolder is why nothing could be frozen.
var ErrNoHolder = errors.New("no process of the command was seen holding a lock")

// stopping is how long a process gets to stop after the signal.
const stopping = 2 * time.Millisecond

// FreezeHolder stops a process of a command while it holds a lock, until thaw is
// called. It looks for one for as long as the limit. thaw is never nil.
func (h *Harness) FreezeHolder(ctx context.Context, limit time.Duration) (holder history.Call, thaw func() error, err error) {
	thaw = func() error { return nil }
	if !canFreeze {
		return holder, thaw, errors.Join(ErrNoHolder, errors.ErrUnsupported)
	}
	commands := snapshot(h, &h.commands)
	ours := func(pid int) bool {
		return slices.ContainsFunc(commands, func(c *Command) bool { return c.includes(pid) })
	}
	// A hold may be far shorter than it takes to read of it, so this stops a
	// process that has held a lock, and only then looks whether it holds one.
	for deadline := time.Now().Add(limit); time.Now().Before(deadline) && sleep(ctx, stopping); {
		log, err := h.Log()
		if err != nil {
			return holder, thaw, err
		}
		suspect, found := log.Last(func(c *history.Call) bool { return holding(c) && ours(c.PID) })
		if !found {
			suspect, found = log.Last(func(c *history.Call) bool { return time.Since(c.Granted) < pollInterval && ours(c.PID) })
		}
		from, pid := time.Now(), suspect.PID
		if !found || freeze(pid) != nil {
			continue
		}
		time.Sleep(stopping)
		_, err = h.Log()
		if holder, found = log.Last(func(c *history.Call) bool { return c.PID == pid && holding(c) }); found && err == nil {
			end := h.Note(history.Fault{What: Freeze.Name, Effect: history.Paused, Client: holder.ID.Client, PID: pid, From: from})
			return holder, sync.OnceValue(func() error {
				defer end()
				if !ours(pid) {
					return nil // it was killed meanwhile
				}
				return unfreeze(pid)
			}), nil
		}
		if err = errors.Join(err, unfreeze(pid)); err != nil {
			return holder, thaw, err
		}
	}
	return holder, thaw, ErrNoHolder
}

func holding(c *history.Call) bool {
	return !c.Granted.IsZero() && c.Ended.IsZero() && c.Until.After(time.Now())
}
