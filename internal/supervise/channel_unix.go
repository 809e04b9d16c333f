//go:build unix

package supervise

import (
	"encoding/gob"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A brief is the wrapper's first message to the guard. Orders follow it.
type brief struct {
	Command          Command
	Foreground       bool // the command starts with the terminal
	Patience, Margin time.Duration
	Deadline         instant
}

// An order moves the deadline, at which the guard kills the family.
type order struct {
	Deadline instant
	Signal   syscall.Signal // if not 0, it is for the command's group
	Stop     bool           // the lease has ended
}

// A report is a message from the guard to the wrapper.
type report struct {
	Event  event
	Pid    int
	Errno  syscall.Errno
	Signal syscall.Signal
	Status syscall.WaitStatus
}

type event int

const (
	started   event = iota + 1 // the command runs as Pid
	stopped                    // the command was stopped by Signal
	signalled                  // the guard received Signal
	lingering                  // KILL has not ended the family

	// Each of these is the last report, and says that the family is gone.
	refused // the command could not be started, because of Errno
	ended   // the command ended with Status
	overdue // the deadline passed before the command ended
)

// An instant is a reading of a monotonic clock that, unlike Go's, is the same in
// every process.
type instant time.Duration

func now() instant {
	var reading unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &reading)
	return instant(reading.Nano())
}

func instantOf(t time.Time) instant {
	// In this order, a pause between the readings can only make the result earlier.
	start := now()
	return start + instant(time.Until(t))
}

func (i instant) left() time.Duration { return time.Duration(i - now()) }

// newSocketPair returns the wrapper's end, and an end for the guard to inherit
// under its present number. [os/exec.Cmd.ExtraFiles] would put it at 3, in place
// of a file that the user may have opened for the command.
func newSocketPair() (ours, theirs *os.File, err error) {
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	return privateFile(ends[0]), os.NewFile(uintptr(ends[1]), guardName), nil
}

// privateFile keeps a descriptor from the programs that this process starts, so
// that the other end sees it close when this process dies.
func privateFile(descriptor int) *os.File {
	syscall.CloseOnExec(descriptor)
	return os.NewFile(uintptr(descriptor), guardName)
}

// receive returns a channel of messages, which is closed when their sender is gone.
func receive[Message any](decoder *gob.Decoder) <-chan Message {
	messages := make(chan Message)
	go func() {
		defer close(messages)
		for {
			var message Message
			if decoder.Decode(&message) != nil {
				return
			}
			messages <- message
		}
	}()
	return messages
}
