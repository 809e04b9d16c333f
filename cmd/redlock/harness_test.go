//go:build unix

package main_test

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

// binary is the tool under test.
var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "redlock")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "redlock")
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	build := exec.Command("go", "build", fmt.Sprint("-race=", race), "-buildvcs=false", "-ldflags=-X main.version=v1.2.3", "-o", binary)
	if out, err := build.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("building the tool: %v\n%s", err, out))
	}
	// These tests mostly wait, so more of them can run than there are cores.
	_ = flag.Set("test.parallel", "4")
	m.Run()
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// A site is a user's machine: a directory and an environment, with three nodes.
type site struct {
	testing.TB
	servers testbed.Servers
	dir     string
	env     []string
}

// newBareSite has no nodes.
func newBareSite(tb testing.TB) *site {
	if t, ok := tb.(*testing.T); ok {
		t.Parallel()
	}
	return &site{TB: tb, dir: tb.TempDir(), env: []string{
		"PATH=" + filepath.Dir(binary) + ":" + os.Getenv("PATH"), "TERM=xterm", "GORACE=atexit_sleep_ms=0 halt_on_error=1",
	}}
}

func newSite(tb testing.TB, opts ...testbed.Option) *site {
	s := newBareSite(tb)
	s.servers = testbed.Start(tb, 3, opts...)
	// The servers are new, and the machine may be too busy to answer promptly.
	s.setenv("REDLOCK_RESTART_GUARD=0", "REDLOCK_NODE_TIMEOUT=1900ms")
	s.useNodes(s.servers.URLs()...)
	return s
}

func (s *site) setenv(entries ...string) { s.env = append(s.env, entries...) }

func (s *site) useNodes(nodes ...string) { s.setenv("REDLOCK_NODES=" + strings.Join(nodes, ",")) }

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

func (s *site) mkfifo(name string) { must(s, syscall.Mkfifo(s.path(name), 0o600)) }

// coordinator is another client of the nodes.
func (s *site) coordinator(owner string) *redlock.Coordinator {
	locks, err := redlock.Dial(s.servers.URLs(), redlock.WithOwner(owner), redlock.WithRestartGuard(0),
		redlock.WithTTL(longTTL), redlock.WithNodeTimeout(longTTL/10), redlock.WithLogger(slog.New(slog.DiscardHandler)))
	must(s, err)
	s.Cleanup(func() { _ = locks.Close() })
	must(s, locks.Ready(s.Context()))
	return locks
}

// occupy returns once every node has the lock.
func (s *site) occupy(name, owner string) *redlock.Lease {
	lease, err := s.coordinator(owner).Lock(s.Context(), name)
	must(s, err)
	testbed.Eventually(s, func() bool { return s.nodesWith(name) == len(s.servers) }, "%q to reach every node", name)
	return lease
}

func (s *site) nodesWith(key string) (n int) {
	for _, server := range s.servers {
		n += server.Int("EXISTS", key)
	}
	return n
}

func (s *site) wantReleased(name string) {
	s.Helper()
	if n := s.nodesWith(name); n > 1 {
		s.Errorf("%q is still on %d nodes", name, n)
	}
}

func (s *site) awaitWaiter(name string) {
	locks := s.coordinator("observer")
	testbed.Eventually(s, func() bool {
		status, _ := locks.Inspect(s.Context(), name)
		return status.Waiters > 0
	}, "a waiter for %q", name)
}

func (s *site) wantLive(lease *redlock.Lease) {
	s.Helper()
	if err := lease.Extend(s.Context()); err != nil {
		s.Errorf("the holder was disturbed: %v", err)
	}
}

// A transcript is output that can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

// A process runs in a session of its own, away from the tester's terminal.
type process struct {
	*site
	cmd            *exec.Cmd
	stdout, stderr transcript
	exited         context.Context
	seen           int // bytes of stdout that expect has passed
}

func (s *site) prepare(program string, args ...string) *process {
	p := &process{site: s, cmd: exec.Command(program, args...)}
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = s.dir, s.env, &p.stdout, &p.stderr
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return p
}

func (p *process) launch() *process {
	must(p, p.cmd.Start())
	p.exited = inBackground(func() { _ = p.cmd.Wait() })
	p.Cleanup(func() { _ = p.cmd.Process.Kill() })
	return p
}

// inBackground returns a context that ends when fn has returned.
func inBackground(fn func()) context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		fn()
	}()
	return ctx
}

func (s *site) start(args ...string) *process { return s.prepare(binary, args...).launch() }

// redlock runs the tool, and checks its exit status.
func (s *site) redlock(status int, args ...string) *process {
	s.Helper()
	return s.start(args...).wantExit(status)
}

func (p *process) signal(s syscall.Signal) { must(p, p.cmd.Process.Signal(s)) }

func (p *process) String() string {
	return fmt.Sprintf("%q\nstdout: %s\nstderr: %s", p.cmd.Args[1:], &p.stdout, &p.stderr)
}

func (p *process) wantExit(status int) *process {
	p.Helper()
	await(p, p.exited, "the end of %v", p)
	if got := p.cmd.ProcessState.ExitCode(); got != status {
		p.Fatalf("%v, want status %d: %v", p.cmd.ProcessState, status, p)
	}
	return p
}

// expect waits for text on stdout, past that of the last call.
func (p *process) expect(text string) *process {
	p.Helper()
	testbed.Eventually(p, func() bool { return strings.Contains(p.stdout.String()[p.seen:], text) }, "%q from %v", text, p)
	p.seen += strings.Index(p.stdout.String()[p.seen:], text) + len(text)
	return p
}

// says checks both streams, with each run of white space as one space.
func (p *process) says(texts ...string) *process {
	p.Helper()
	output := strings.Join(strings.Fields(p.stdout.String()+p.stderr.String()), " ")
	for _, text := range texts {
		if !strings.Contains(output, text) {
			p.Errorf("want %q from %v", text, p)
		}
	}
	return p
}

func (p *process) neverSays(texts ...string) *process {
	p.Helper()
	for _, text := range texts {
		if strings.Contains(p.stdout.String()+p.stderr.String(), text) {
			p.Errorf("want no %q from %v", text, p)
		}
	}
	return p
}

func (p *process) prints(stdout string) {
	p.Helper()
	if p.stdout.String() != stdout || p.stderr.String() != "" {
		p.Errorf("want only %q from %v", stdout, p)
	}
}

func decode[T any](p *process) (value T) {
	p.Helper()
	must(p, json.Unmarshal([]byte(p.stdout.String()), &value))
	return value
}

// holdPulse, in a script, opens the pipe that pulse watches.
const holdPulse = "exec 9>pulse; "

// pulse returns a context that ends once a script that began with holdPulse and
// all its descendants have died, which is when nobody has the pipe open.
func (s *site) pulse() context.Context {
	s.mkfifo("pulse")
	return inBackground(func() {
		if pipe, err := os.Open(s.path("pulse")); err == nil {
			_, _ = io.Copy(io.Discard, pipe)
			_ = pipe.Close()
		}
	})
}

// await fails well before the tests' commands, which sleep for longTTL, would
// end by themselves.
func await(tb testing.TB, ctx context.Context, format string, args ...any) {
	tb.Helper()
	select {
	case <-ctx.Done():
	case <-time.After(longTTL / 2):
		tb.Fatalf("gave up waiting for "+format, args...)
	}
}

const longTTL = 100 * time.Second
