package history

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Effect is what a fault does, as far as progress is concerned. No fault excuses
// a breach of exclusion.
type Effect int

// The effects of a fault.
const (
	// Unreachable nodes are paused, slow, cut off or answer nonsense, for some
	// clients or all. They keep their data.
	Unreachable Effect = iota
	// Forgetful nodes are back at To without their data. So are new nodes.
	Forgetful
	// Paused is a client that stands still.
	Paused
	// Killed is a client that is gone from From on.
	Killed
)

// Fault is one entry of a run's schedule.
type Fault struct {
	What     string // for the report
	Effect   Effect
	Nodes    []int  // from 0, for Unreachable and Forgetful
	Client   string // for Paused and Killed; otherwise only for the report
	From, To time.Time
}

// Run is all that is known of one run.
type Run struct {
	Seed  uint64
	Nodes int
	TTL   time.Duration // the longest that any client uses
	Guard time.Duration // the clients' restart guard
	// GrantWithin is how long a caller may wait for a name that is free while a
	// majority can vote.
	GrantWithin time.Duration

	Faults []Fault
	Calls  []Call
	// Keys lists what each node stores once the clients are gone and every TTL
	// has passed.
	Keys [][]string
}

// Rule is a promise that a run can break.
type Rule string

// The rules that [Run.Check] enforces.
const (
	Exclusion Rule = "exclusion" // one writer, or readers, or holders of different slots
	Capacity  Rule = "capacity"  // a semaphore hands out only the slots below its limit
	Fencing   Rule = "fencing"   // tokens rise from one holder of a name to the next
	Progress  Rule = "progress"  // a free name is granted, a crashed holder's after its TTL
	Cleanup   Rule = "cleanup"   // no key but the fence counter lasts
	Errors    Rule = "errors"    // faults cause only the documented errors
)

// Violation is one breach of a rule.
type Violation struct {
	Rule  Rule
	What  string
	Calls []*Call
}

// Result is the verdict on a run, and how much evidence it rests on.
type Result struct {
	Violations []Violation

	Holds        map[Kind]int
	Lost, Fenced int
	// LongestStall is the figure that GrantWithin bounds.
	LongestStall time.Duration

	run        *Run
	start, end time.Time
}

// Check judges the run.
func (r *Run) Check() *Result {
	res := &Result{run: r, Holds: map[Kind]int{}}
	holds := map[string][]*Call{} // by name, in the order of their grants
	for _, c := range r.callsByGrant() {
		if res.start.IsZero() || c.Asked.Before(res.start) {
			res.start = c.Asked
		}
		res.end = later(later(res.end, c.Asked), later(c.Alive, c.Ended))
		if c.Error != "" {
			res.violate(Errors, c.Error, c)
		}
		if !c.held() {
			continue
		}
		res.count(c)
		res.checkCapacity(c)
		for _, name := range c.Names {
			if same := holds[name]; len(same) == 0 || same[len(same)-1] != c {
				holds[name] = append(same, c)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(holds)) {
		res.checkExclusion(name, holds[name])
		res.checkFencing(name, holds[name])
	}
	res.checkProgress()
	res.checkCleanup()
	return res
}

func (r *Run) callsByGrant() []*Call {
	calls := make([]*Call, len(r.Calls))
	for i := range r.Calls {
		calls[i] = &r.Calls[i]
	}
	slices.SortStableFunc(calls, func(a, b *Call) int { return a.Granted.Compare(b.Granted) })
	return calls
}

// Broke reports whether the run broke the rule.
func (res *Result) Broke(rule Rule) bool {
	return slices.ContainsFunc(res.Violations, func(v Violation) bool { return v.Rule == rule })
}

func (res *Result) violate(rule Rule, what string, calls ...*Call) {
	res.Violations = append(res.Violations, Violation{rule, what, calls})
}

func (res *Result) count(hold *Call) {
	res.Holds[hold.Kind]++
	if hold.Lost {
		res.Lost++
	}
	if hold.Fence != 0 {
		res.Fenced++
	}
}

func (res *Result) checkCleanup() {
	for node, keys := range res.run.Keys {
		for _, key := range keys {
			if !strings.HasSuffix(key, "redlock:fence") {
				res.violate(Cleanup, fmt.Sprintf("node %d still stores %q", node, key))
			}
		}
	}
}
