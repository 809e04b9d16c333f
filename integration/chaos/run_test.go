package chaos

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/history"
	"github.com/quorum/quorum/internal/testing/testbed"
)

const (
	nodeCount   = 5
	clientCount = 3
	// grantWithin leaves room for a machine that is busy with other tests.
	grantWithin = 3 * time.Second
	// longestQueueEntry is how long a waiter's entry can outlast a short TTL.
	longestQueueEntry = 1500 * time.Millisecond
)

// A stage is the nodes on which a run takes place.
type stage interface {
	// addresses returns the way to the nodes for the client in a seat.
	addresses(seat int) []string
	keys(node int) []string
}

// run drives clients on a stage, and keeps the record of the faults.
type run struct {
	t       *testing.T
	stage   stage
	config  clientConfig
	random  *rand.Rand
	faults  []history.Fault
	seats   [clientCount]*client // the clients that are alive
	clients []*client            // all that there have been
}

func newSeed(t *testing.T) uint64 {
	t.Helper()
	text := os.Getenv("QUORUM_CHAOS_SEED")
	if text == "" {
		return rand.Uint64N(1e9)
	}
	seed, err := strconv.ParseUint(text, 10, 64)
	must(t, err)
	return seed
}

func guarded(seed uint64, ttl time.Duration) clientConfig {
	return clientConfig{Seed: seed, TTL: ttl, Guard: ttl}
}

// startRun returns once the clients are at work.
func startRun(t *testing.T, s stage, config clientConfig) *run {
	t.Helper()
	r := &run{t: t, stage: s, config: config, random: rand.New(rand.NewPCG(config.Seed, 0))}
	t.Logf("seed %d", config.Seed)
	start := time.Now()
	r.faults = []history.Fault{{What: "start", Effect: history.Forgetful, Nodes: r.pick(nodeCount), From: start, To: start}}
	for seat := range r.seats {
		r.startClient(seat)
	}
	r.awaitGrants("at the start")
	return r
}

func (r *run) startClient(seat int) {
	config := r.config
	config.Name, config.Nodes = fmt.Sprint("c", len(r.clients)), r.stage.addresses(seat)
	r.seats[seat] = startClient(r.t, config)
	r.clients = append(r.clients, r.seats[seat])
}

// awaitGrants waits until each client has been granted another lock. The
// checker alone would miss a client that is stuck while others keep the names busy.
func (r *run) awaitGrants(when string) {
	r.t.Helper()
	since := time.Now()
	for _, c := range r.seats {
		testbed.Eventually(r.t, func() bool {
			return c.reported(func(call history.Call) bool { return call.Granted.After(since) })
		}, "a grant to client %s %s; faults so far: %v", c.name, when, r.faults)
	}
}

// awaitHolder returns the seat of a client that has just been seen holding a lock.
func (r *run) awaitHolder() (seat int) {
	r.t.Helper()
	since := time.Now()
	testbed.Eventually(r.t, func() bool {
		seat = (seat + 1) % clientCount
		return r.seats[seat].reported(func(call history.Call) bool { return call.Alive.After(since) && call.Ended.IsZero() })
	}, "a holder")
	return seat
}

// pick returns some of the nodes, sorted.
func (r *run) pick(count int) []int {
	return slices.Sorted(slices.Values(r.random.Perm(nodeCount)[:count]))
}

// linger lets a fault last: often less than a lease can bear, sometimes more.
func (r *run) linger() {
	time.Sleep(time.Duration(r.random.Float64() * 1.5 * float64(r.config.TTL)))
}

// check judges the run so far.
func (r *run) check(keys [][]string) *history.Result {
	record := history.Run{
		Seed: r.config.Seed, Nodes: nodeCount, TTL: r.config.TTL, Guard: r.config.Guard,
		GrantWithin: grantWithin, Faults: r.faults, Keys: keys,
	}
	for _, c := range r.clients {
		record.Calls = append(record.Calls, c.log.Calls()...)
	}
	return record.Check()
}

// finish stops the clients, lets their keys expire, and reports any violation.
func (r *run) finish() *history.Result {
	r.t.Helper()
	for _, c := range r.seats {
		c.stop()
	}
	time.Sleep(max(r.config.TTL, longestQueueEntry) + r.config.TTL)
	keys := make([][]string, nodeCount)
	for node := range keys {
		keys[node] = r.stage.keys(node)
	}
	result := r.check(keys)
	if err := result.Err(); err != nil {
		r.t.Error(err)
	}
	r.t.Log(result)
	return result
}
