package chaos

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/history"
)

// A short TTL fits many expiries, renewals and guards into a run.
const processTTL = 500 * time.Millisecond

func TestNetworkFaults(t *testing.T) {
	t.Parallel()
	p := startProcesses(t)
	r := startRun(t, p, guarded(newSeed(t), processTTL))
	faults := p.networkFaults(r)
	for _, f := range faults {
		r.strike(f, minority)
		r.strike(f, oneOf(r, []scope{majority, allNodes, rolling}))
	}
	r.overlap(oneOf(r, faults), p.restart())
	r.calm()
	r.finish()
}

func TestFailingServersAndClients(t *testing.T) {
	t.Parallel()
	p := startProcesses(t)
	r := startRun(t, p, guarded(newSeed(t), processTTL))
	for _, f := range slices.Concat(p.crashes(), p.refusals()) {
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
	p := startProcesses(t, evicting)
	r := startRun(t, p, guarded(newSeed(t), processTTL))
	// Few evictions fall within a hold that has a rival ready, so it takes many.
	for _, s := range slices.Concat(scopes, slices.Repeat([]scope{allNodes}, 12)) {
		r.strike(p.evict(), s)
	}
	r.finish()
}

// The same restarts that are harmless under the guard must be caught without
// it, or the other tests prove nothing.
func TestRestartsBreakExclusionOnlyWithoutTheGuard(t *testing.T) {
	t.Parallel()
	const ttl = 2 * processTTL

	t.Run("guard off", func(t *testing.T) {
		p := startProcesses(t)
		r := startRun(t, p, clientConfig{Seed: newSeed(t), TTL: ttl})
		for restarts := 0; !r.check(nil).Broke(history.Exclusion); restarts++ {
			if restarts == 100 {
				t.Fatalf("no violation was reported: %v", r.check(nil))
			}
			r.strike(p.restart(), allNodes)
		}
		t.Logf("reported, as it should be:\n%v", r.check(nil).Err())
	})
	t.Run("guard on", func(t *testing.T) {
		p := startProcesses(t)
		r := startRun(t, p, guarded(newSeed(t), ttl))
		for range 4 {
			r.strike(p.restart(), allNodes)
		}
		r.finish()
	})
}

// TestSoak plays rounds of random faults, each on new servers with a new seed.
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
			r := soakRound(t, start.Add(length))
			result := r.finish()
			for _, count := range result.Holds {
				holds += count
			}
			faults, fenced, lost = faults+len(r.faults), fenced+result.Fenced, lost+result.Lost
			violations, stall = violations+len(result.Violations), max(stall, result.LongestStall)
		})
	}
	t.Logf("real servers: %v, %d rounds, %d faults, %d holds (%d fenced, %d lost), longest stall %v, %d violations",
		time.Since(start).Round(time.Second), rounds, faults, holds, fenced, lost, stall.Round(time.Millisecond), violations)
}

func soakRound(t *testing.T, deadline time.Time) *run {
	t.Helper()
	seed := newSeed(t)
	var p *processes
	var servers []fault
	if seed%3 == 0 {
		p = startProcesses(t, evicting)
		servers = append(p.crashes(), p.evict())
	} else {
		p = startProcesses(t)
		servers = append(p.crashes(), p.refusals()...)
	}
	r := startRun(t, p, guarded(seed, processTTL))
	network := p.networkFaults(r)
	for step := 0; step < 25 && time.Now().Before(deadline); step++ {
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
