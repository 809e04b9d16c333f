package chaos

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/quorum/quorum/redlock"
)

func TestPlansAreRepeatableCompleteAndInTime(t *testing.T) {
	const length = 3 * time.Minute
	distinct := map[string]bool{}
	for seed := range uint64(200) {
		config := Config{Seed: seed, TTL: 10 * time.Second, Guard: redlock.DefaultRestartGuard}
		steps := config.Plan(Faults, NodeCount, length)
		if fmt.Sprint(steps) != fmt.Sprint(config.Plan(Faults, NodeCount, length)) {
			t.Fatalf("seed %d gave two plans", seed)
		}
		distinct[fmt.Sprint(steps)] = true
		kinds, scopes := map[string]bool{}, map[int]bool{}
		var end time.Duration
		for _, step := range steps {
			if step.At <= end || step.At+step.Length > length || step.Nodes == nil && step.Length <= config.TTL {
				t.Fatalf("seed %d: %v at %v for %v, after a step that ends at %v", seed, step, step.At, step.Length, end)
			}
			kinds[step.Fault.Name], scopes[len(step.Nodes)], end = true, true, step.At+step.Length
		}
		if len(kinds) != len(Faults) || !scopes[2] || !scopes[3] || !scopes[5] {
			t.Fatalf("seed %d: %v", seed, steps)
		}
		if len(config.Plan(Faults, NodeCount, time.Second)) == 0 || len(config.Plan(nil, NodeCount, length)) > 0 {
			t.Fatalf("seed %d: a short run has no fault, or a run of none has some", seed)
		}
	}
	if len(distinct) < 200 {
		t.Errorf("200 seeds gave %d plans", len(distinct))
	}
}

func TestFaultsAsPeopleTypeThem(t *testing.T) {
	for list, want := range map[string]string{
		" Cut, KILL ,kill,": "kill,cut",
		"none":              "none",
		"All":               "kill,pause,restart,flush,cut,delay,freeze",
		"kill,crash":        `"crash" is no fault: choose from kill,`,
		" , ":               "no fault is named",
	} {
		faults, err := ParseFaults(list)
		if err == nil && FaultNames(faults) != want || err != nil && !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: %s, %v", list, FaultNames(faults), err)
		}
	}
}
