package peers

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"text/tabwriter"
)

// A goal is a line of the summary. With neither ratio nor limit it only informs.
type goal struct {
	figure figure
	among  []contender // the peers whose best we compare with; nil for all
	ratio  float64     // how many times better than the peer we must be
	limit  *float64    // the worst value that we may have
}

func (f figure) moreIsBetter() bool {
	return f == cyclesPerSecond || f == grantsPerSecond || f == fairness
}

func (f figure) atLeastAsGood(a, b float64) bool {
	return a == b || a > b == f.moreIsBetter()
}

// A sample is one contender's readings, a round each.
type sample struct {
	contender string
	readings  []reading
}

func (s sample) sorted(f figure) (values []float64) {
	for _, r := range s.readings {
		values = append(values, r[f])
	}
	slices.Sort(values)
	return values
}

func (s sample) median(f figure) float64 {
	values := s.sorted(f)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

type result struct {
	row
	samples []sample
}

// A standing is how we did on one goal. The value of whoever did not run is NaN.
type standing struct {
	goal
	us, them float64
	rival    string
}

func (r result) standing(g goal) standing {
	st := standing{goal: g, us: math.NaN(), them: math.NaN()}
	for _, s := range r.samples {
		switch value := s.median(g.figure); {
		case s.contender == ours.name:
			st.us = value
		case g.among != nil && !slices.ContainsFunc(g.among, func(c contender) bool { return c.name == s.contender }):
		case st.rival == "" || g.figure.atLeastAsGood(value, st.them):
			st.them, st.rival = value, s.contender
		}
	}
	return st
}

// lead is how many times better than the rival we did.
func (st standing) lead() float64 {
	if st.figure.moreIsBetter() {
		return st.us / st.them
	}
	return st.them / st.us
}

func (st standing) judge() (lead, target, verdict string) {
	verdicts := map[bool]string{true: "met", false: "MISSED"}
	if st.limit != nil {
		target = map[bool]string{true: "at least ", false: "at most "}[st.figure.moreIsBetter()] + number(*st.limit)
		if !math.IsNaN(st.us) {
			verdict = verdicts[st.figure.atLeastAsGood(st.us, *st.limit)]
		}
		return "", target, verdict
	}
	if !math.IsNaN(st.lead()) {
		lead, verdict = fmt.Sprintf("%.2fx", st.lead()), verdicts[st.lead() >= st.ratio]
	}
	if st.ratio == 0 {
		return lead, "", ""
	}
	return lead, fmt.Sprintf("%gx", st.ratio), verdict
}

func (r result) printDetail(out io.Writer) {
	fmt.Fprintf(out, "\n%s: median (lowest to highest)\n", r.title)
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	defer table.Flush()
	for _, s := range r.samples {
		fmt.Fprintf(table, "  %s", s.contender)
		for _, f := range slices.Sorted(maps.Keys(s.readings[0])) {
			if values := s.sorted(f); f != failedCycles || slices.Max(values) > 0 {
				fmt.Fprintf(table, "\t%s %s (%s to %s)", f, number(s.median(f)), number(values[0]), number(slices.Max(values)))
			} else {
				fmt.Fprint(table, "\t")
			}
		}
		fmt.Fprintln(table)
	}
}

func printSummary(out io.Writer, results []result) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintf(table, "\nworkload\tfigure\t%s\tpeer\t\tratio\ttarget\t\n", ours.name)
	for _, r := range results {
		for _, g := range r.goals {
			st := r.standing(g)
			lead, target, verdict := st.judge()
			fmt.Fprintln(table, strings.Join([]string{r.title, string(g.figure), number(st.us), number(st.them), st.rival, lead, target, verdict}, "\t"))
		}
	}
}

// number prints small values to two decimals, and large ones with separators.
func number(v float64) string {
	switch {
	case math.IsNaN(v):
		return "-"
	case v < 0:
		return "-" + number(-v)
	case v < 10:
		return strconv.FormatFloat(math.Round(v*100)/100, 'f', -1, 64)
	}
	digits := strconv.FormatFloat(v, 'f', 0, 64)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func TestGoalsAreJudgedByMediansAgainstTheBestPeer(t *testing.T) {
	of := func(contender string, values ...float64) sample {
		s := sample{contender: contender}
		for _, v := range values {
			s.readings = append(s.readings, reading{cyclesPerSecond: v, longestWait: v})
		}
		return s
	}
	r := result{samples: []sample{of(ours.name, 900, 40, 1), of("low", 10), of("high", 10, 30)}}
	for want, g := range map[string]goal{
		"high 2.00x 2x met":      {figure: cyclesPerSecond, ratio: 2},
		"high 2.00x 3x MISSED":   {figure: cyclesPerSecond, ratio: 3},
		"low 4.00x 3x met":       {figure: cyclesPerSecond, ratio: 3, among: []contender{{name: "low"}}},
		"low 0.25x 1x MISSED":    {figure: longestWait, ratio: 1},
		"low  at most 39 MISSED": {figure: longestWait, limit: new(39.0)},
		"high  at least 39 met":  {figure: cyclesPerSecond, limit: new(39.0)},
		"  3x ":                  {figure: cyclesPerSecond, ratio: 3, among: []contender{{name: "absent"}}},
	} {
		st := r.standing(g)
		lead, target, verdict := st.judge()
		if got := strings.Join([]string{st.rival, lead, target, verdict}, " "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
