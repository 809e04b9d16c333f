package peers

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/go-redsync/redsync/v4"

	"github.com/quorum/quorum/internal/testing/testbed"
)

var (
	rowNames       = flag.String("rows", "", "comma-separated `names` of the rows to run (default all)")
	contenderNames = flag.String("contenders", "", "run only the contenders that match this `regexp`")
	rounds         = flag.Int("rounds", 3, "how many interleaved rounds each median is taken from")
	duration       = flag.Duration("duration", time.Second, "the length of one measurement; the contention row takes six times as long")
	leaseCount     = flag.Int("leases", 100_000, "how many leases the leases row holds")
	chartPath      = flag.String("chart", "", "write an SVG chart of the results to this `file`")
)

// A row is one workload, who runs it beside us, and what we aim for.
type row struct {
	name, title string
	run         workload
	peers       []contender
	goals       []goal
	once        bool // too long to repeat, and no race
}

func allRows() []row {
	const ms = time.Millisecond
	faster := func(times float64) []goal { return []goal{{figure: cyclesPerSecond, ratio: times}} }
	patient := redsync.WithTries(math.MaxInt)
	usual := redsyncOnEach(onRedigo, onGoRedis, onRueidis)
	every := slices.Concat(usual, redsyncOnEach(onPipelinedGoRedis, onDelayedRueidis))
	besideUsual := goal{figure: cyclesPerSecond, among: usual}
	redigoFailFast := []contender{failFastOn(onRedigo)}
	withBatchedFailFast := slices.Concat(usual, []contender{failFastOn(onPipelinedGoRedis), failFastOn(onDelayedRueidis)})
	lockers := []contender{
		rueidislockOn("", true, 0),
		rueidislockOn("+flushdelay", true, 20*time.Microsecond),
		rueidislockOn("+flushdelay+nocache", false, 20*time.Microsecond),
	}
	return []row{
		{name: "1", title: "1 caller", run: cycling(1), peers: withBatchedFailFast, goals: faster(1.1)},
		{name: "64", title: "64 callers", run: cycling(64), peers: every, goals: append(faster(4), besideUsual)},
		{name: "1024", title: "1,024 callers", run: cycling(1024), peers: every, goals: append(faster(5), besideUsual)},
		{name: "frozen", title: "64 callers, two nodes frozen", run: twoFrozen, peers: withBatchedFailFast, goals: []goal{
			{figure: cyclesPerSecond},
			{figure: cyclesPerSecond, ratio: 6, among: redigoFailFast},
			{figure: goroutineGrowth, limit: new(16.0), among: redigoFailFast},
			{figure: memoryGrowth, limit: new(2.0), among: redigoFailFast},
		}},
		{
			name: "distant", title: "1 caller, nodes 2 to 80 ms away",
			run: distant(2*ms, 2*ms, 4*ms, 40*ms, 80*ms), peers: usual, goals: faster(0.95),
		},
		{
			name: "single", title: "64 callers, peer on one node", run: cycling(64),
			peers: lockers, goals: append(faster(0.9), goal{figure: cyclesPerSecond, among: lockers[:1]}),
		},
		{name: "leases", title: fmt.Sprintf("%d leases for two TTLs", *leaseCount), run: holdingMany, once: true, goals: []goal{
			{figure: leasesLost, limit: new(0.0)},
			{figure: bytesPerLease, limit: new(1500.0)},
		}},
		{name: "contention", title: "32 callers, one name", run: contending, peers: []contender{
			redsyncOn(onRedigo, ""),
			redsyncOn(onRedigo, "+1ms-retry", redsync.WithRetryDelay(ms), patient),
		}, goals: []goal{
			{figure: longestWait, ratio: 8},
			{figure: grantsPerSecond, ratio: 0.9},
			{figure: fairness, limit: new(0.9)},
		}},
	}
}

// BenchmarkComparison runs each row for us and our peers, and prints a table.
func BenchmarkComparison(b *testing.B) {
	rows := selectedRows(b)
	wanted, err := regexp.Compile(*contenderNames)
	must(b, err)
	if *rounds < 1 || *duration <= 0 || *leaseCount < 1 {
		b.Fatal("-rounds, -duration and -leases must be positive")
	}
	servers := testbed.Start(b, 5)
	setting := fmt.Sprintf("five %s %s nodes and the clients on %d cores, %s, medians of %d rounds",
		filepath.Base(testbed.Binary(b)), cmp.Or(servers[0].Info("valkey_version"), servers[0].Info("redis_version")),
		runtime.NumCPU(), runtime.Version(), *rounds)
	fmt.Printf("%s\nwaiting out the restart guard\n", setting)
	must(b, dial(b, servers.Addrs()).Close())

	var results []result
	for _, r := range rows {
		contenders := slices.DeleteFunc(append([]contender{ours}, r.peers...), func(c contender) bool { return !wanted.MatchString(c.name) })
		if len(contenders) > 0 {
			results = append(results, r.measure(b, servers, contenders))
			results[len(results)-1].printDetail(os.Stdout)
		}
	}
	if len(results) == 0 {
		b.Fatalf("no contender in those rows matches %q", wanted)
	}
	printSummary(os.Stdout, results)
	if *chartPath != "" {
		must(b, os.WriteFile(*chartPath, chart(results, setting), 0o644))
	}
	b.ReportMetric(0, "ns/op")
}

func selectedRows(tb testing.TB) []row {
	all := allRows()
	var known []string
	for _, r := range all {
		known = append(known, r.name)
	}
	var rows []row
	for name := range strings.FieldsFuncSeq(strings.ToLower(*rowNames), func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		i := slices.Index(known, name)
		if i < 0 {
			tb.Fatalf("no row is called %q: choose from %s", name, strings.Join(known, ", "))
		}
		rows = append(rows, all[i])
	}
	if rows == nil {
		return all
	}
	return rows
}

// measure starts each round with another contender, so that neither its place
// in the order nor a noisy moment favours one.
func (r row) measure(tb testing.TB, servers testbed.Servers, contenders []contender) result {
	res := result{row: r, samples: make([]sample, len(contenders))}
	for round := range *rounds {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			servers.Do("FLUSHALL")
			runtime.GC()
			res.samples[i].contender = contenders[i].name
			res.samples[i].readings = append(res.samples[i].readings, r.run(tb, servers, contenders[i]))
			settle()
		}
		if r.once {
			break
		}
	}
	return res
}

// settle waits for a contender's stragglers, which would slow the next one.
func settle() {
	for previous := math.MaxInt; runtime.NumGoroutine() < previous; time.Sleep(50 * time.Millisecond) {
		previous = runtime.NumGoroutine()
	}
}
