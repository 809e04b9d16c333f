package history

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/quorum/quorum/internal/protocol"
)

// Rule is a promise that a run can break.
type Rule string

// The rules that [Run.Check] enforces.
const (
	Exclusion Rule = "exclusion" // one writer, or readers, or holders of different slots
	Overrun   Rule = "overrun"   // work without a fencing token ends before the next holder's begins
	Capacity  Rule = "capacity"  // a semaphore hands out only the slots below its limit
	Fencing   Rule = "fencing"   // tokens rise from one holder of a name to the next
	Handover  Rule = "handover"  // one caller resumes a detached lease, and nobody holds the name in between
	Progress  Rule = "progress"  // a free name is granted, a crashed holder's after its TTL
	Survival  Rule = "survival"  // a lease lasts while its client reaches a majority of voting nodes
	Cleanup   Rule = "cleanup"   // no key but the fence counter and the witness lasts
	Errors    Rule = "errors"    // faults cause only the documented errors
)

// Title names a breach of the rule for a service's owner.
func (r Rule) Title() string {
	switch r {
	case Exclusion:
		return "two leases at once"
	case Overrun:
		return "work past its lease"
	case Capacity:
		return "a semaphore past its limit"
	case Fencing:
		return "fencing tokens out of order"
	case Handover:
		return "a broken handover"
	case Progress:
		return "no progress"
	case Survival:
		return "leases lost without a cause"
	case Cleanup:
		return "keys left behind"
	case Errors:
		return "unexpected errors"
	}
	return string(r)
}

// Advice tells a service's owner where to look for the cause of a breach.
func (r Rule) Advice() string {
	switch r {
	case Exclusion, Capacity, Fencing:
		return "The set-up is wrong, or the lock's library is. Check that every client lists the same nodes and keeps the restart guard on."
	case Overrun:
		return "This is the service's own bug. Stop the work when the lease's context ends, and have the store check a fencing token: only that stops a holder that was paused."
	case Progress:
		return "Check that the service connects to REDLOCK_NODES, and records with redlock.WithHistory()."
	default:
		return "This is a fault of the lock's library."
	}
}

// Violation is one breach of a rule. Name, From and To are zero unless it
// concerns the holds of one name.
type Violation struct {
	Rule     Rule
	What     string
	Calls    []*Call // the earlier hold comes first
	Name     string
	From, To time.Time
}

// A Track is the granted calls of one name, in the order of their grants.
type Track struct {
	Name  string
	Holds []*Call
}

// Result is the verdict on a run, and how much evidence it rests on.
type Result struct {
	Violations []Violation
	// Excused are the overruns that do not fail the run. What says why.
	Excused   []Violation
	Ungranted []Ungranted // by name
	// Calm and Disturbed are the calls that met no fault, and those that met one
	// or its aftermath. Their difference is what the faults cost.
	Calm, Disturbed Cost

	Tracks       []Track // by name
	Holds        map[Kind]int
	Lost, Fenced int
	// LongestStall is the figure that GrantWithin bounds.
	LongestStall time.Duration

	run          *Run
	start, end   time.Time
	disturbances []span // merged
}

// Check judges the run.
func (r *Run) Check() *Result {
	res := &Result{run: r, Holds: map[Kind]int{}, start: r.Start, end: r.End}
	for _, f := range r.Faults {
		res.disturbances = append(res.disturbances, r.disturbance(f))
	}
	res.disturbances = merge(res.disturbances)
	holds := map[string][]*Call{}
	for _, c := range r.callsByGrant() {
		if res.start.IsZero() || c.Asked.Before(res.start) {
			res.start = c.Asked
		}
		res.end = later(later(res.end, c.Asked), later(c.Alive, later(c.Ended, c.Unlocked)))
		if c.Error != "" {
			res.violate(Errors, c.Error, c)
		}
		if c.Granted.IsZero() {
			continue
		}
		if c.held() {
			res.count(c)
			res.checkCapacity(c)
		}
		for _, name := range c.Names {
			if same := holds[name]; len(same) == 0 || same[len(same)-1] != c {
				holds[name] = append(same, c)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(holds)) {
		res.Tracks = append(res.Tracks, Track{name, holds[name]})
		res.checkExclusion(name, holds[name])
		res.checkFencing(name, holds[name])
		res.checkHandovers(name, holds[name])
	}
	res.checkProgress()
	res.checkSurvival()
	res.checkCleanup()
	res.findUngranted(holds)
	res.countCost()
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

// Run returns what was judged.
func (res *Result) Run() *Run { return res.run }

// Period returns when the run began and ended.
func (res *Result) Period() (start, end time.Time) { return res.start, res.end }

// Passed reports whether the run kept every rule and its command succeeded. A
// run that recorded no hold breaks [Progress].
func (res *Result) Passed() bool { return len(res.Violations) == 0 && res.run.Failure == "" }

// Broke reports whether the run broke the rule.
func (res *Result) Broke(rule Rule) bool {
	return slices.ContainsFunc(res.Violations, func(v Violation) bool { return v.Rule == rule })
}

// ByRule groups the violations, the gravest rule first. No group is empty.
func (res *Result) ByRule() [][]Violation {
	order := []Rule{Exclusion, Capacity, Fencing, Overrun}
	groups := map[Rule][]Violation{}
	for _, v := range res.Violations {
		groups[v.Rule] = append(groups[v.Rule], v)
		if !slices.Contains(order, v.Rule) {
			order = append(order, v.Rule)
		}
	}
	var found [][]Violation
	for _, rule := range order {
		if group := groups[rule]; group != nil {
			found = append(found, group)
		}
	}
	return found
}

// NodeFaults returns the faults that struck a node.
func (r *Run) NodeFaults(node int) []Fault {
	return slices.DeleteFunc(slices.Clone(r.Faults), func(f Fault) bool { return !slices.Contains(f.Nodes, node) })
}

func (res *Result) violate(rule Rule, what string, calls ...*Call) {
	res.violateAt(rule, "", span{}, what, calls...)
}

func (res *Result) violateAt(rule Rule, name string, when span, what string, calls ...*Call) {
	res.Violations = append(res.Violations, Violation{rule, what, calls, name, when.from, when.to})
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
			if !protocol.NeverExpires(key) {
				res.violate(Cleanup, fmt.Sprintf("node %d still stores %q", node, key))
			}
		}
	}
}
