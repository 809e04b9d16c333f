package simulation

import (
	"slices"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/history"
	"github.com/quorum/quorum/internal/workload"
	"github.com/quorum/quorum/redlock"
)

// A sabotage takes one safeguard away, to show that the checker can fail.
type sabotage struct {
	kinds  []*faultKind
	suits  func(schedule) bool // nil if every schedule does
	remove func(*schedule)
	shows  func(history.Violation) bool
}

func twoHolders(v history.Violation) bool { return v.Rule == history.Exclusion }

// run looks for a schedule that shows the violation without the safeguard, and
// checks that it shows none with it.
func (sab sabotage) run(t *testing.T) {
	const schedules = 300
	for seed, tried := uint64(0), 0; tried < schedules; seed++ {
		s := newSchedule(seed, sab.kinds...)
		if sab.suits != nil && !sab.suits(s) {
			continue
		}
		tried++
		s.mix = []workload.Operation{workload.Lock, workload.Dwell}
		unsafe := s
		unsafe.profiles = slices.Clone(s.profiles)
		sab.remove(&unsafe)
		violations := simulate(t, unsafe).Violations
		if i := slices.IndexFunc(violations, sab.shows); i >= 0 {
			t.Logf("schedule %d, from seed %d, as it should: %s", tried, seed, violations[i].What)
			if err := simulate(t, s).Err(); err != nil {
				t.Errorf("with the safeguard too:\n%v", err)
			}
			return
		}
	}
	t.Errorf("%d schedules showed no violation", schedules)
}

func everyClient(option redlock.Option) func(*schedule) {
	return func(s *schedule) { s.options = []redlock.Option{option} }
}

func TestLossesOfDataAdmitTwoHoldersWithoutTheGuard(t *testing.T) {
	for _, kind := range []*faultKind{restart, restore, promote, resync, flush, evict, move} {
		t.Run(kind.what, sabotage{kinds: []*faultKind{kind}, remove: everyClient(redlock.WithRestartGuard(0)), shows: twoHolders}.run)
	}
}

func TestFastClocksAdmitTwoHoldersWithoutTheDriftAllowance(t *testing.T) {
	sabotage{kinds: []*faultKind{crash, partition}, remove: everyClient(redlock.WithDriftFactor(0)), shows: twoHolders}.run(t)
}

// The first client trusts a round of votes for all of its TTL. Its successor
// must be one that waited the guard out, or this would only show the guard.
func TestLongTTLsAdmitTwoHoldersWithoutTheCapOnTrust(t *testing.T) {
	uncapped := clientName(0, 0)
	sabotage{
		kinds: []*faultKind{restart},
		suits: func(s schedule) bool {
			return s.pace == defaultGuard && s.profiles[0].terms.TTL == time.Minute && len(s.nodes) <= 3
		},
		remove: func(s *schedule) { s.profiles[0].noGuard = true },
		shows: func(v history.Violation) bool {
			return twoHolders(v) && v.Calls[0].ID.Client == uncapped && v.Calls[1].ID.Client != uncapped
		},
	}.run(t)
}

func TestFlushesAdmitTwoHoldersWithoutTheWitness(t *testing.T) {
	sabotage{kinds: []*faultKind{flush}, remove: func(s *schedule) { s.hidesLosses = true }, shows: twoHolders}.run(t)
}

// The checker takes these leases for ones that renew themselves.
func TestLeasesAreLostWithoutRenewal(t *testing.T) {
	sabotage{
		kinds:  []*faultKind{pause},
		remove: everyClient(redlock.WithoutRenewal()),
		shows:  func(v history.Violation) bool { return v.Rule == history.Survival },
	}.run(t)
}
