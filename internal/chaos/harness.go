// Package chaos is the harness of every run in real time: it strikes nodes and
// processes with faults, keeps their record, and has package history judge the
// holds that were recorded meanwhile. The command "redlock chaos", package
// chaostest and the project's own suites are thin layers over it.
//
// It acts only on the nodes that it is given and the commands that it starts.
package chaos

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/quorum/quorum/internal/backoff"
	"github.com/quorum/quorum/internal/history"
	"github.com/quorum/quorum/internal/proxy"
	"github.com/quorum/quorum/redlock"
)

const (
	// NodeCount is how many nodes a run has, unless a Compose file says otherwise.
	NodeCount = 5

	// patience bounds a wait for a server. Only a failure uses it up.
	patience     = 30 * time.Second
	pollInterval = 20 * time.Millisecond
)

// Of returns the harness of a chaostest.Cluster. That package sets it, so that
// the project's own suites can add faults and checks that users have no need of.
var Of func(cluster any) *Harness

// Config describes a run.
type Config struct {
	Seed  uint64
	TTL   time.Duration // of the clients, which paces the faults
	Guard time.Duration // of the clients
	Stage string        // what the nodes are, for the report
}

// Validate refuses what no schedule can be paced to.
func (c Config) Validate() error {
	const least, most = 100 * time.Millisecond, time.Hour
	if c.TTL < least || c.TTL > most {
		return fmt.Errorf("TTL %v: it must be from %v to %v", c.TTL, least, most)
	}
	if c.Guard != 0 && (c.Guard < redlock.MinTTL || c.Guard > most) {
		return fmt.Errorf("restart guard %v: it must be 0, or from %v to %v", c.Guard, redlock.MinTTL, most)
	}
	return nil
}

// A Harness is safe for concurrent use.
type Harness struct {
	Config
	start   time.Time
	members []*member
	file    *os.File // the history, read as far as log
	log     history.Log

	mu       sync.Mutex // guards the rest
	routes   []Route
	faults   []history.Fault
	commands []*Command
}

// A Route is one way to the nodes: a proxy before each.
type Route []*proxy.Proxy

// URLs returns the addresses for a client.
func (r Route) URLs() []string {
	urls := make([]string, len(r))
	for i, p := range r {
		urls[i] = "redis://" + p.Addr()
	}
	return urls
}

// New returns a harness for running nodes. Closing it leaves them running.
func New(config Config, nodes []Node) (*Harness, error) {
	h := &Harness{Config: config, start: time.Now()}
	for _, node := range nodes {
		h.members = append(h.members, &member{node: node})
	}
	dir, err := os.MkdirTemp("", "redlock-chaos")
	if err != nil {
		return nil, err
	}
	// A command may change its directory.
	path, err := filepath.Abs(filepath.Join(dir, "history.jsonl"))
	if err == nil {
		h.file, err = os.Create(path)
	}
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	if _, err := h.NewRoute(); err != nil {
		return nil, errors.Join(err, h.Close())
	}
	return h, nil
}

// Close kills the commands, and removes the proxies and the history.
func (h *Harness) Close() error {
	for _, c := range snapshot(h, &h.commands) {
		c.Kill()
	}
	for _, p := range slices.Concat(snapshot(h, &h.routes)...) {
		p.Close()
	}
	return errors.Join(h.file.Close(), os.RemoveAll(filepath.Dir(h.file.Name())))
}

// NewRoute gives a client a way of its own, on which it can be cut off alone.
func (h *Harness) NewRoute() (route Route, err error) {
	for _, m := range h.members {
		p, err := proxy.New(m.current().Addr())
		if err != nil {
			for _, p := range route {
				p.Close()
			}
			return nil, err
		}
		route = append(route, p)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.routes = append(h.routes, route)
	return route, nil
}

// URLs returns the nodes' addresses on the route that clients share.
func (h *Harness) URLs() []string { return snapshot(h, &h.routes)[0].URLs() }

// HistoryFile returns the path in which clients record.
func (h *Harness) HistoryFile() string { return h.file.Name() }

// Env returns the variables that lead a process to the nodes and the history.
func (h *Harness) Env() []string {
	env := []string{"REDLOCK_NODES=" + strings.Join(h.URLs(), ","), history.Variable + "=" + h.HistoryFile()}
	if h.Guard != redlock.DefaultRestartGuard {
		env = append(env, fmt.Sprint("REDLOCK_RESTART_GUARD=", h.Guard))
	}
	return env
}

// AwaitVotes returns once every node can vote.
func (h *Harness) AwaitVotes(ctx context.Context) error {
	locks, err := redlock.Dial(h.URLs(), redlock.WithRestartGuard(h.Guard), redlock.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		return err
	}
	defer locks.Close()
	return retry(ctx, h.Guard+patience, func() error {
		for i, node := range locks.Nodes() {
			if node.State != redlock.NodeVoting {
				return errors.Join(fmt.Errorf("node %d is %s", i+1, node.State), node.Err)
			}
		}
		return nil
	})
}

// Log returns what the clients have recorded so far.
func (h *Harness) Log() (*history.Log, error) { return &h.log, h.log.Load(h.file) }

// Record returns the run so far, ready to be checked. Once no client writes any
// more, final also takes a last line that has no newline.
func (h *Harness) Record(final bool) (*history.Run, error) {
	log, err := h.Log()
	if err == nil && final {
		err = log.Finish()
	}
	run := &history.Run{
		Seed: h.Seed, Nodes: len(h.members), TTL: h.TTL, Guard: h.Guard, Stage: h.Stage,
		Faults: snapshot(h, &h.faults), Start: h.start, End: time.Now(),
	}
	for i, f := range run.Faults {
		if f.To.IsZero() {
			run.Faults[i].To = run.End
		}
	}
	log.Fill(run)
	return run, err
}

// Note records that a fault begins, and returns what records its end.
func (h *Harness) Note(f history.Fault) (end func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if f.From.IsZero() {
		f.From = time.Now()
	}
	entry := len(h.faults)
	h.faults = append(h.faults, f)
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.faults[entry].To = time.Now()
	}
}

func snapshot[T any](h *Harness, guarded *[]T) []T {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(*guarded)
}

// retry returns the last error of try, unless that succeeds within the limit.
func retry(ctx context.Context, limit time.Duration, try func() error) error {
	for deadline := time.Now().Add(limit); ; {
		err := try()
		if err == nil || time.Now().After(deadline) {
			return err
		}
		if !sleep(ctx, pollInterval) {
			return context.Cause(ctx)
		}
	}
}

// sleep reports whether d passed and ctx is still live, so that no fault begins
// after the end of a run.
func sleep(ctx context.Context, d time.Duration) bool {
	return backoff.Sleep(ctx.Done(), d) && ctx.Err() == nil
}
