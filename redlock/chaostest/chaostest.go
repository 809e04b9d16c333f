// Package chaostest is "redlock chaos" for a Go test: real nodes, faults by hand
// or from a seed, and a check that fails the test.
//
//	nodes := chaostest.Start(t)
//	stop := startService(nodes.Dial())
//	nodes.Run(time.Minute)
//	stop()
//	nodes.Check()
//
// It judges only the holds that are recorded: those of [Cluster.Dial]'s
// coordinators, and those of processes that use [redlock.WithHistory]. All that
// it starts ends with the test. Call its methods from the test's own goroutine.
package chaostest

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/chaos"
	"github.com/quorum/quorum/internal/history"
	"github.com/quorum/quorum/internal/testing/servernode"
	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

// seedVariable repeats the faults of a run.
const seedVariable = "REDLOCK_CHAOS_SEED"

// A Cluster is the nodes of one test, numbered from 0, and the record of what
// happened on them.
type Cluster struct {
	t                testing.TB
	harness          *chaos.Harness
	spawned, checked bool
}

func init() { chaos.Of = func(cluster any) *chaos.Harness { return cluster.(*Cluster).harness } }

// An Option configures a cluster.
type Option func(*config)

type config struct {
	chaos.Config
	serverArgs []string
}

// WithSeed fixes the schedule of [Cluster.Run]. The variable REDLOCK_CHAOS_SEED
// overrides it, and the default is a random seed.
func WithSeed(seed uint64) Option { return func(c *config) { c.Seed = seed } }

// WithTTL paces the faults to a TTL other than the default, and gives it to the
// coordinators of [Cluster.Dial].
func WithTTL(ttl time.Duration) Option { return func(c *config) { c.TTL = ttl } }

// WithRestartGuard is for clients with a guard other than the default, and gives
// it to the coordinators of [Cluster.Dial]. A short one makes a test start sooner.
func WithRestartGuard(d time.Duration) Option { return func(c *config) { c.Guard = d } }

// WithServerArgs adds to the command line of the servers of [Start].
func WithServerArgs(args ...string) Option {
	return func(c *config) { c.serverArgs = append(c.serverArgs, args...) }
}

// Start runs five redis-server processes on loopback, and returns once they
// vote, which takes a restart guard. Without redis-server the test is skipped,
// or fails if the variable CI is set.
func Start(t testing.TB, opts ...Option) *Cluster {
	t.Helper()
	config := newConfig(t, opts)
	var nodes []chaos.Node
	for _, server := range testbed.Start(t, chaos.NodeCount, testbed.Args(config.serverArgs...)) {
		nodes = append(nodes, servernode.Node{Server: server})
	}
	return newCluster(t, config, nodes)
}

// Compose runs a private copy of the services of a Compose file, and returns once
// its nodes vote. The nodes are the containers that publish a Redis server's port.
func Compose(t testing.TB, file string, opts ...Option) *Cluster {
	t.Helper()
	config := newConfig(t, opts)
	if config.serverArgs != nil {
		t.Fatal("chaostest: WithServerArgs is for Start; with Compose, put them in the file")
	}
	project, err := chaos.Compose(t.Context(), file)
	must(t, err)
	t.Cleanup(func() { must(t, project.Close()) })
	return newCluster(t, config, project.Nodes)
}

func newConfig(t testing.TB, opts []Option) config {
	t.Helper()
	c := config{Config: chaos.Config{Seed: rand.Uint64N(1e9), TTL: redlock.DefaultTTL, Guard: redlock.DefaultRestartGuard}}
	for _, opt := range opts {
		opt(&c)
	}
	if text := strings.TrimSpace(os.Getenv(seedVariable)); text != "" {
		var err error
		if c.Seed, err = strconv.ParseUint(text, 10, 64); err != nil {
			t.Fatalf("chaostest: %s: %v", seedVariable, err)
		}
	}
	must(t, c.Validate())
	return c
}

func newCluster(t testing.TB, config config, nodes []chaos.Node) *Cluster {
	t.Helper()
	harness, err := chaos.New(config.Config, nodes)
	must(t, err)
	t.Cleanup(func() { must(t, harness.Close()) })
	t.Logf("chaostest: %s=%d repeats the faults", seedVariable, config.Seed)
	must(t, harness.AwaitVotes(t.Context()))
	c := &Cluster{t: t, harness: harness}
	t.Cleanup(func() {
		if !c.checked && !t.Failed() && !t.Skipped() {
			c.Check()
		}
	})
	return c
}

// URLs returns the nodes' addresses.
func (c *Cluster) URLs() []string { return c.harness.URLs() }

// Dial returns a coordinator that records its holds, until the test ends.
func (c *Cluster) Dial(opts ...redlock.Option) *redlock.Coordinator {
	c.t.Helper()
	locks, err := redlock.Dial(c.URLs(), slices.Concat([]redlock.Option{
		redlock.WithTTL(c.harness.TTL), redlock.WithRestartGuard(c.harness.Guard), history.Option(c.harness.HistoryFile()).(redlock.Option),
	}, opts)...)
	must(c.t, err)
	c.t.Cleanup(func() { _ = locks.Close() })
	return locks
}

// Setenv sets REDLOCK_NODES and REDLOCK_HISTORY until the test ends, for code
// that dials by itself with [redlock.WithHistory]. The test cannot be parallel.
func (c *Cluster) Setenv() {
	for _, entry := range c.harness.Env() {
		key, value, _ := strings.Cut(entry, "=")
		c.t.Setenv(key, value)
	}
}

// stopGrace is how long a command has between TERM and KILL.
const stopGrace = 10 * time.Second

// Spawn starts cmd with REDLOCK_NODES and REDLOCK_HISTORY set. Only processes
// that are started this way, and their descendants, can suffer [Freeze].
//
// stop sends them TERM, and KILL 10 s later. It fails the test if cmd failed in
// any other way than by that TERM. It is called when the test ends, at the latest.
func (c *Cluster) Spawn(cmd *exec.Cmd) (stop func()) {
	c.t.Helper()
	command, err := c.harness.Start(cmd)
	must(c.t, err)
	c.spawned = true
	return c.atLatestOnCleanup(cmd.String(), func() error { return command.Stop(stopGrace) })
}

// Check judges the holds so far. It fails the test on a violation, or if nothing
// was recorded. If the test never calls it, it runs when the test ends.
func (c *Cluster) Check() {
	c.t.Helper()
	c.checked = true
	run, err := c.harness.Record(false)
	must(c.t, err)
	run.Replay = seedVariable + "=" + strconv.FormatUint(run.Seed, 10)
	result := run.Check()
	verdict := "chaostest: " + strings.Join(result.Verdict(), "\n")
	if result.Passed() {
		c.t.Log(verdict)
	} else {
		c.t.Errorf("%s\n\n%v", verdict, result.Err())
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("chaostest: %v", err)
	}
}
