package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorum/quorum/internal/chaos"
	"github.com/quorum/quorum/redlock"
)

const (
	defaultChaosDuration = 2 * time.Minute
	maxChaosDuration     = 24 * time.Hour
	defaultTermAfter     = 30 * time.Second
	chaosKillAfter       = 10 * time.Second
)

type chaosFlags struct {
	seed                    uint64
	length, ttl, termAfter  duration
	faults, compose, report string
	replica                 string
}

func newChaosCommand() *cobra.Command {
	f := &chaosFlags{
		length: duration{Duration: defaultChaosDuration}, ttl: duration{Duration: redlock.DefaultTTL}, termAfter: duration{Duration: defaultTermAfter},
	}
	cmd := &cobra.Command{
		Use:   "chaos [flags] [-- COMMAND...]",
		Short: "Run a service on nodes that fail, and judge its holds",
		Long: `Run a service on nodes that fail, and judge its holds.

It starts nodes of its own and runs the command with REDLOCK_NODES and
REDLOCK_HISTORY set. A Go service records its holds with redlock.WithHistory(),
and "redlock run" records by itself. With no command, a built-in workload runs.

After the duration every fault is healed. A command that still runs after
--term-after gets TERM, and KILL 10s later.

Exit status: 0 passed; 1 a violation, a failed command or nothing recorded; 64 usage.`,
		Example: `  redlock chaos --duration 30s
  redlock chaos --report chaos.html -- ./start-replicas-and-load.sh
  redlock chaos --compose docker-compose.yml --faults kill,cut -- go test -count=1 ./e2e`,
		RunE: func(cmd *cobra.Command, argv []string) error {
			if !cmd.Flags().Changed("seed") {
				f.seed = rand.Uint64N(1e9)
			}
			run, err := f.plan(cmd, argv)
			if err != nil {
				return usagef("%w", err)
			}
			if f.replica != "" {
				return runChaosReplica(cmd.Context(), f.replica, run.config)
			}
			return run.run(cmd.Context())
		},
	}
	cmd.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveDefault)
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.SetInterspersed(false) // the flags after the command's name are its own
	flags.Uint64Var(&f.seed, "seed", 0, "the `number` that decides the faults (default: random)")
	flags.Var(&f.length, "duration", "how long faults are injected")
	flags.StringVar(&f.faults, "faults", "all", "a `list` from "+chaos.FaultNames(chaos.Faults)+", or none")
	flags.StringVar(&f.compose, "compose", "", "use the containers of a Compose `file` (default: embedded nodes)")
	flags.StringVar(&f.report, "report", "", "write the verdict and a timeline to an HTML `file`")
	flags.Var(&f.ttl, "ttl", "the service's TTL, which paces the faults")
	flags.Var(&f.termAfter, "term-after", "how long the command may go on once the faults are healed")
	flags.StringVar(&f.replica, "replica", "", "be one process of the built-in workload")
	_ = flags.MarkHidden("replica")
	return cmd
}

// plan checks the flags, before anything is started.
func (f *chaosFlags) plan(cmd *cobra.Command, argv []string) (*chaosRun, error) {
	if cmd.Flags().Changed("nodes") {
		return nil, errors.New("--nodes: chaos destroys data, so it uses only nodes that it starts; give --compose for real servers")
	}
	if f.length.Duration <= 0 || f.length.Duration > maxChaosDuration {
		return nil, fmt.Errorf("--duration: it must be above 0, and at most %v", maxChaosDuration)
	}
	faults, err := chaos.ParseFaults(f.faults)
	if err != nil {
		return nil, fmt.Errorf("--faults: %w", err)
	}
	guard := duration{Duration: redlock.DefaultRestartGuard}
	if flag := cmd.Flags().Lookup("restart-guard"); flag.Changed {
		guard = *flag.Value.(*duration)
	} else if text := os.Getenv("REDLOCK_RESTART_GUARD"); text != "" {
		if err := guard.Set(text); err != nil {
			return nil, fmt.Errorf("REDLOCK_RESTART_GUARD: %w", err)
		}
	}
	run := &chaosRun{chaosFlags: f, argv: argv, chosen: faults, config: chaos.Config{Seed: f.seed, TTL: f.ttl.Duration, Guard: guard.Duration}}
	return run, run.config.Validate()
}

// replay returns the shell command that repeats the run's faults.
func (r *chaosRun) replay() string {
	words := []string{"redlock", "chaos", "--seed", fmt.Sprint(r.seed), "--duration", r.length.String()}
	addIf := func(needed bool, flag string, value any) {
		if needed {
			words = append(words, flag, fmt.Sprint(value))
		}
	}
	addIf(len(r.chosen) < len(chaos.Faults), "--faults", chaos.FaultNames(r.chosen))
	addIf(r.ttl.given, "--ttl", r.ttl.Duration)
	addIf(r.config.Guard != redlock.DefaultRestartGuard, "--restart-guard", r.config.Guard)
	addIf(r.termAfter.given, "--term-after", r.termAfter.Duration)
	addIf(r.compose != "", "--compose", r.compose)
	if len(r.argv) > 0 {
		words = append(append(words, "--"), r.argv...)
	}
	for i, word := range words {
		words[i] = shellWord(word)
	}
	return strings.Join(words, " ")
}

var plainShellWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shellWord quotes a word so that it is safe both to print and to paste.
func shellWord(word string) string {
	switch {
	case plainShellWord.MatchString(word):
		return word
	case escape(word) == word:
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	default:
		return "$'" + escape(strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(word)) + "'"
	}
}
