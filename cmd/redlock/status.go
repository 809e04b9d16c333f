package main

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorum/quorum/redlock"
)

const (
	watchInterval = time.Second
	clearScreen   = "\x1b[H\x1b[J"
)

func newStatusCommand(nodes *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status NAME",
		Short: "Show who holds a lock, and each node's view of it",
		Args:  takes(1, 1),
	}
	asJSON := addJSONFlag(cmd)
	watch := cmd.Flags().Bool("watch", false, "show it again every second, until Ctrl-C")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		locks, err := nodes.dial(redlock.WithReadOnly())
		if err != nil {
			return err
		}
		defer locks.Close()
		for out := newPrinter(os.Stdout); ; time.Sleep(watchInterval) {
			status, err := locks.Inspect(cmd.Context(), args[0])
			switch {
			case err != nil:
			case *asJSON:
				err = out.json(lockAsJSON(status))
			case *watch:
				out.startFrame()
				fallthrough
			default:
				out.status(status)
			}
			if err != nil || !*watch {
				return cmp.Or(err, checkAnswered(status))
			}
		}
	}
	return cmd
}

func newListCommand(nodes *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list [PATTERN]",
		Short:   "List the locks whose names match a Redis glob",
		Example: "  redlock list 'invoice:*'",
		Args:    takes(0, 1),
	}
	asJSON := addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		locks, err := nodes.dial(redlock.WithReadOnly())
		if err != nil {
			return err
		}
		defer locks.Close()
		statuses, err := locks.List(cmd.Context(), cmp.Or(args...))
		switch out := newPrinter(os.Stdout); {
		case err != nil:
			return err
		case *asJSON:
			return out.json(mapped(statuses, lockAsJSON))
		case len(statuses) == 0:
			newPrinter(os.Stderr).linef("No locks.")
		default:
			out.locks(statuses...)
		}
		return nil
	}
	return cmd
}

func majority(nodes int) int { return nodes/2 + 1 }

func countNodes(status redlock.Status, match func(redlock.NodeView) bool) (n int) {
	for _, view := range status.Nodes {
		if match(view) {
			n++
		}
	}
	return n
}

func checkAnswered(status redlock.Status) error {
	answered := countNodes(status, func(view redlock.NodeView) bool { return view.Err == nil })
	if answered >= majority(len(status.Nodes)) {
		return nil
	}
	return fmt.Errorf("%w: %d of %d nodes answered", redlock.ErrNoQuorum, answered, len(status.Nodes))
}

func (p printer) startFrame() {
	if isCapableTerminal(os.Stdout) {
		fmt.Fprint(p.w, clearScreen)
	} else {
		p.linef("")
	}
	p.linef("%s", time.Now().Format(time.DateTime))
}

// status prints one lock in full.
func (p printer) status(status redlock.Status) {
	p.locks(status)
	p.linef("")
	rows := []row{heading("NODE", "SEES", "OWNER", "LEFT", "WAITERS", "NOTE")}
	for _, view := range status.Nodes {
		if view.Err != nil {
			rows = append(rows, row{view.Node, styled{"error", red}, "-", "-", "-", explain(view.Err)})
			continue
		}
		sees, owner, left, note := cmp.Or(string(view.Kind), "free"), "-", "-", ""
		if len(view.Holders) == 1 {
			holder := view.Holders[0]
			if owner, left = ownerOf(holder), brief(holder.TimeLeft); holder.Broken {
				sees = "broken"
			}
		} else if len(view.Holders) > 1 {
			owner = plural(len(view.Holders), "holder")
		}
		if view.WarmingUp > 0 {
			note = "votes in " + brief(view.WarmingUp)
		}
		rows = append(rows, row{view.Node, sees, owner, left, view.Waiters, note})
	}
	p.table(rows...)
}

// locks prints a line for each holder, or for the lock if it has none.
func (p printer) locks(statuses ...redlock.Status) {
	rows := []row{heading("NAME", "STATE", "KIND", "OWNER", "SINCE", "LEFT", "WAITERS", "NODES")}
	colours := map[redlock.State]style{redlock.StateFree: green, redlock.StateHeld: yellow, redlock.StateUnknown: red}
	for _, status := range statuses {
		state, kind := styled{string(status.State), colours[status.State]}, cmp.Or(string(status.Kind), "-")
		outOfAll := func(nodes int) string { return fmt.Sprintf("%d/%d", nodes, len(status.Nodes)) }
		if len(status.Holders) == 0 {
			agreeing := countNodes(status, func(view redlock.NodeView) bool { return view.Err == nil && view.Kind == status.Kind })
			rows = append(rows, row{status.Name, state, kind, "-", "-", "-", status.Waiters, outOfAll(agreeing)})
		}
		sightings := map[string]int{}
		for _, view := range status.Nodes {
			for _, holder := range view.Holders {
				sightings[holder.ID]++
			}
		}
		for _, holder := range status.Holders {
			state, kind := state, kind
			if holder.Broken {
				state = styled{"broken", red}
			}
			if holder.Slot >= 0 {
				kind = fmt.Sprintf("slot %d of %d", holder.Slot, status.Limit)
			}
			rows = append(rows, row{status.Name, state, kind, ownerOf(holder), heldSince(holder), brief(holder.TimeLeft), status.Waiters, outOfAll(sightings[holder.ID])})
		}
	}
	p.table(rows...)
}

func ownerOf(holder redlock.Holder) string { return cmp.Or(holder.Owner, "(another client)") }

func heldSince(holder redlock.Holder) string {
	if holder.Since.IsZero() {
		return "-"
	}
	return brief(time.Since(holder.Since)) + " ago"
}
