package simulation

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/quorum/quorum/internal/history"
	"github.com/quorum/quorum/internal/workload"
	"github.com/quorum/quorum/redlock"
)

// What the library documents of itself.
const (
	defaultGuard = 10 * time.Second
	// lookInterval is the longest that a client takes to see that a node lost data.
	lookInterval = 5 * time.Second
	// followWithin is the longest that a client takes to follow a moved address.
	followWithin = 15 * time.Second
)

// A schedule is all that a seed decides: a storm of faults, a rest until their
// traces have expired, and a calm in which the cluster must make progress again.
type schedule struct {
	seed                uint64
	pace                time.Duration // the scale of holds and faults, and the usual TTL
	longTTL             time.Duration // the longest that any client or call uses
	guard               time.Duration
	drift               float64
	storm, calm, length time.Duration // when the storm ends, the calm starts, and the calm ends
	latency             time.Duration // one way, at most
	nodes, hosts        []skew
	profiles            []profile // of the clients, in the order of their starts, over and over
	workers             int       // on each host
	inStep              bool      // callers start at the same instants, as cron jobs do, and split the votes
	mix                 []workload.Operation
	faults              []fault

	// These take a safeguard away, in the tests that show that the checker can fail.
	options     []redlock.Option // for every client
	hidesLosses bool             // a flush leaves no trace for the witness
}

// A profile is the options of one client.
type profile struct {
	terms       history.Terms
	nodeTimeout time.Duration // 0 for the default
	noQueue     bool
	noGuard     bool
}

// clusterSizes favours those that people run.
var clusterSizes = []int{1, 2, 3, 3, 3, 3, 3, 4, 5, 5, 5, 6, 7}

var everything = append(slices.Clip(workload.Everything), workload.HandOver)

