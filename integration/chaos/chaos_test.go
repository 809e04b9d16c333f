package chaos

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/chaos"
	"github.com/quorum/quorum/internal/history"
	"github.com/quorum/quorum/redlock/chaostest"
)

// A short TTL fits many expiries, renewals and guards into a run.
const processTTL = 500 * time.Millisecond

func onProcesses(t *testing.T) *run {
	t.Helper()
	return newRun(t, chaostest.Start(t, paced(processTTL)...))
}

func TestNetworkFaults(t *testing.T) {
	t.Parallel()
	r := onProcesses(t).begin()
	faults := r.networkFaults()
	for _, f := range faults {
		r.strike(f, minority)
		r.strike(f, oneOf(r, []scope{majority, allNodes, rolling}))
	}
	r.overlap(oneOf(r, faults), chaos.Restart)
	r.calm()
	r.finish()
}

func TestFailingServersAndClients(t *testing.T) {
	t.Parallel()
	r := onProcesses(t).begin()
	for _, f := range slices.Concat(crashes, r.refusals()) {
		r.strike(f, oneOf(r, scopes))
	}
	for range 2 {
		r.pauseHolder()
		r.killHolder()
	}
	r.calm()
	r.finish()
}

func TestEvictingServers(t *testing.T) {
	t.Parallel()
	r := onProcesses(t)
	evict := r.allowEviction()
	r.begin()
	// Few evictions fall within a hold that has a rival ready, so it takes many.
	for _, s := range slices.Concat(scopes, slices.Repeat([]scope{allNodes}, 12)) {
		r.strike(evict, s)
	}
	r.finish()
}

// The same restarts that are harmless under the guard must be caught without
// it, or the other tests prove nothing.
func TestRestartsBreakExclusionOnlyWithoutTheGuard(t *testing.T) {
	t.Parallel()
	const ttl = 2 * processTTL

	t.Run("guard off", func(t *testing.T) {
		verdict := &expectedFailure{TB: t}
		cluster := chaostest.Start(verdict, chaostest.WithTTL(ttl), chaostest.WithRestartGuard(0))
		r := newRun(t, cluster).begin()
		for restarts := 0; !r.check(nil).Broke(history.Exclusion); restarts++ {
			if restarts == 100 {
				t.Fatalf("no violation was reported: %v", r.check(nil))
			}
			r.strike(chaos.Restart, allNodes)
		}
		if cluster.Check(); !verdict.failed {
			t.Error("chaostest let the violation pass")
		}
	})
	t.Run("guard on", func(t *testing.T) {
		r := newRun(t, chaostest.Start(t, paced(ttl)...)).begin()
		for range 4 {
			r.strike(chaos.Restart, allNodes)
		}
		r.finish()
	})
}

// expectedFailure keeps a verdict from failing the test.
type expectedFailure struct {
	testing.TB
	failed bool
}

func (e *expectedFailure) Errorf(format string, args ...any) {
	e.failed = true
	e.Logf("reported, as it should be: "+format, args...)
}

// TestSoak plays rounds of random faults, each on new servers with a new seed and
// a fleet of unlike clients. One round in eight moves addresses instead.
func TestSoak(t *testing.T) {
	text := os.Getenv("QUORUM_CHAOS_SOAK")
	if text == "" {
		t.Skip("make soak runs this")
	}
	length, err := time.ParseDuration(text)
	must(t, err)

	start := time.Now()
	var rounds, faults, holds, fenced, lost, violations int
	var stall time.Duration
	for ; time.Since(start) < length && !t.Failed(); rounds++ {
		t.Run(fmt.Sprint("round ", rounds), func(t *testing.T) {
			var r *run
			if rounds%8 == 0 {
				r = moveAddresses(t)
			} else {
				r = soakRound(t, start.Add(length))
			}
			result := r.finish()
			for _, count := range result.Holds {
				holds += count
			}
			faults, fenced, lost = faults+len(result.Run().Faults), fenced+result.Fenced, lost+result.Lost
			violations, stall = violations+len(result.Violations), max(stall, result.LongestStall)
		})
	}
	t.Logf("real servers: %v, %d rounds, %d faults, %d holds (%d fenced, %d lost), longest stall %v, %d violations",
		time.Since(start).Round(time.Second), rounds, faults, holds, fenced, lost, stall.Round(time.Millisecond), violations)
}

func soakRound(t *testing.T, deadline time.Time) *run {
	t.Helper()
	r := onFleet(t, fleetGuard)
	servers := slices.Concat(crashes, r.refusals())
	if r.Seed%3 == 0 {
		servers = slices.Concat(crashes, []chaos.Fault{r.allowEviction()})
	}
	r.begin()
	network, losses := r.networkFaults(), r.dataLosses()
	r.random.Shuffle(len(losses), func(i, j int) { losses[i], losses[j] = losses[j], losses[i] })
	for step := 0; step < 25 && time.Now().Before(deadline); step++ {
		if step%3 == 0 {
			r.lose(losses[step/3%len(losses)], 1+r.random.IntN(nodeCount))
			continue
		}
		switch r.random.IntN(8) {
		case 0:
			r.pauseHolder()
		case 1:
			r.killHolder()
		case 2, 3:
			r.overlap(oneOf(r, network), oneOf(r, servers))
		case 4, 5:
			r.strike(oneOf(r, servers), oneOf(r, scopes))
		default:
			r.strike(oneOf(r, network), oneOf(r, scopes))
		}
	}
	r.calm()
	return r
}
