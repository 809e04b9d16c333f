package main

import (
	"cmp"
	"errors"
	"os"

	"github.com/spf13/pflag"
)

// flockSpellings maps the other long names that flock(1) has for a flag to ours.
var flockSpellings = map[string]string{"timeout": "wait", "nb": "nonblock", "nonblocking": "nonblock"}

// acceptFlockSpellings adds what flock(1) takes and the help need not list.
func (f *runFlags) acceptFlockSpellings(flags *pflag.FlagSet) {
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(cmp.Or(flockSpellings[name], name))
	})
	flags.BoolVarP(&f.exclusive, "e", "e", false, "")
	flags.BoolP("close", "o", false, "") // The command never inherits the lock anyway.
	flags.BoolVarP(&f.noFork, "no-fork", "F", false, "")
	flags.BoolVarP(&f.unlock, "unlock", "u", false, "")
	for _, name := range []string{"e", "close", "no-fork", "unlock"} {
		_ = flags.MarkHidden(name)
	}
}

// readArgs reads NAME [flags] [--] COMMAND..., which is what is left once cobra
// has read the flags before the name. Flags end at the command's first word, so
// the -n of "echo -n" is not ours.
func (f *runFlags) readArgs(flags *pflag.FlagSet, args []string) error {
	if len(args) > 0 {
		if err := flags.Parse(args[1:]); err != nil {
			return err
		}
		f.name, f.argv = args[0], flags.Args()
	}
	f.semaphore = flags.Changed("limit")
	switch {
	case flags.Changed("help"):
		return pflag.ErrHelp
	case f.noFork:
		return errors.New("--no-fork is not possible: redlock has to stay, to renew the lock")
	case f.unlock:
		return errors.New("--unlock is not possible: the lock ends with its command, or by redlock break")
	case flags.Changed("command") && len(f.argv) > 0:
		return errors.New("-c takes the whole command as one argument: put it in quotes")
	case flags.Changed("command") && len(args) > 0:
		f.argv = []string{cmp.Or(os.Getenv("SHELL"), "/bin/sh"), "-c", f.script}
	case len(f.argv) == 0:
		return errors.New("give a name and a command: redlock run NAME COMMAND")
	}
	return nil
}
