// Command redlock runs commands under a lock on a majority of Redis nodes, and
// inspects those locks and nodes.
package main

import (
	"fmt"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/quorum/quorum/internal/supervise"
)

// version is stamped by "make dist".
var version string

func main() {
	supervise.ServeAsGuard()
	root := newRootCommand()
	// Whatever fails before a command starts is cobra refusing the command line.
	var started bool
	root.PersistentPreRun = func(*cobra.Command, []string) { started = true }
	cmd, err := root.ExecuteC()
	if err != nil && !started {
		report(os.Stderr, err)
		fmt.Fprintf(os.Stderr, "Try '%s --help'.\n", cmd.CommandPath())
		os.Exit(exitUsage)
	}
	report(os.Stderr, err)
	os.Exit(exitStatus(err))
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "redlock",
		Short: "Locks across machines, on a majority of independent Redis nodes",
		Example: `  export REDLOCK_NODES=redis1,redis2,redis3
  redlock doctor
  redlock run -n backup -- ./backup.sh
  redlock status backup`,
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	nodes := newConnection(root)
	root.AddCommand(
		newRunCommand(nodes),
		newStatusCommand(nodes),
		newListCommand(nodes),
		newBreakCommand(nodes),
		newDoctorCommand(nodes),
		newReadyCommand(nodes),
		newDemoCommand(nodes),
		newChaosCommand(),
	)
	return root
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}

// takes accepts from least to most arguments. Unlike cobra's checks it does not
// quote them, as a misplaced address may hold a password.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("wrong number of arguments; usage: %s", cmd.UseLine())
		}
		return nil
	}
}
