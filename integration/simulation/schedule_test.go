package simulation

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/quorum/quorum/internal/workload"
	"github.com/quorum/quorum/redlock"
)

type faultKind string

const (
	slow         faultKind = "slow network"
	partition    faultKind = "partition"
	holdRequests faultKind = "requests held back"
	holdReplies  faultKind = "replies held back"
	reset        faultKind = "connections reset"
	pause        faultKind = "nodes paused"
	restart      faultKind = "nodes killed and restarted empty"
	evict        faultKind = "keys evicted"
	crash        faultKind = "client killed and replaced"
	shutdown     faultKind = "coordinator closed under its callers"
	lateTimers   faultKind = "client's timers stand still"
)

var faultKinds = []faultKind{slow, partition, holdRequests, holdReplies, reset, pause, restart, evict, crash, shutdown, lateTimers}

// everyHost in place of a host makes a fault of the network hit all clients.
const everyHost = -1

type fault struct {
	kind     faultKind
	nodes    []int
	host     int           // the machine of a client, and of those that replace it
	from, to time.Duration // since the start
}

// A schedule is all that a seed decides: a storm of faults, then a calm in
// which the cluster must make progress again.
type schedule struct {
	seed          uint64
	ttl           time.Duration
	storm, length time.Duration
	latency       time.Duration // one way, at most
	nodes, hosts  []skew
	workers       int // on each host
	mix           []workload.Operation
	options       []redlock.Option
	faults        []fault
}

// mixes has narrow workloads too: callers of one kind contend harder.
var mixes = [][]workload.Operation{
	workload.Everything,
	workload.Everything,
	workload.Everything,
	{workload.Lock, workload.TryLock, workload.Do},
	{workload.Lock, workload.RLock, workload.RLock},
	{workload.Lock, workload.LockAll},
	{workload.Acquire},
	{workload.Lead, workload.Reenter, workload.RLock, workload.Acquire, workload.Break},
}

type dice struct{ *rand.Rand }

func newDice(seed, stream uint64) dice { return dice{rand.New(rand.NewPCG(seed, stream))} }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) upTo(limit time.Duration) time.Duration {
	return time.Duration(d.Int64N(int64(limit) + 1))
}

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// newSchedule draws its faults from a few of the given kinds, so that each kind
// also gets runs in which the others do not drown it out.
func newSchedule(seed uint64, kinds ...faultKind) schedule {
	d := newDice(seed, 0)
	s := schedule{
		seed:  seed,
		ttl:   pick(d, 500*time.Millisecond, time.Second, 3*time.Second, redlock.DefaultTTL),
		nodes: make([]skew, 1+seed%7),
		hosts: make([]skew, 2+d.IntN(3)),
		mix:   pick(d, mixes...),
	}
	s.workers = 1 + d.IntN(8/len(s.hosts))
	s.latency = pick(d, 200*time.Microsecond, 2*time.Millisecond, 20*time.Millisecond)
	s.storm = 5 * s.ttl
	s.length = s.storm + 2*s.ttl + s.grantWithin() + time.Second
	if d.oneIn(10) {
		s.options = append(s.options, redlock.WithoutQueue(), redlock.WithRetryDelay(s.ttl/20))
	}

	chosen := make([]faultKind, 1+d.IntN(4))
	for i := range chosen {
		chosen[i] = pick(d, kinds...)
	}
	for range 2 + d.IntN(9) {
		s.faults = append(s.faults, s.drawFault(d, pick(d, chosen...)))
	}
	slices.SortFunc(s.faults, func(a, b fault) int { return int(a.from - b.from) })
	s.drawClocks(d, pick(d, 0.01, 0.04))
	return s
}

func (s *schedule) drawFault(d dice, kind faultKind) fault {
	n := len(s.nodes)
	f := fault{kind: kind, host: d.IntN(len(s.hosts)), from: d.upTo(s.storm)}
	f.to = min(s.storm, f.from+d.upTo(pick(d, s.ttl/20, s.ttl/2, 2*s.ttl)))
	if kind == crash || kind == shutdown || kind == lateTimers {
		return f
	}
	// One node, the largest minority, the smallest majority, or any number.
	f.nodes = d.Perm(n)[:pick(d, 1, max(1, (n-1)/2), n/2+1, 1+d.IntN(n))]
	slices.Sort(f.nodes)
	if kind == pause || kind == restart || kind == evict || d.oneIn(4) {
		f.host = everyHost
	}
	if kind == reset || kind == evict {
		f.to = f.from
	}
	return f
}

// drawClocks sets the clocks as far apart as the library says that it bears.
func (s *schedule) drawClocks(d dice, drift float64) {
	s.options = append(s.options, redlock.WithDriftFactor(drift))
	rate := func() float64 { return 1 + drift*pick(d, 0, 1, d.Float64()) }
	// After a loss of data, fencing needs the nodes' clocks to be within the
	// guard of each other. Without one, a wide gap keeps TIME from hiding a bug
	// in the counters.
	lead := time.Hour
	if s.has(restart) {
		lead = s.ttl - time.Duration(drift*float64(s.length))
	}
	for i := range s.nodes {
		s.nodes[i] = skew{offset: d.upTo(lead), rate: rate()}
	}
	for i := range s.hosts {
		s.hosts[i] = skew{offset: d.upTo(2*time.Hour) - time.Hour, rate: rate()}
	}
}

func (s *schedule) has(kind faultKind) bool {
	return slices.ContainsFunc(s.faults, func(f fault) bool { return f.kind == kind })
}

// queueLife is how long the entry of a waiter lasts unless it is refreshed.
func (s *schedule) queueLife() time.Duration {
	return min(max(s.ttl, 1500*time.Millisecond), 6*time.Second)
}

// grantWithin is one poll, for a wake-up that was lost, and a second for
// redialling, node timeouts, and the turns of waiters that are gone.
func (s *schedule) grantWithin() time.Duration { return s.queueLife()/3 + time.Second }
