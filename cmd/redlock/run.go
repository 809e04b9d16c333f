package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorum/quorum/internal/supervise"
	"github.com/quorum/quorum/redlock"
)

type runFlags struct {
	name                        string
	argv                        []string
	script                      string
	verbose, noFork, unlock     bool
	noWait, shared, exclusive   bool
	conflictStatus              uint8
	limit                       int
	semaphore                   bool
	wait, ttl, minHold, maxHold duration
	owner                       string
}

func newRunCommand(nodes *connection) *cobra.Command {
	f := &runFlags{ttl: duration{Duration: redlock.DefaultTTL}}
	cmd := &cobra.Command{
		Use:   "run [flags] NAME [--] COMMAND...",
		Short: "Run a command under a lock, like flock(1) across machines",
		Long: `Run a command under a lock, like flock(1) across machines.

The command sees REDLOCK_NAME, and REDLOCK_FENCE under an exclusive lock. If the
lock is failing, the command and its descendants get TERM and then KILL before
anybody else can have the lock.

Exit status: the command's own, or 128 + its signal; 1 held; 64 usage;
69 no quorum; 75 lock lost; 126 cannot run; 127 not found.`,
		Example: `  redlock run migrate -- ./migrate up
  redlock run -n --min-hold 5m nightly -- ./report.sh
  redlock run -w 30 --limit 4 encoders -c 'encode "$REDLOCK_SLOT"'`,
		Args: func(cmd *cobra.Command, args []string) error { return f.readArgs(cmd.Flags(), args) },
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd.Context(), nodes) },
	}
	cmd.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveDefault)
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.SetInterspersed(false)
	flags.StringVarP(&f.script, "command", "c", "", "run this `text` with $SHELL -c, in place of COMMAND")
	flags.BoolVarP(&f.noWait, "nonblock", "n", false, "fail rather than wait")
	flags.VarP(&f.wait, "wait", "w", "give up after this long (seconds, or as in 1m30s)")
	flags.Uint8VarP(&f.conflictStatus, "conflict-exit-code", "E", exitFailure, "exit `status` if the lock is held")
	flags.BoolVarP(&f.shared, "shared", "s", false, "share the lock with other readers")
	flags.BoolVarP(&f.exclusive, "exclusive", "x", false, "exclude all others (the default)")
	flags.IntVar(&f.limit, "limit", 0, "admit up to `N` holders at a time")
	flags.Var(&f.ttl, "ttl", "how long the lock outlives a crash, whatever the restart guard")
	flags.Var(&f.minHold, "min-hold", "keep the name held this long, even if the command ends sooner")
	flags.Var(&f.maxHold, "max-hold", "stop the command after this long")
	flags.StringVar(&f.owner, "owner", "", "`label` for status and break (default: host/redlock/pid)")
	flags.BoolVar(&f.verbose, "verbose", false, "say how long getting the lock took, or who holds it")
	f.acceptFlockSpellings(flags)
	return cmd
}

