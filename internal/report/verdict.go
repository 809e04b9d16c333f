package report

import (
	"fmt"
	"slices"
	"time"

	"github.com/quorum/quorum/internal/history"
)

// Of each group of findings, the verdict shows the first few and lists some
// more on request. The timeline marks them all.
const (
	findingsShown  = 3
	findingsListed = 100
)

// severity is how a finding bears on the verdict. The script knows these values.
type severity int

const (
	violation severity = iota
	excused
	ungranted
	unremarkable
)

// A finding is something for the service's owner to look at.
type finding struct {
	What     string
	Mark     int // its index among the timeline's marks, or -1 if it concerns no one name
	name     string
	from, to time.Time
}

// A group is the findings of one kind, in order of time.
type group struct {
	Title, Advice string
	Findings      []finding
	severity      severity
}

func (g group) Fails() bool      { return g.severity == violation }
func (g group) Shown() []finding { return g.Findings[:min(len(g.Findings), findingsShown)] }
func (g group) Listed() []finding {
	return g.Findings[len(g.Shown()):min(len(g.Findings), findingsListed)]
}
func (g group) Unlisted() int { return max(0, len(g.Findings)-findingsListed) }

// groupFindings returns the gravest group first.
func groupFindings(res *history.Result) []group {
	var groups []group
	var marks int
	add := func(g group) {
		slices.SortStableFunc(g.Findings, func(a, b finding) int { return a.from.Compare(b.from) })
		for i := range g.Findings {
			f := &g.Findings[i]
			f.Mark = -1
			if !f.from.IsZero() {
				f.Mark = marks
				marks++
			}
		}
		if len(g.Findings) > 0 {
			groups = append(groups, g)
		}
	}
	for _, violations := range res.ByRule() {
		rule := violations[0].Rule
		add(group{rule.Title(), rule.Advice(), breaches(violations), violation})
	}
	add(group{
		"work past its lease, excused",
		"These do not fail the run. A fencing token protects only a store that checks it.",
		breaches(res.Excused), excused,
	})
	add(group{
		"names that stayed ungranted",
		"Callers still wanted these names after their last hold. That does not fail the run.",
		refusals(res.Ungranted), ungranted,
	})
	return groups
}

func breaches(violations []history.Violation) []finding {
	findings := make([]finding, len(violations))
	for i, v := range violations {
		findings[i] = finding{What: v.What, name: v.Name, from: v.From, to: v.To}
	}
	return findings
}

func refusals(names []history.Ungranted) []finding {
	findings := make([]finding, len(names))
	for i, u := range names {
		what := fmt.Sprintf("%q was wanted for %s; the last refusal was %q", u.Name, duration(u.To.Sub(u.From)), u.Refusal)
		if u.Disturbed {
			what += ", during a fault or soon after"
		}
		findings[i] = finding{What: what, name: u.Name, from: u.From, to: u.To}
	}
	return findings
}

// A verdict is the part of the page that needs no script.
type verdict struct {
	*history.Result
	Groups   []group
	AllHolds int
	Length   time.Duration
}

func newVerdict(res *history.Result, groups []group) verdict {
	start, end := res.Period()
	v := verdict{Result: res, Groups: groups, Length: end.Sub(start)}
	for _, n := range res.Holds {
		v.AllHolds += n
	}
	return v
}
