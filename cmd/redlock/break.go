package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quorum/quorum/redlock"
)

type breakFlags struct {
	yes, now, foreign bool
	owner             string
}

func newBreakCommand(nodes *connection) *cobra.Command {
	var f breakFlags
	cmd := &cobra.Command{
		Use:   "break NAME",
		Short: "Take a lock away from its holder",
		Long: `Take a lock away from its holder.

It shows the holder and asks. The holder learns of it at its next renewal, and a
tombstone blocks the name until it must have stopped: one TTL or restart guard at most.`,
		Example: `  redlock break backup
  redlock break --yes --now --owner worker-7 backup`,
		Args: takes(1, 1),
	}
	asJSON := addJSONFlag(cmd)
	flags := cmd.Flags()
	flags.BoolVarP(&f.yes, "yes", "y", false, "do not ask")
	flags.BoolVar(&f.now, "now", false, "free the name at once; safe only if the holder is dead")
	flags.StringVar(&f.owner, "owner", "", "release only the holders with this `label`")
	flags.BoolVar(&f.foreign, "foreign", false, "vouch that a value which is not ours is another client's lock")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case flags.Changed("owner") && f.owner == "":
			// A script's unset variable must not widen the release to everybody.
			return usagef("--owner is empty")
		case !f.yes && !isTerminal(os.Stdin):
			return usagef("there is no terminal to ask on: give --yes")
		}
		locks, err := nodes.dial()
		if err != nil {
			return err
		}
		defer locks.Close()
		released, err := f.release(cmd.Context(), locks, args[0])
		if err != nil {
			return err
		}
		out := newPrinter(os.Stdout)
		if *asJSON {
			return out.json(breakJSON{args[0], mapped(released, holderAsJSON)})
		}
		f.printOutcome(out, args[0], released)
		return nil
	}
	return cmd
}

func (f *breakFlags) release(ctx context.Context, locks *redlock.Coordinator, name string) ([]redlock.Holder, error) {
	status, err := locks.Inspect(ctx, name)
	if err != nil {
		return nil, err
	}
	if err := checkAnswered(status); err != nil {
		newPrinter(os.Stderr).status(status)
		return nil, err
	}
	status.Holders = slices.DeleteFunc(status.Holders, func(holder redlock.Holder) bool {
		return f.owner != "" && holder.Owner != f.owner || holder.Broken && !f.now
	})
	switch {
	case status.Kind == redlock.KindData:
		return nil, usagef("%q is somebody's data, not a lock", name)
	case len(status.Holders) == 0:
		return nil, nil
	case status.Kind == redlock.KindForeign && !f.foreign:
		return nil, usagef("%q is another client's lock or somebody's data: if you know it is a lock, give --foreign", name)
	case !f.yes && !f.confirm(status):
		return nil, errors.New("nothing was changed")
	}

	// The name may have changed hands while the question was on the screen.
	opts := []redlock.ReleaseOption{redlock.OnlyHolders(status.Holders...)}
	if f.now {
		opts = append(opts, redlock.Immediately())
	}
	if f.foreign {
		opts = append(opts, redlock.IncludingForeign())
	}
	released, err := locks.ForceRelease(ctx, name, opts...)
	if err == nil && len(released) == 0 && !f.yes {
		err = errors.New("that holder has gone meanwhile, so nothing was changed")
	}
	return released, err
}

func (f *breakFlags) confirm(status redlock.Status) bool {
	out := newPrinter(os.Stderr)
	out.locks(status)
	out.linef("")
	if f.now {
		out.linef("With --now, a holder that is still alive will overlap the next one.")
	}
	fmt.Fprint(os.Stderr, "Break this lock? [y/N] ")
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n')
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}

func (f *breakFlags) printOutcome(out printer, name string, released []redlock.Holder) {
	switch {
	case len(released) == 0 && f.owner != "":
		out.linef("Nothing to break: %s does not hold %s.", f.owner, name)
	case len(released) == 0:
		out.linef("Nothing to break: %s is free, or already broken.", name)
	default:
		rows := []row{heading("NAME", "TAKEN FROM", "FREE")}
		for _, holder := range released {
			free := "in " + brief(holder.TimeLeft)
			if f.now {
				free = "now"
			}
			rows = append(rows, row{name, ownerOf(holder), free})
		}
		out.table(rows...)
	}
}