func (f *runFlags) run(ctx context.Context, nodes *connection) error {
	if f.shared && f.exclusive || f.semaphore && (f.shared || f.exclusive) {
		return usagef("-s, -x and --limit are different kinds of lock: give one of them")
	}
	if err := nodes.readEnvironment(); err != nil {
		return err
	}
	supervisor := newSupervisor(nodes.validity(f.ttl.Duration))
	locks, err := nodes.dial(f.options(supervisor)...)
	if err != nil {
		return err
	}
	// A mistyped command must not wait for the lock, or use up a minimum hold.
	path, err := exec.LookPath(f.argv[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		_ = locks.Close()
		return cannotRun(f.argv[0], err)
	}

	err = f.hold(ctx, locks, supervisor, f.name, supervise.Command{Path: path, Args: f.argv})
	_ = locks.Close()
	if killed, ok := errors.AsType[signalledError](err); ok && !errors.Is(err, redlock.ErrLost) {
		killed.PassOn()
		return exitError{status: exitSignalled + int(killed.Signal)}
	}
	return err
}

func (f *runFlags) options(supervisor *supervise.Supervisor) []redlock.Option {
	opts := []redlock.Option{
		redlock.WithTTL(f.ttl.Duration),
		redlock.WithMinHold(f.minHold.Duration),
		redlock.WithMaxHold(f.maxHold.Duration),
		redlock.WithGracePeriod(supervisor.GracePeriod()),
		redlock.WithHistory(),
	}
	if f.noWait || f.wait.given && f.wait.Duration == 0 {
		opts = append(opts, redlock.WithoutWait())
	}
	if f.owner != "" {
		opts = append(opts, redlock.WithOwner(f.owner))
	}
	return opts
}

func newSupervisor(validity time.Duration) *supervise.Supervisor {
	supervisor := supervise.New(validity)
	supervisor.OnSuspend = func(left time.Duration) {
		if supervise.InForeground(os.Stderr) {
			fmt.Fprintf(os.Stderr, "\nredlock: resume within %s, or the lock is lost and the command killed\n", brief(left))
		}
	}
	supervisor.OnLinger = func() {
		fmt.Fprintln(os.Stderr, "redlock: some of the command's processes cannot be killed; waiting for them while the lock lasts")
	}
	return supervisor
}

// hold takes the lock, runs command, and releases the lock once nothing of command is left.
func (f *runFlags) hold(ctx context.Context, locks *redlock.Coordinator, supervisor *supervise.Supervisor, name string, command supervise.Command) error {
	start := time.Now()
	lease, err := f.acquire(ctx, locks, name, supervisor.CatchSignals())
	if err != nil {
		return err
	}
	if f.verbose {
		out := newPrinter(os.Stderr)
		out.linef("redlock: getting the lock took %s", brief(time.Since(start)))
		out.linef("redlock: executing %s", command.Args[0])
	}
	return lease.Run(ctx, func(ctx context.Context) error {
		if command.Env, err = f.environment(ctx, lease, name); err != nil {
			return err
		}
		exit, err := supervisor.Run(lease, command)
		if ctx.Err() != nil {
			// However the command ended, the news is the loss.
			return context.Cause(ctx)
		}
		return outcome(command.Args[0], exit, err)
	})
}

// acquire waits for the lock, until a signal arrives.
func (f *runFlags) acquire(ctx context.Context, locks *redlock.Coordinator, name string, signals <-chan os.Signal) (*redlock.Lease, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var lease *redlock.Lease
	done := make(chan error)
	go func() {
		var err error
		lease, err = f.lock(ctx, locks, name)
		done <- err
	}()

	hideProgress := showProgress(ctx, locks, name)
	select {
	case err := <-done:
		hideProgress()
		if errors.Is(err, redlock.ErrHeld) {
			return nil, exitError{int(f.conflictStatus), heldBy(ctx, locks, name, f.verbose)}
		}
		return lease, err
	case received := <-signals:
		hideProgress()
		if cancel(); <-done == nil {
			_ = lease.Unlock(ctx)
		}
		return nil, signalledError{supervise.Exit{Signal: received.(syscall.Signal)}}
	}
}

func (f *runFlags) lock(ctx context.Context, locks *redlock.Coordinator, name string) (lease *redlock.Lease, err error) {
	if f.wait.Duration > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, f.wait.Duration)
		defer cancel()
	}
	switch {
	case f.semaphore:
		lease, err = locks.Acquire(ctx, name, f.limit)
	case f.shared:
		lease, err = locks.RLock(ctx, name)
	default:
		lease, err = locks.Lock(ctx, name)
	}
	if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, redlock.ErrHeld) {
		err = exitError{exitNoQuorum, fmt.Errorf("gave up after %v: %w", f.wait.Duration, err)}
	}
	return lease, err
}

// environment drops what an outer run has set: its fence is not this lock's.
func (f *runFlags) environment(ctx context.Context, lease *redlock.Lease, name string) ([]string, error) {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		key, _, _ := strings.Cut(entry, "=")
		return key == "REDLOCK_NAME" || key == "REDLOCK_FENCE" || key == "REDLOCK_SLOT"
	})
	env = append(env, "REDLOCK_NAME="+name)
	switch {
	case f.semaphore:
		return append(env, fmt.Sprint("REDLOCK_SLOT=", lease.Slot())), nil
	case f.shared:
		return env, nil
	}
	fence, err := lease.Fence(ctx)
	return append(env, fmt.Sprint("REDLOCK_FENCE=", fence)), err
}
