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

// A headline is a line of the summary.
type headline struct {
	figure figure
	among  []contender // the peers whose best we compare with; nil for all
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

// A standing is how we did on one headline. The value of whoever did not run is NaN.
type standing struct {
	headline
	us, them float64
	rival    string
}

func (r result) standing(h headline) standing {
	st := standing{headline: h, us: math.NaN(), them: math.NaN()}
	for _, s := range r.samples {
		switch value := s.median(h.figure); {
		case s.contender == ours.name:
			st.us = value
		case h.among != nil && !slices.ContainsFunc(h.among, func(c contender) bool { return c.name == s.contender }):
		case st.rival == "" || h.figure.atLeastAsGood(value, st.them):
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

// ratio is empty unless both values are positive, and for growth, which is noise about zero.
func (st standing) ratio() string {
	if st.us > 0 && st.them > 0 && st.figure != goroutineGrowth && st.figure != memoryGrowth {
		return fmt.Sprintf("%.2fx", st.lead())
	}
	return ""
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
	fmt.Fprintf(table, "\nworkload\tfigure\t%s\tpeer\t\tratio\n", ours.name)
	for _, r := range results {
		for _, h := range r.headlines {
			st := r.standing(h)
			fmt.Fprintln(table, strings.Join([]string{r.title, string(h.figure), number(st.us), number(st.them), st.rival, st.ratio()}, "\t"))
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

func TestRatiosCompareMediansWithTheBestPeer(t *testing.T) {
	of := func(contender string, values ...float64) sample {
		s := sample{contender: contender}
		for _, v := range values {
			s.readings = append(s.readings, reading{cyclesPerSecond: v, longestWait: v})
		}
		return s
	}
	r := result{samples: []sample{of(ours.name, 900, 40, 1), of("low", 10), of("high", 10, 30)}}
	for want, h := range map[string]headline{
		"high 2.00x": {figure: cyclesPerSecond},
		"low 4.00x":  {figure: cyclesPerSecond, among: []contender{{name: "low"}}},
		"low 0.25x":  {figure: longestWait},
		" ":          {figure: cyclesPerSecond, among: []contender{{name: "absent"}}},
	} {
		st := r.standing(h)
		if got := st.rival + " " + st.ratio(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
