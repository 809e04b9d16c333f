package node

import (
	"fmt"
	"testing"
	"time"

	"github.com/quorum/quorum/clock"
	"github.com/quorum/quorum/internal/protocol"
)

const guard = 10 * time.Second

var noon = time.UnixMilli(1_800_000_000_000)

func witnessText(w protocol.Witness) string {
	afterLoss := map[bool]int{true: 1}[w.AfterLoss]
	return fmt.Sprintf("%s %d %d %d %d %d %s", w.ID, w.Since.UnixMilli(), afterLoss, w.Commands, w.Guard.Milliseconds(), w.GuardUntil.UnixMilli(), w.History)
}

func reportOf(runID, witnessID string, age time.Duration) *Report {
	return &Report{
		Server:    protocol.Server{RunID: runID, ReplicationID: "r", CountsEvictions: true, Commands: 100},
		WitnessID: witnessID, Age: age, Reason: reasonStarted, stored: witnessText(protocol.Witness{ID: witnessID, History: "h"}),
	}
}

// oldAge is that of a node which was an hour old at noon.
func oldAge() *age {
	a := new(age)
	a.connected(reportOf("run", "w1", time.Hour), noon)
	return a
}

func timeToVote(a *age, sent time.Time) time.Duration {
	if young := a.young(sent, guard); young != nil {
		return young.Left
	}
	return 0
}

func TestAgeIsJudgedAsOfTheSending(t *testing.T) {
	var a age
	a.connected(reportOf("run", "w1", 4*time.Second), noon)
	for sent, want := range map[time.Duration]time.Duration{-time.Hour: guard, 0: 6 * time.Second, 6*time.Second - 1: 1, 6 * time.Second: 0} {
		if got := timeToVote(&a, noon.Add(sent)); got != want {
			t.Errorf("a command sent at %v is %v too early, want %v", sent, got, want)
		}
	}
}

func TestOnlyTheSameServerWithTheSameWitnessKeepsItsAge(t *testing.T) {
	for name, row := range map[string]struct {
		report     *Report
		now, later time.Duration
	}{
		"nothing has changed":       {reportOf("run", "w1", 0), 0, 0},
		"another server, old":       {reportOf("other", "w1", time.Hour), guard, 0},
		"another witness, old":      {reportOf("run", "w2", time.Hour), guard, 0},
		"no witness that would fit": {reportOf("run", "", time.Hour), guard, guard},
	} {
		a := oldAge()
		a.connected(row.report, noon)
		if now, later := timeToVote(a, noon), timeToVote(a, noon.Add(guard)); now != row.now || later != row.later {
			t.Errorf("%s: it votes in %v, and a guard later in %v; want %v and %v", name, now, later, row.now, row.later)
		}
	}
}

func TestASignOfLossCostsTheVoteUntilANewWitnessIsAGuardOld(t *testing.T) {
	for name, spoil := range map[string]func(*protocol.Finding){
		"no witness":           func(f *protocol.Finding) { f.Witness = nil },
		"another witness":      func(f *protocol.Finding) { f.Witness = []byte(reportOf("run", "w2", 0).stored) },
		"an eviction":          func(f *protocol.Finding) { f.Server.Evicted++ },
		"no eviction count":    func(f *protocol.Finding) { f.Server.CountsEvictions = false },
		"a statistics reset":   func(f *protocol.Finding) { f.Server.Commands-- },
		"a spell as a replica": func(f *protocol.Finding) { f.Server.Copied++ },
		"a failover":           func(f *protocol.Finding) { f.Server.ReplicationID = "other" },
	} {
		t.Run(name, func(t *testing.T) {
			a, later := oldAge(), noon.Add(time.Minute)
			well := protocol.Finding{Asked: protocol.CheckAll, Witness: []byte(a.stored), Server: a.server}
			well.Server.Commands += 50
			if a.check(&well); timeToVote(a, noon) != 0 {
				t.Fatal("a node that has lost nothing does not vote")
			}

			ill := well
			spoil(&ill)
			a.check(&ill)
			a.check(&well)
			a.connected(reportOf("run", "w1", time.Hour), noon)
			if timeToVote(a, later) != guard {
				t.Fatal("the node votes under the witness that outlived the loss")
			}

			a.connected(reportOf("run", "w2", time.Hour), later)
			if timeToVote(a, later) != guard || timeToVote(a, later.Add(guard)) != 0 {
				t.Errorf("the guard does not run from the new witness: %+v", a)
			}
		})
	}
}

func TestAnAnnouncementIsNoLoss(t *testing.T) {
	a := oldAge()
	finding := protocol.Finding{Server: a.server, Witness: []byte(witnessText(protocol.Witness{ID: "w1", Guard: time.Minute, History: "h"}))}
	if announced := a.check(&finding); announced != time.Minute || timeToVote(a, noon) != 0 {
		t.Errorf("it announces %v, and votes in %v", announced, timeToVote(a, noon))
	}
}

func TestALongerGuardIsAdoptedUntilItsAnnouncementsStop(t *testing.T) {
	c := &Cluster{config: Config{Clock: clock.System{}, Guard: guard, Drift: clock.DefaultDriftFactor}}
	for _, row := range []struct {
		announced, want time.Duration
		grows           bool
	}{
		{time.Second, guard, false},
		{guard, guard, false},
		{time.Minute, time.Minute, true},
		{time.Minute, time.Minute, false},
		{2 * guard, time.Minute, false},
	} {
		if grows := c.adoptGuard(row.announced); grows != row.grows || c.guard(time.Now()) != row.want {
			t.Errorf("after %v the guard is %v (grown: %v), want %v", row.announced, c.guard(time.Now()), grows, row.want)
		}
	}

	now := time.Now()
	l := link{cluster: c, age: age{since: now}}
	if young := l.young(now); young == nil || young.Left != time.Minute+c.config.Drift.Drift(time.Minute) {
		t.Errorf("a new node should wait out the adopted guard and its drift, not %v", young)
	}
	if c.guard(now.Add(time.Minute+announcementLife)) != time.Minute || c.guard(now.Add(time.Minute+adoptionLife)) != guard {
		t.Error("an adoption should outlast its announcement, and then lapse")
	}

	unguarded := &Cluster{config: Config{Clock: clock.System{}}}
	if unguarded.adoptGuard(time.Minute) || unguarded.guard(now) != 0 {
		t.Error("a client that has turned the guard off adopts one")
	}
}
