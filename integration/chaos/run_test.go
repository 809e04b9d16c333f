package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/internal/chaos"
	"github.com/quorum/quorum/internal/history"
	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock/chaostest"
)

const (
	nodeCount   = chaos.NodeCount
	clientCount = 3
	// grantWithin leaves room for a machine that is busy with other tests.
	grantWithin = 3 * time.Second
	// patience bounds a wait that only a failing test uses up.
	patience = 30 * time.Second
	// A waiter's entry on the nodes lasts at least this long, however short the TTL.
	shortestQueueEntry = 1500 * time.Millisecond
)

// run drives clients on a cluster. Each seat has a route of its own to the nodes.
type run struct {
	*chaos.Harness
	t       *testing.T
	cluster *chaostest.Cluster
	random  *rand.Rand
	routes  [clientCount]chaos.Route
	// vary, if it is set, changes the configuration of each new client.
	vary func(*clientConfig)

	seats      [clientCount]*client // nil between two clients
	started    int
	longestTTL time.Duration
}

// paced gives a cluster a TTL, and a guard of the same length.
func paced(ttl time.Duration) []chaostest.Option {
	return []chaostest.Option{chaostest.WithTTL(ttl), chaostest.WithRestartGuard(ttl)}
}

func newRun(t *testing.T, cluster *chaostest.Cluster) *run {
	t.Helper()
	r := &run{Harness: chaos.Of(cluster), t: t, cluster: cluster}
	r.random = rand.New(rand.NewPCG(r.Seed, 1))
	for seat := range r.routes {
		var err error
		r.routes[seat], err = r.NewRoute()
		must(t, err)
	}
	return r
}

// begin returns once the clients are at work.
func (r *run) begin() *run {
	r.t.Helper()
	for seat := range r.seats {
		r.startClient(seat)
	}
	r.awaitGrants("at the start")
	return r
}

func (r *run) startClient(seat int) {
	r.t.Helper()
	config := clientConfig{Name: fmt.Sprint("c", r.started), Seed: r.Seed, Nodes: r.routes[seat].URLs(), TTL: r.TTL, Guard: r.Guard}
	if r.vary != nil {
		r.vary(&config)
	}
	r.seats[seat] = startClient(r.t, r.Harness, config)
	r.started, r.longestTTL = r.started+1, max(r.longestTTL, config.TTL)
}

// reported says whether a client, which must still run, has made such a call.
func (r *run) reported(c *client, matches func(*history.Call) bool) bool {
	r.t.Helper()
	select {
	case <-c.Exited():
		r.t.Fatalf("client %s has died:\n%s", c.name, &c.stderr)
	default:
	}
	log, err := r.Log()
	must(r.t, err)
	_, found := log.Last(func(call *history.Call) bool { return call.ID.Client == c.name && matches(call) })
	return found
}

// awaitGrants waits until each client has been granted another lock. The
// checker alone would miss a client that is stuck while others keep the names busy.
func (r *run) awaitGrants(when string) {
	r.t.Helper()
	since := time.Now()
	for _, c := range r.seats {
		testbed.Eventually(r.t, func() bool {
			return r.reported(c, func(call *history.Call) bool { return call.Granted.After(since) })
		}, "a grant to client %s %s", c.name, when)
	}
}

// awaitHolder returns the seat of a client that has just been seen holding a lock.
func (r *run) awaitHolder() (seat int) {
	r.t.Helper()
	since := time.Now()
	testbed.Eventually(r.t, func() bool {
		seat = (seat + 1) % clientCount
		return r.seats[seat] != nil && r.reported(r.seats[seat], func(call *history.Call) bool { return call.Alive.After(since) && call.Ended.IsZero() })
	}, "a holder")
	return seat
}

// pick returns some of the nodes, sorted.
func (r *run) pick(count int) []int {
	return slices.Sorted(slices.Values(r.random.Perm(nodeCount)[:count]))
}

// linger lets a fault last: often less than a lease can bear, sometimes more.
func (r *run) linger() {
	time.Sleep(time.Duration(r.random.Float64() * 1.5 * float64(r.TTL)))
}

// check judges the run so far.
func (r *run) check(keys [][]string) *history.Result {
	r.t.Helper()
	record, err := r.Record(false)
	must(r.t, err)
	record.TTL, record.GrantWithin, record.Keys = r.longestTTL, grantWithin, keys
	return record.Check()
}

// finish stops the clients, lets their keys expire, and reports any violation.
func (r *run) finish() *history.Result {
	r.t.Helper()
	for _, c := range r.seats {
		c.stop()
	}
	time.Sleep(max(r.longestTTL, r.Guard, shortestQueueEntry) + r.TTL)
	keys := make([][]string, nodeCount)
	for node := range keys {
		var err error
		keys[node], err = redis.Strings(r.Node(node).Do("KEYS", "*"))
		must(r.t, err)
	}
	result := r.check(keys)
	if err := result.Err(); err != nil {
		r.t.Error(err)
	}
	r.t.Log(result)
	return result
}
