package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/quorum/quorum/redlock"
)

// Exit statuses, from flock(1), sysexits.h and the shell.
const (
	exitFailure   = 1
	exitUsage     = 64
	exitNoQuorum  = 69
	exitLost      = 75
	exitCannotRun = 126
	exitNotFound  = 127
	exitSignalled = 128 // plus the signal's number
)

// An exitError ends the program with a status, in silence if err is nil.
type exitError struct {
	status int
	err    error
}

func (e exitError) Error() string {
	if e.err == nil {
		return ""
	}
	return e.err.Error()
}

func usagef(format string, args ...any) error {
	return exitError{exitUsage, fmt.Errorf(format, args...)}
}

func exitStatus(err error) int {
	exit, explicit := errors.AsType[exitError](err)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, redlock.ErrLost): // outranks the command's own status
		return exitLost
	case explicit:
		return exit.status
	case errors.Is(err, redlock.ErrInvalid), errors.Is(err, redlock.ErrNotLock):
		return exitUsage
	case errors.Is(err, redlock.ErrNoQuorum):
		return exitNoQuorum
	default:
		return exitFailure
	}
}

// inFlagTerms points the library's advice at flags instead of Go options.
var inFlagTerms = strings.NewReplacer(
	"redlock: ", "",
	"context deadline exceeded: ", "",
	"WithRestartGuard(0), or REDLOCK_RESTART_GUARD=0 for the tool", "setting REDLOCK_RESTART_GUARD=0",
	"WithRestartGuard", "--restart-guard",
	"WithNodeTimeout", "--node-timeout",
	"WithConnectTimeout", "--connect-timeout",
)

func explain(err error) string {
	if err == nil {
		return ""
	}
	return inFlagTerms.Replace(err.Error())
}

func report(w io.Writer, err error) {
	prefix := "redlock: "
	for line := range strings.Lines(explain(err)) {
		if line = strings.TrimSpace(line); line != "" {
			fmt.Fprintln(w, prefix+escape(line))
			prefix = "  "
		}
	}
}
