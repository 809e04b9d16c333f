package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/quorum/quorum/internal/backoff"
	"github.com/quorum/quorum/internal/chaos"
	"github.com/quorum/quorum/internal/history"
	htmlreport "github.com/quorum/quorum/internal/report"
)

// A chaosRun is one run of the chaos command. Progress goes to standard error,
// and the verdict to standard output.
type chaosRun struct {
	*chaosFlags
	argv    []string // empty for the built-in workload
	chosen  []chaos.Fault
	config  chaos.Config
	harness *chaos.Harness
	start   time.Time
}

// chaosInterruptedError is the cause of a run that a signal ended.
type chaosInterruptedError struct{ signal syscall.Signal }

func (i chaosInterruptedError) Error() string { return "the run was interrupted" }

func (r *chaosRun) run(ctx context.Context) error {
	ctx, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	go func() { interrupt(chaosInterruptedError{(<-signals).(syscall.Signal)}) }()
	// A reader that leaves, as head(1) does, must not end the tool before its clean-up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	err := r.stageAndJudge(ctx)
	if interruption, ok := errors.AsType[chaosInterruptedError](context.Cause(ctx)); ok {
		return exitError{exitSignalled + int(interruption.signal), err}
	}
	return err
}

func (r *chaosRun) stageAndJudge(ctx context.Context) (err error) {
	// A mistyped command or path must not cost the wait for the nodes.
	commands, err := r.commands()
	if err != nil {
		return err
	}
	if err := r.checkReportPath(); err != nil {
		return usagef("--report: %w", err)
	}
	r.start = time.Now()
	nodes, stopNodes, err := r.startNodes(ctx)
	if err != nil {
		return exitError{exitFailure, err}
	}
	defer func() { err = errors.Join(err, stopNodes()) }()
	if r.harness, err = chaos.New(r.config, nodes); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.harness.Close()) }()
	r.progress("waiting for " + r.config.Stage + " to vote")
	if err := r.harness.AwaitVotes(ctx); err != nil {
		return exitError{exitFailure, err}
	}

	r.progress(fmt.Sprintf("seed %d, faults for %v", r.seed, r.length.Duration))
	failure, err := r.attack(ctx, commands)
	if err != nil {
		return err
	}
	record, err := r.harness.Record(true)
	if err != nil {
		return err
	}
	if record.Replay = r.replay(); failure != nil {
		record.Failure = failure.Error()
	}
	return r.announce(record.Check())
}

func (r *chaosRun) commands() ([]*exec.Cmd, error) {
	if len(r.argv) == 0 {
		return r.replicas()
	}
	path, err := exec.LookPath(r.argv[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return nil, exitError{exitFailure, cannotRun(r.argv[0], err)}
	}
	return []*exec.Cmd{{Path: path, Args: r.argv, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}}, nil
}

// checkReportPath leaves an earlier report as it is, and makes no empty one.
func (r *chaosRun) checkReportPath() error {
	if r.report == "" {
		return nil
	}
	_, missing := os.Lstat(r.report)
	file, err := os.OpenFile(r.report, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	if err := file.Close(); err != nil || missing == nil {
		return err
	}
	return os.Remove(r.report)
}

func (r *chaosRun) startNodes(ctx context.Context) (nodes []chaos.Node, stop func() error, err error) {
	if r.compose == "" {
		r.config.Stage = plural(chaos.NodeCount, "embedded node")
		return chaos.Embed()
	}
	r.progress("starting the services of " + r.compose)
	project, err := chaos.Compose(ctx, r.compose)
	if err != nil {
		return nil, nil, fmt.Errorf("--compose: %w", err)
	}
	r.config.Stage = plural(len(project.Nodes), "container")
	return project.Nodes, project.Close, nil
}

// attack runs the commands under faults, and returns once nothing is left of
// them. failure is theirs, and err is the harness's own.
func (r *chaosRun) attack(ctx context.Context, cmds []*exec.Cmd) (failure, err error) {
	running, stop := context.WithCancel(ctx)
	defer stop()
	var commands []*chaos.Command
	for _, cmd := range cmds {
		command, err := r.harness.Start(cmd)
		if err != nil {
			return nil, exitError{exitFailure, cannotRun(cmd.Args[0], err)}
		}
		commands = append(commands, command)
		go func() {
			<-command.Exited()
			stop()
		}()
	}
	r.awaitFirstCall(running)
	if err := r.harness.Play(running, r.chosen, r.length.Duration, r.progress); err != nil {
		return nil, err
	}

	switch {
	case running.Err() != nil:
	case len(r.argv) == 0:
		r.progress("healed; the workload goes on until the nodes vote")
		failure = r.harness.AwaitVotes(running)
	default:
		r.progress(fmt.Sprintf("healed; waiting for the command, which gets TERM in %v", r.termAfter.Duration))
		select {
		case <-running.Done():
		case <-time.After(r.termAfter.Duration):
			r.progress("sending TERM")
		}
	}
	for _, command := range commands {
		failure = errors.Join(failure, command.Stop(chaosKillAfter))
	}
	if ctx.Err() != nil {
		return context.Cause(ctx), nil
	}
	return failure, nil
}

// awaitFirstCall holds the faults back, for up to their own length, while the
// command starts. A service that is slow to start would otherwise miss some.
func (r *chaosRun) awaitFirstCall(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, r.length.Duration)
	defer cancel()
	for backoff.Sleep(ctx.Done(), 20*time.Millisecond) {
		if log, err := r.harness.Log(); err != nil || log.Len() > 0 {
			return
		}
	}
}

func (r *chaosRun) progress(text string) {
	if r.harness != nil {
		// A bad line is reported once the command has ended.
		if log, err := r.harness.Log(); err == nil && log.Len() > 0 {
			text += fmt.Sprintf(" (%s so far)", plural(log.Len(), "call"))
		}
	}
	newPrinter(os.Stderr).linef("chaos %5.1fs  %s", time.Since(r.start).Seconds(), text)
}

func (r *chaosRun) writeReport(result *history.Result) error {
	file, err := os.Create(r.report)
	if err != nil {
		return err
	}
	return errors.Join(htmlreport.Write(file, result), file.Close())
}

func (r *chaosRun) announce(result *history.Result) error {
	out := newPrinter(os.Stdout)
	for _, line := range result.Verdict() {
		out.linef("%s", line)
	}
	if r.report != "" {
		if err := r.writeReport(result); err != nil {
			return fmt.Errorf("--report: %w", err)
		}
		out.linef("report: %s", r.report)
	}
	if !result.Passed() {
		return exitError{status: exitFailure}
	}
	return nil
}