// mixes has narrow workloads too: callers of one kind contend harder.
var mixes = [][]workload.Operation{
	everything,
	everything,
	everything,
	everything,
	{workload.Lock, workload.TryLock, workload.Do},
	{workload.Lock, workload.RLock, workload.RLock},
	{workload.Lock, workload.LockAll},
	{workload.Lock, workload.Lock, workload.TryLock, workload.Crowd},
	{workload.Acquire},
	{workload.Dwell},
	{workload.Dwell, workload.TryLock},
	{workload.Lead, workload.Reenter, workload.RLock, workload.Acquire, workload.Break},
	{workload.HandOver, workload.HandOver, workload.Lock, workload.TryLock},
	append(slices.Clip(everything), workload.Flood),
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
func newSchedule(seed uint64, kinds ...*faultKind) schedule {
	d := newDice(seed, 0)
	s := schedule{
		seed:    seed,
		drift:   pick(d, 0.01, 0.04),
		latency: pick(d, 200*time.Microsecond, 2*time.Millisecond, 20*time.Millisecond),
		nodes:   make([]skew, clusterSizes[seed%uint64(len(clusterSizes))]),
		hosts:   make([]skew, 2+d.IntN(3)),
		mix:     pick(d, mixes...),
		inStep:  d.oneIn(3),
	}
	// A schedule's cost is its callers times its nodes.
	callers := min(8, 28/len(s.nodes))
	s.workers = 1 + d.IntN(callers/len(s.hosts))
	chosen := make([]*faultKind, 1+d.IntN(4))
	for i := range chosen {
		chosen[i] = pick(d, kinds...)
	}
	if slices.Contains(chosen, move) {
		// A client follows an address in time only if nothing holds it up.
		chosen = []*faultKind{move, exit, crash}
	}
	s.drawTimes(d, slices.ContainsFunc(chosen, (*faultKind).forgets))
	for range 2 * len(s.hosts) {
		s.profiles = append(s.profiles, s.drawProfile(d))
	}
	for range 2 + d.IntN(9) {
		f := s.drawFault(d, pick(d, chosen...))
		s.faults = append(s.faults, f)
		if f.kind.forgets() && d.oneIn(3) {
			// A process that starts now has seen nothing of the loss.
			at := min(f.to, s.storm)
			s.faults = append(s.faults, fault{kind: exit, host: d.IntN(len(s.hosts)), from: at, to: at})
		}
	}
	slices.SortStableFunc(s.faults, func(a, b fault) int { return cmp.Compare(a.from, b.from) })
	s.planCalm()
	s.drawClocks(d)
	return s
}

// drawTimes keeps the storm longer than the guard where nodes lose data, so that
// callers still contend when those nodes vote again.
func (s *schedule) drawTimes(d dice, forgets bool) {
	s.pace = pick(d, 500*time.Millisecond, time.Second, 3*time.Second, redlock.DefaultTTL)
	s.guard = defaultGuard
	switch {
	case d.oneIn(6):
		s.guard = s.pace
	case forgets:
		s.pace = pick(d, 3*time.Second, 5*time.Second, redlock.DefaultTTL)
	}
	s.longTTL = pick(d, s.pace, s.pace, 2*s.pace, pick(d, 3*s.guard, 6*s.guard))
	s.storm = 5 * s.pace
}

// drawProfile leaves most options at their defaults.
func (s *schedule) drawProfile(d dice) profile {
	p := profile{terms: history.Terms{TTL: pick(d, s.pace, s.longTTL), NoRenewal: d.oneIn(10)}, noQueue: d.oneIn(10)}
	if d.oneIn(6) {
		p.terms.Grace = s.pace / 10
	}
	if d.oneIn(12) {
		p.terms.MinHold = s.pace / 4
	}
	if d.oneIn(4) {
		p.nodeTimeout = min(pick(d, s.pace/8, s.pace/2), 2*time.Second)
	}
	return p
}

// planCalm starts the calm when orphans have expired and every node votes again.
func (s *schedule) planCalm() {
	s.calm = s.storm + s.pace
	for _, f := range s.faults {
		s.calm = max(s.calm, f.to+s.longTTL)
		if f.kind.forgets() {
			s.calm = max(s.calm, f.to+lookInterval+s.guard+2*time.Second+s.rejoinWithin())
		}
	}
	s.length = s.calm + s.pace + s.grantWithin() + time.Second
}

// pause is how long a caller waits before its next call. It spares the calls that
// would prove little: those in the rest, and most that follow the first in the
// calm. Callers that wait for a lock go on waiting.
func (s *schedule) pause(now, usual time.Duration) time.Duration {
	next := now + usual
	switch {
	case now >= s.calm:
		next += s.grantWithin() / 2
	case now >= s.storm+s.pace/2:
		next = s.calm + usual
	}
	if s.inStep {
		next = next.Truncate(s.pace/2) + s.pace/2
	}
	return next - now
}

// drawClocks sets the clocks as far apart as the library says that it bears.
func (s *schedule) drawClocks(d dice) {
	rate := func(drift float64) float64 { return 1 + drift*pick(d, 0, 1, d.Float64()) }
	// After a loss of data, fencing needs the nodes' clocks to be within the
	// guard of each other. Without one, a wide gap keeps TIME from hiding a bug
	// in the counters.
	lead, drift := time.Hour, s.drift
	if slices.ContainsFunc(s.faults, func(f fault) bool { return f.kind.forgets() && f.kind != evict }) {
		drift = min(drift, float64(s.guard/2)/float64(s.length))
		lead = s.guard - time.Duration(drift*float64(s.length))
	}
	for i := range s.nodes {
		s.nodes[i] = skew{offset: d.upTo(lead), rate: rate(drift)}
	}
	for i := range s.hosts {
		s.hosts[i] = skew{offset: d.upTo(2*time.Hour) - time.Hour, rate: rate(s.drift)}
	}
}

func (s *schedule) has(kinds ...*faultKind) bool {
	return slices.ContainsFunc(s.faults, func(f fault) bool { return slices.Contains(kinds, f.kind) })
}

// nodeTimeout is the longest that any client has.
func (s *schedule) nodeTimeout() (longest time.Duration) {
	for _, p := range s.profiles {
		longest = max(longest, cmp.Or(p.nodeTimeout, min(p.terms.TTL/5, 500*time.Millisecond)))
	}
	return longest
}

// shutdownTime is less than some work takes to unlock.
func (s *schedule) shutdownTime() time.Duration { return s.pace / 2 }

// queueLife is how long the entry of a waiter lasts unless it is refreshed.
func (s *schedule) queueLife() time.Duration {
	return min(max(s.longTTL, 1500*time.Millisecond), 6*time.Second)
}

// grantWithin is one poll, for a wake-up that was lost, a node timeout, and a
// second for redialling and the turns of waiters that are gone.
func (s *schedule) grantWithin() time.Duration {
	return s.queueLife()/3 + s.nodeTimeout() + time.Second
}

// rejoinWithin is a node timeout, for a connection to be given up, and half a
// second for the pause before a dial, the handshake and a put-back.
func (s *schedule) rejoinWithin() time.Duration { return s.nodeTimeout() + 500*time.Millisecond }
