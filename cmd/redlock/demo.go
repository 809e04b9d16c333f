package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorum/quorum/pool"
	"github.com/quorum/quorum/redlock"
)

const (
	demoTTL     = time.Second
	demoWorkers = 3
	demoScene   = 1200 * time.Millisecond // how long the workers run after each event
	demoLimit   = 18 * time.Second
)

func newDemoCommand(connection *connection) *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Watch workers share a lock while nodes and a holder fail",
		Long: `Watch workers share a lock while nodes and a holder fail.

It runs on five embedded nodes, so it needs no server. With --nodes (but not
REDLOCK_NODES) it runs on those, under a name of its own. It never stops or
flushes them: it cuts its own connections instead.`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			open := embeddedNodes
			if cmd.Flags().Changed("nodes") {
				open = func() (*demoNodes, error) { return realNodes(connection) }
			}
			nodes, err := open()
			if err != nil {
				return err
			}
			defer nodes.close()
			return runDemo(cmd.Context(), newPrinter(os.Stdout), nodes, connection.options(pool.Config{})...)
		},
	}
}

// A demo tells the story, while its crew competes for the lock.
type demo struct {
	out     printer
	nodes   *demoNodes
	watcher *redlock.Coordinator
	crew    *crew
	start   time.Time
}

func runDemo(ctx context.Context, out printer, nodes *demoNodes, opts ...redlock.Option) error {
	ctx, cancel := context.WithTimeoutCause(ctx, demoLimit, fmt.Errorf("the demo did not finish within %v", demoLimit))
	defer cancel()
	// Nobody else uses the name, so the guard has only the demo's TTL to cover.
	name := "redlock-demo-" + rand.Text()
	connect := func(owner string) (*redlock.Coordinator, error) {
		return redlock.New(nodes.pools, append(slices.Clip(opts),
			redlock.WithTTL(demoTTL), redlock.WithRestartGuard(demoTTL), redlock.WithOwner(owner))...)
	}
	watcher, err := connect("watcher")
	if err != nil {
		return err
	}
	defer watcher.Close()
	connecting, cancel := context.WithTimeout(ctx, demoLimit/3)
	defer cancel()
	if err := watcher.Ready(connecting); err != nil {
		return err
	}

	out.linef("%d workers take turns under one lock, with a TTL of %v, on %s.", demoWorkers, demoTTL, nodes.about)
	for _, note := range nodes.notes {
		out.linef("%s", note)
	}
	out.linef("")
	d := &demo{out: out, nodes: nodes, watcher: watcher, start: time.Now()}
	if d.crew, err = startCrew(ctx, name, connect); err != nil {
		return err
	}
	err = d.tell(d.crew.ctx)
	turns, failure := d.crew.stop()
	if failure != nil {
		return failure
	}
	if err == nil {
		out.linef("")
		out.linef("%d turns, each one checked: there were never two holders.", turns)
	}
	return err
}

func (d *demo) tell(ctx context.Context) error {
	d.say("The workers start. Each waits in line, and holds the lock for %v.", demoTurn)
	for _, scene := range []func(context.Context) error{d.watch, d.failNodes, d.crashHolder, d.watch} {
		if err := scene(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (d *demo) say(format string, args ...any) {
	d.out.linef("%4.1fs  %s", time.Since(d.start).Seconds(), fmt.Sprintf(format, args...))
}

// watch lets the workers run, and says how many turns each of them got.
func (d *demo) watch(ctx context.Context) error {
	before, end := d.crew.referee.score(), time.Now().Add(demoScene)
	var after score
	err := pollUntil(ctx, func() bool {
		after = d.crew.referee.score()
		return time.Now().After(end) && after != before
	})
	if err != nil {
		return err
	}
	var turns []string
	for worker := range after {
		turns = append(turns, fmt.Sprintf("%s %2d", workerName(worker), after[worker]-before[worker]))
	}
	d.out.linef("         turns: %s", strings.Join(turns, "   "))
	return nil
}

// failNodes takes down up to two nodes that a majority can spare, and brings one back.
func (d *demo) failNodes(ctx context.Context) error {
	var voting []int
	for i, status := range d.watcher.Nodes() {
		if status.State == redlock.NodeVoting {
			voting = append(voting, i)
		}
	}
	total := len(d.nodes.pools)
	spare := min(len(voting)-majority(total), 2)
	if spare <= 0 {
		d.say("With %d of %s voting, none can be spared, so none will fail.", len(voting), plural(total, "node"))
		return nil
	}
	victims := voting[len(voting)-spare:]
	for _, node := range victims {
		d.nodes.fail(node)
		d.say("Node %d %s.", node+1, d.nodes.fails)
	}
	d.say("The %d of %d that are left are still a majority.", len(voting)-spare, total)
	if err := d.watch(ctx); err != nil {
		return err
	}

	back := victims[0]
	d.nodes.recover(back)
	d.say("Node %d %s.", back+1, d.nodes.recovers)
	var warned bool
	err := pollUntil(ctx, func() bool {
		status := d.watcher.Nodes()[back]
		if status.State == redlock.NodeWarmingUp && !warned {
			warned = true
			d.say("It may have forgotten a lock, so it gets no vote for %.1fs.", status.WarmingUp.Seconds())
		}
		return status.State == redlock.NodeVoting
	})
	if err != nil {
		return err
	}
	d.say("Node %d votes again.", back+1)
	return nil
}

func (d *demo) crashHolder(ctx context.Context) error {
	crashed, err := d.crew.crashHolder(ctx)
	if err != nil {
		return err
	}
	d.say("%s crashes while it holds the lock, and releases nothing.", workerName(crashed.worker))
	var next turn
	err = pollUntil(ctx, func() bool {
		next = d.crew.referee.latest()
		return next.worker != crashed.worker
	})
	if err != nil {
		return err
	}
	d.say("Its keys have expired, and %s takes over after %.1fs.", workerName(next.worker), next.from.Sub(crashed.from).Seconds())
	return nil
}

// pollUntil returns the cause of ctx if that ends first.
func pollUntil(ctx context.Context, done func() bool) error {
	for !done() {
		select {
		case <-time.After(demoTurn / 4):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}
