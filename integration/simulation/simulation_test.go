package simulation

import (
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/history"
)

func TestMain(m *testing.M) {
	// Lua makes much garbage on a tiny heap, which the default collects too often.
	debug.SetGCPercent(800)
	m.Run()
}

func setting[T any](t *testing.T, name string, fallback T, parse func(string) (T, error)) T {
	text := os.Getenv(name)
	if text == "" {
		return fallback
	}
	value, err := parse(text)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return value
}

func parseCount(text string) (uint64, error) { return strconv.ParseUint(text, 10, 63) }

// totals is the evidence of many runs.
type totals struct {
	mu                             sync.Mutex
	schedules, holds, fenced, lost int
	faults                         int
	closestStall                   float64 // as a share of its bound
	closestSeed                    uint64
}

func (sum *totals) add(s schedule, res *history.Result) {
	sum.mu.Lock()
	defer sum.mu.Unlock()
	sum.schedules++
	for _, holds := range res.Holds {
		sum.holds += holds
	}
	sum.fenced += res.Fenced
	sum.lost += res.Lost
	sum.faults += len(s.faults)
	if share := float64(res.LongestStall) / float64(s.grantWithin()); share > sum.closestStall {
		sum.closestStall, sum.closestSeed = share, s.seed
	}
}

func TestSchedules(t *testing.T) {
	first := setting(t, "QUORUM_SIM_SEED", 1, parseCount)
	count := setting(t, "QUORUM_SIM_SCHEDULES", 100, parseCount)
	duration := setting(t, "QUORUM_SIM_DURATION", 0, time.ParseDuration)
	if duration > 0 {
		count = math.MaxUint64
	}

	start := time.Now()
	// Several failures tell a rare fault from a common one.
	const maxFailures = 10
	var drawn, failures atomic.Uint64
	var sum totals
	var cores sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		cores.Go(func() {
			t.Run("core", func(core *testing.T) {
				for failures.Load() < maxFailures && (duration <= 0 || time.Since(start) < duration) {
					n := drawn.Add(1)
					if n > count {
						return
					}
					s := newSchedule(first+n-1, faultKinds...)
					res := simulate(core, s)
					sum.add(s, res)
					if err := res.Err(); err != nil {
						failures.Add(1)
						core.Error(err)
					}
				}
			})
		})
	}
	cores.Wait()
	t.Logf("%d schedules from seed %d: %d faults, %d holds (%d fenced, %d lost); the longest stall took %.0f%% of its bound (seed %d)",
		sum.schedules, first, sum.faults, sum.holds, sum.fenced, sum.lost, 100*sum.closestStall, sum.closestSeed)
}
