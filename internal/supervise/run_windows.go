package supervise

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

var endingSignals = []os.Signal{os.Interrupt, syscall.SIGTERM}

// Run runs command in a job object, which ends with the command, the lease or
// the wrapper. Windows has no TERM, and the console delivers Ctrl-C itself.
func (*Supervisor) Run(lease Lease, command Command) (Exit, error) {
	job, err := newJobObject()
	if err != nil {
		return Exit{}, fmt.Errorf("making a job object: %w", err)
	}
	defer windows.CloseHandle(job) //nolint:errcheck // Nothing could be done about it.
	if lease.Context().Err() != nil {
		return Exit{}, nil
	}
	cmd := &exec.Cmd{Path: command.Path, Args: command.Args, Env: command.Env, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	if err := cmd.Start(); err != nil {
		return Exit{}, StartError{err}
	}
	var assignErr error
	err = cmd.Process.WithHandle(func(process uintptr) { assignErr = windows.AssignProcessToJobObject(job, windows.Handle(process)) })
	// A command that has already ended can be neither assigned nor killed.
	if (err != nil || assignErr != nil) && cmd.Process.Kill() == nil {
		return Exit{}, fmt.Errorf("%s cannot be put in a job object", cmd.Args[0])
	}

	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	select {
	case <-exited:
		return Exit{Status: cmd.ProcessState.ExitCode()}, nil
	case <-lease.Context().Done():
		return Exit{}, windows.TerminateJobObject(job, 1)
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

// ServeAsGuard has nothing to do here: the job object is the guard.
func ServeAsGuard() {}

// PassOn has nothing to do here: every process on the console sees Ctrl-C.
func (Exit) PassOn() {}

// InForeground is always true here, as there is no job control.
func InForeground(*os.File) bool { return true }
