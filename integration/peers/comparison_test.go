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

	"github.com/quorum/quorum/internal/testing/testbed"
)

var (
	rowNames       = flag.String("rows", "", "comma-separated `names` of the rows to run (default all)")
	contenderNames = flag.String("contenders", "", "run only the contenders that match this `regexp`")
	rounds         = flag.Int("rounds", 3, "how many interleaved rounds each median is taken from")
	duration       = flag.Duration("duration", time.Second, "the length of one measurement; contended rows take two to six times as long")
	leaseCount     = flag.Int("leases", 100_000, "how many leases the leases row holds")
	chartPath      = flag.String("chart", "", "write an SVG chart of the results to this `file`")
)

// A row is one workload, who runs it beside us, and what the summary shows of it.
type row struct {
	name, title string
	run         workload
	peers       []contender
	headlines   []headline
	once        bool // too long to repeat, and no race
}

func allRows() []row {
	const ms = time.Millisecond
	cycles, grants := []headline{{figure: cyclesPerSecond}}, []headline{{figure: grantsPerSecond}}
	usual := redsyncOnEach(onRedigo, onGoRedis, onRueidis)
	every := slices.Concat(usual, redsyncOnEach(onPipelinedGoRedis, onDelayedRueidis))
	besideUsual := headline{figure: cyclesPerSecond, among: usual}
	redigoFailFast := []contender{failFastOn(onRedigo)}
	withBatchedFailFast := slices.Concat(usual, []contender{failFastOn(onPipelinedGoRedis), failFastOn(onDelayedRueidis)})
	lockers := []contender{
		rueidislockOn("", true, 0),
		rueidislockOn("+flushdelay", true, 20*time.Microsecond),
		rueidislockOn("+flushdelay+nocache", false, 20*time.Microsecond),
	}
	retryingOnRedigo := redsyncRetrying(onRedigo)
	retrying := slices.Concat(retryingOnRedigo, redsyncRetrying(onRueidis), redigoFailFast)
	return []row{
		{name: "1", title: "1 caller", run: cycling(1), peers: withBatchedFailFast, headlines: cycles},
		{name: "64", title: "64 callers", run: cycling(64), peers: every, headlines: append(cycles, besideUsual)},
		{name: "1024", title: "1,024 callers", run: cycling(1024), peers: every, headlines: append(cycles, besideUsual)},
		{name: "frozen", title: "64 callers, two nodes frozen", run: twoFrozen, peers: withBatchedFailFast, headlines: []headline{
			{figure: cyclesPerSecond},
			{figure: cyclesPerSecond, among: redigoFailFast},
			{figure: goroutineGrowth, among: redigoFailFast},
			{figure: memoryGrowth, among: redigoFailFast},
		}},
		{
			name: "distant", title: "1 caller, nodes 2 to 80 ms away",
			run: distant(2*ms, 2*ms, 4*ms, 40*ms, 80*ms), peers: usual, headlines: cycles,
		},
		{
			name: "single", title: "64 callers, peer on one node", run: cycling(64),
			peers: lockers, headlines: append(cycles, headline{figure: cyclesPerSecond, among: lockers[:1]}),
		},
		{
			name: "leases", title: fmt.Sprintf("%d leases for two TTLs", *leaseCount), run: holdingMany, once: true,
			headlines: []headline{{figure: leasesLost}, {figure: bytesPerLease}},
		},
		{
			name: "hot-1x64", title: "1 process of 64 callers, one name, 1 ms round trips", peers: retrying, headlines: grants,
			run: (&contention{processes: 1, callersEach: 64, names: 1, roundTrip: ms, length: 2 * *duration}).run,
		},
		{
			name: "hot-8x8", title: "8 processes of 8 callers, one name, 1 ms round trips", peers: retrying, headlines: grants,
			run: (&contention{processes: 8, callersEach: 8, names: 1, roundTrip: ms, length: 2 * *duration}).run,
		},
		{
			name: "zipf", title: "4 processes of 16 callers, 1,000 skewed names", peers: retrying, headlines: grants,
			run: (&contention{processes: 4, callersEach: 16, names: 1000, length: 2 * *duration}).run,
		},
		{
			name: "contention", title: "8 processes of 4 callers, one name, holds of 2 ms", peers: retryingOnRedigo,
			run:       (&contention{processes: 8, callersEach: 4, names: 1, hold: 2 * ms, length: 6 * *duration}).run,
			headlines: []headline{{figure: longestWait}, {figure: grantsPerSecond}, {figure: fairness}},
		},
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
			wipe(servers)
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

// wipe deletes every key but the witness. FLUSHALL would cost the nodes their
// votes for a restart guard.
func wipe(servers testbed.Servers) {
	servers.Do("EVAL", `for _, key in ipairs(redis.call('KEYS', '*')) do
		if key ~= 'redlock:witness' then redis.call('DEL', key) end
	end`, 0)
}

// settle waits for a contender's stragglers, which would slow the next one.
func settle() {
	for previous := math.MaxInt; runtime.NumGoroutine() < previous; time.Sleep(50 * time.Millisecond) {
		previous = runtime.NumGoroutine()
	}
}
