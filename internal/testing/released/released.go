// Package released runs the released library in a process of its own, so that
// tests can share nodes between it and the working tree. It takes the source
// from the repository's history.
package released

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/testing/testbed"
)

// Commit is the release that the working tree must get along with.
const Commit = "ccf00fe4b7a769b31fa886bb69f0a3edc054ef1b"

//go:embed driver/main.go
var driverSource []byte

var errNoHistory = errors.New("git cannot find commit " + Commit + " (a shallow clone needs git fetch --unshallow)")

// program is kept in memory, as a test binary has no moment at which to delete a file.
var program = sync.OnceValues(func() ([]byte, error) {
	root, err := exec.Command("git", "rev-parse", "--show-cdup").Output()
	if err != nil || exec.Command("git", "cat-file", "-e", Commit).Run() != nil {
		return nil, errNoHistory
	}
	dir, err := os.MkdirTemp("", "released")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	if err := os.WriteFile(filepath.Join(dir, "driver.go"), driverSource, 0o600); err != nil {
		return nil, err
	}
	archive := filepath.Join(dir, "tree.tar")
	for _, command := range []*exec.Cmd{
		exec.Command("git", "-C", strings.TrimSpace(string(root)), "archive", "-o", archive, Commit),
		exec.Command("tar", "-C", dir, "-xf", archive),
		exec.Command("go", "-C", dir, "build", "-o", "driver", "driver.go"),
	} {
		command.Env = append(os.Environ(), "GOWORK=off")
		if output, err := command.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("%s: %w\n%s", command, err, output)
		}
	}
	return os.ReadFile(filepath.Join(dir, "driver"))
})

// A Process has one coordinator of the released library. Its methods are for
// one goroutine at a time, and fail the test if the process has died.
type Process struct {
	tb       testing.TB
	requests *json.Encoder
	replies  *json.Decoder
}

// Config is the settings of a process's coordinator.
type Config struct {
	Nodes      []string
	Owner      string
	TTL, Guard time.Duration
}

// Start returns a process whose nodes all vote. It ends with the test.
func Start(tb testing.TB, config Config) *Process {
	tb.Helper()
	binary, err := program()
	if errors.Is(err, errNoHistory) {
		testbed.Unavailable(tb, err.Error())
	}
	must(tb, err)
	path := filepath.Join(tb.TempDir(), "driver")
	// A child forked meanwhile would keep the file open for writing, and it could not be run.
	syscall.ForkLock.RLock()
	err = os.WriteFile(path, binary, 0o700)
	syscall.ForkLock.RUnlock()
	must(tb, err)

	command := exec.Command(path)
	command.Stderr = os.Stderr
	requests, err := command.StdinPipe()
	must(tb, err)
	replies, err := command.StdoutPipe()
	must(tb, err)
	testbed.Spawn(tb, command)
	p := &Process{tb: tb, requests: json.NewEncoder(requests), replies: json.NewDecoder(replies)}
	must(tb, p.call("dial", config, nil))
	return p
}

func (p *Process) call(op string, arguments, result any) error {
	p.tb.Helper()
	must(p.tb, p.requests.Encode([]any{op, arguments}))
	reply := struct {
		Result any
		Err    string
	}{Result: result}
	must(p.tb, p.replies.Decode(&reply))
	if reply.Err != "" {
		return errors.New(reply.Err)
	}
	return nil
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
