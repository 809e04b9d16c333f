package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"strings"
	"syscall"

	"github.com/quorum/quorum/internal/supervise"
)

// A signalledError says that a signal ended the command, or the wait for the lock.
type signalledError struct{ supervise.Exit }

func (e signalledError) Error() string { return e.Signal.String() }

// outcome turns the end of a command, under a lease that still lives, into the tool's own.
func outcome(command string, exit supervise.Exit, err error) error {
	_, refused := errors.AsType[supervise.StartError](err)
	switch {
	case refused:
		return cannotRun(command, err)
	case errors.Is(err, supervise.ErrOverdue):
		return exitError{exitLost, err}
	case errors.Is(err, supervise.ErrGuardDied):
		return exitError{exitSignalled + int(exit.Signal), err}
	case err != nil:
		return exitError{exitCannotRun, err}
	case exit.Signal != 0:
		return signalledError{exit}
	}
	return exitError{status: exit.Status}
}

func cannotRun(command string, err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	switch {
	case errors.Is(err, exec.ErrNotFound) && strings.ContainsAny(command, " |;&"):
		return exitError{exitNotFound, fmt.Errorf("%s: command not found (for shell syntax, give -c '...')", command)}
	case errors.Is(err, exec.ErrNotFound):
		return exitError{exitNotFound, fmt.Errorf("%s: command not found", command)}
	case errors.Is(err, fs.ErrNotExist):
		return exitError{exitNotFound, fmt.Errorf("%s: %w", command, err)}
	case errors.Is(err, syscall.ENOEXEC):
		return exitError{exitCannotRun, fmt.Errorf("%s: %w (a script needs a #! line)", command, err)}
	}
	return exitError{exitCannotRun, fmt.Errorf("%s: %w", command, err)}
}
