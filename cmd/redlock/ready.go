package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorum/quorum/redlock"
)

const connectingPoll = 5 * time.Millisecond

func newReadyCommand(nodes *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ready",
		Short: "Succeed if a majority of the nodes can vote",
		Long: `Succeed if a majority of the nodes can vote.

It takes no lock. Like any client, it writes a witness on a node that has none.

Exit status: 0 ready; 64 usage; 69 not ready.`,
		Example: "  redlock ready --wait 30 && ./deploy.sh",
		Args:    takes(0, 0),
	}
	var wait duration
	cmd.Flags().VarP(&wait, "wait", "w", "wait this long for a majority (seconds, or as in 1m30s)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		locks, err := nodes.dial()
		if err != nil {
			return err
		}
		defer locks.Close()
		if wait.Duration == 0 {
			if err := checkVoting(locks); err != nil {
				return err
			}
		}
		// Ready also hears the other nodes out, which finds a server that is listed twice.
		limit := cmp.Or(wait.Duration, 2*nodes.connectTimeout.Duration+nodes.nodeTimeout.Duration)
		ctx, cancel := context.WithTimeout(cmd.Context(), limit)
		defer cancel()
		if err = locks.Ready(ctx); errors.Is(err, context.DeadlineExceeded) {
			return exitError{exitNoQuorum, fmt.Errorf("gave up after %v: %w", limit, err)}
		}
		return err
	}
	return cmd
}

// checkVoting waits only for the first connections, which the connect timeout bounds.
func checkVoting(locks *redlock.Coordinator) error {
	for ; ; time.Sleep(connectingPoll) {
		switch nodes := locks.Nodes(); {
		case canVote(nodes):
			return nil
		case countState(nodes, redlock.NodeConnecting) > 0:
		case isWarmingUp(nodes):
			return fmt.Errorf("%w: %s; %s", redlock.ErrWarmingUp, describeShortfall(nodes), skipWarmUp)
		default:
			return fmt.Errorf("%w: %s", redlock.ErrNoQuorum, describeShortfall(nodes))
		}
	}
}

func countState(nodes []redlock.NodeStatus, state redlock.NodeState) (n int) {
	for _, node := range nodes {
		if node.State == state {
			n++
		}
	}
	return n
}

func canVote(nodes []redlock.NodeStatus) bool {
	return countState(nodes, redlock.NodeVoting) >= majority(len(nodes))
}

// isWarmingUp reports whether the restart guard alone keeps a majority from voting.
func isWarmingUp(nodes []redlock.NodeStatus) bool {
	return !canVote(nodes) && countState(nodes, redlock.NodeVoting)+countState(nodes, redlock.NodeWarmingUp) >= majority(len(nodes))
}

// describeShortfall says in one line why no majority can vote.
func describeShortfall(nodes []redlock.NodeStatus) string {
	warming := isWarmingUp(nodes)
	var cause string
	for _, node := range nodes {
		switch {
		case warming && node.State == redlock.NodeWarmingUp:
			cause = "the restart guard ends in " + brief(node.WarmingUp)
		case !warming && node.State == redlock.NodeDown, cause == "" && node.State == redlock.NodeConnecting:
			cause = node.Node + ": " + explain(node.Err)
		}
	}
	return fmt.Sprintf("%d of %d nodes can vote; %s", countState(nodes, redlock.NodeVoting), len(nodes), cause)
}
