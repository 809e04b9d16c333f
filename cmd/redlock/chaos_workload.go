package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	"github.com/quorum/quorum/internal/chaos"
	"github.com/quorum/quorum/internal/history"
	"github.com/quorum/quorum/internal/workload"
	"github.com/quorum/quorum/redlock"
)

const (
	chaosReplicas = 3
	chaosWorkers  = 4 // in each replica
)

// replicas returns the built-in workload. It runs in processes of its own, so
// that a holder can be frozen.
func (r *chaosRun) replicas() (cmds []*exec.Cmd, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	for i := range chaosReplicas {
		cmd := exec.Command(self, "chaos", "--replica", fmt.Sprint("replica-", i+1), "--seed", fmt.Sprint(r.seed), "--ttl", r.ttl.String(), "--restart-guard", r.config.Guard.String())
		cmd.Stderr = os.Stderr
		// The pipe closes if this process is killed, which ends the replica.
		if _, err := cmd.StdinPipe(); err != nil {
			return nil, err
		}
		cmds = append(cmds, cmd)
	}
	return cmds, nil
}

func runChaosReplica(ctx context.Context, name string, config chaos.Config) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM)
	defer stop()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	file, err := os.OpenFile(os.Getenv(history.Variable), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	locks, err := redlock.Dial(strings.Split(os.Getenv("REDLOCK_NODES"), ","), redlock.WithOwner(name),
		redlock.WithTTL(config.TTL), redlock.WithRestartGuard(config.Guard), redlock.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		return err
	}
	defer locks.Close()
	workload.Run(ctx, locks, workload.Config{Client: name, Seed: config.Seed, Workers: chaosWorkers, TTL: config.TTL, Record: history.Lines(file)})
	return nil
}
