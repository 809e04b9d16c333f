package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/quorum/quorum/internal/backoff"
	"github.com/quorum/quorum/internal/supervise"
	"github.com/quorum/quorum/redlock"
)

const (
	progressDelay    = 300 * time.Millisecond // a shorter wait goes unmentioned
	progressInterval = time.Second
	eraseLine        = "\r\x1b[K"

	skipWarmUp = "on a development machine, skip the wait by setting REDLOCK_RESTART_GUARD=0"
)

// showProgress keeps a line on the terminal that says what the wait is for.
func showProgress(ctx context.Context, locks *redlock.Coordinator, name string) (hide func()) {
	if !isCapableTerminal(os.Stderr) {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var showing sync.WaitGroup
	showing.Go(func() {
		var shown, hinted bool
		for pause := progressDelay; backoff.Sleep(ctx.Done(), pause); pause = progressInterval {
			// A background job would erase what the user is typing.
			if reason := obstacle(ctx, locks, name); ctx.Err() == nil && supervise.InForeground(os.Stderr) {
				if !hinted && isWarmingUp(locks.Nodes()) {
					hinted = true
					fmt.Fprint(os.Stderr, eraseLine, "redlock: the nodes are warming up; ", skipWarmUp, "\n")
				}
				columns, _, _ := term.GetSize(int(os.Stderr.Fd()))
				fmt.Fprint(os.Stderr, eraseLine, truncate(escape("waiting for "+name+": "+reason), columns-1))
				shown = true
			}
		}
		if shown && supervise.InForeground(os.Stderr) {
			fmt.Fprint(os.Stderr, eraseLine)
		}
	})
	return func() {
		cancel()
		showing.Wait()
	}
}

// heldBy says who is in the way. Off a terminal it is silent unless asked, like
// flock: all hosts but one find a cron job's lock held, and cron would mail each time.
func heldBy(ctx context.Context, locks *redlock.Coordinator, name string, verbose bool) error {
	if !verbose && !isTerminal(os.Stderr) {
		return nil
	}
	return errors.New(escape(name + ": " + obstacle(ctx, locks, name)))
}

// obstacle says why name cannot be had.
func obstacle(ctx context.Context, locks *redlock.Coordinator, name string) string {
	ctx, cancel := context.WithTimeout(ctx, progressInterval)
	defer cancel()
	status, err := locks.Inspect(ctx, name)
	if err == nil && status.State == redlock.StateHeld && len(status.Holders) > 0 {
		return describeHolders(status.Holders)
	}
	if nodes := locks.Nodes(); !canVote(nodes) {
		return describeShortfall(nodes)
	}
	return "others are ahead"
}

func describeHolders(holders []redlock.Holder) string {
	first := holders[0]
	text := "held by " + ownerOf(first)
	if first.Broken {
		text = "taken from " + ownerOf(first) + " by force, free in " + brief(first.TimeLeft)
	} else if !first.Since.IsZero() {
		text += " for " + brief(time.Since(first.Since))
	}
	if len(holders) > 1 {
		text += fmt.Sprintf(", and %d more", len(holders)-1)
	}
	return text
}
