package main

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

var endingSignals = []os.Signal{os.Interrupt, syscall.SIGTERM}

// execute runs cmd in a job object, which ends with the command, the lease or
// the wrapper. Windows has no TERM, and the console delivers Ctrl-C itself.
func (w *watch) execute(cmd *exec.Cmd) error {
	job, err := newJobObject()
	if err != nil {
		return exitError{exitCannotRun, fmt.Errorf("making a job object: %w", err)}
	}
	defer windows.CloseHandle(job) //nolint:errcheck // Nothing could be done about it.
	if w.lease.Context().Err() != nil {
		return nil
	}
	if err := cmd.Start(); err != nil {
		return cannotRun(cmd.Args[0], err)
	}
	var assignErr error
	err = cmd.Process.WithHandle(func(process uintptr) { assignErr = windows.AssignProcessToJobObject(job, windows.Handle(process)) })
	// A command that has already ended can be neither assigned nor killed.
	if (err != nil || assignErr != nil) && cmd.Process.Kill() == nil {
		return exitError{exitCannotRun, fmt.Errorf("%s cannot be put in a job object", cmd.Args[0])}
	}

	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	select {
	case <-exited:
		return exitError{status: cmd.ProcessState.ExitCode()}
	case <-w.lease.Context().Done():
		return windows.TerminateJobObject(job, exitLost)
	}
}

func newJobObject() (windows.Handle, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return 0, err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	return job, err
}

// guard has nothing to do here: the job object is the guard.
func guard() {}

// passOn has nothing to do here: every process on the console sees Ctrl-C.
func (signalledError) passOn() {}

func inForeground(*os.File) bool { return true }
