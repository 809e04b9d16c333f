package report

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/history"
)

var epoch = time.Unix(1_700_000_000, 0)

func at(ms int) time.Time { return epoch.Add(time.Duration(ms) * time.Millisecond) }

// hold is a call whose lease lasts from granted to until, and whose work ends at unlocked.
func hold(client string, seq int, name string, granted, until, unlocked int) history.Call {
	return history.Call{
		ID: history.ID{Client: client, Seq: seq}, Kind: history.Exclusive, Names: []string{name},
		Asked: at(granted - 1), Granted: at(granted), Alive: at(granted), Until: at(until),
		Ended: at(unlocked), Unlocked: at(unlocked), Lost: unlocked > until,
	}
}

func judge(calls ...history.Call) *history.Result {
	return (&history.Run{Nodes: 3, TTL: time.Second, Start: epoch, Calls: calls}).Check()
}

func render(t testing.TB, res *history.Result) string {
	t.Helper()
	var page strings.Builder
	if err := Write(&page, res); err != nil {
		t.Fatal(err)
	}
	return page.String()
}

// unpack returns a column of the page's timeline.
func unpack(t *testing.T, page, table, name string) []byte {
	t.Helper()
	_, data, _ := strings.Cut(page, `type="application/json">`)
	data, _, _ = strings.Cut(data, "</script>")
	var tables map[string]json.RawMessage
	var columns map[string][]byte
	if err := json.Unmarshal([]byte(data), &tables); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(tables[table], &columns); err != nil {
		t.Fatal(err)
	}
	r, err := gzip.NewReader(bytes.NewReader(columns[name]))
	if err != nil {
		t.Fatal(err)
	}
	plain, err := io.ReadAll(r)
	if err != nil {
		t.Fatal(err)
	}
	return plain
}

func numbers(t *testing.T, page, table, name string) (values []int64) {
	t.Helper()
	for rest := unpack(t, page, table, name); len(rest) > 0; {
		value, size := binary.Varint(rest)
		values, rest = append(values, value), rest[size:]
	}
	return values
}

func TestTheVerdictComesFirst(t *testing.T) {
	failed := history.Run{Calls: []history.Call{hold("a", 1, "x", 10, 50, 20)}, Failure: "exit status 3"}
	for _, c := range []struct {
		res             *history.Result
		heading, detail string
	}{
		{judge(hold("a", 1, "x", 10, 50, 20)), "Passed", "1 hold on 1 name"},
		{judge(), "Failed: 1 violation", history.Progress.Title()},
		{judge(hold("a", 1, "x", 10, 50, 40), hold("b", 1, "x", 20, 60, 30)), "Failed: 1 violation", history.Exclusion.Title()},
		{judge(hold("a", 1, "x", 10, 50, 90), hold("b", 1, "x", 60, 99, 70)), "Failed: 1 violation", history.Overrun.Advice()},
		{failed.Check(), "Failed", "exit status 3"},
	} {
		verdict, _, _ := strings.Cut(render(t, c.res), `id="timeline"`)
		for _, want := range []string{"<h1>" + c.heading + "</h1>", c.detail} {
			if !strings.Contains(html.UnescapeString(verdict), want) {
				t.Errorf("the verdict on %v lacks %q", c.res, want)
			}
		}
	}
}

func TestTheTimelineHasEveryHoldAndMark(t *testing.T) {
	refused := history.Call{
		ID: history.ID{Client: "a", Seq: 4}, Kind: history.Exclusive, Names: []string{"never"},
		Asked: at(5), Ended: at(8), Refusal: history.NoQuorum,
	}
	page := render(t, judge(
		hold("a", 1, "n:10", 2, 50, 3), hold("a", 2, "n:9", 4, 50, 6),
		hold("a", 3, "z", 10, 50, 90), hold("b", 1, "z", 60, 99, 70), refused))

	if got := string(unpack(t, page, "rows", "name")); got != "z\nnever\nn:9\nn:10\n" {
		t.Errorf("the rows are %q", got)
	}
	for column, want := range map[string][]int64{
		"rows.holds":     {2, 0, 1, 1},
		"holds.granted":  {10_000, 50_000, -56_000, -2000},
		"holds.lease":    {40_000, 10_000, 2000, 1000},
		"holds.overrun":  {40_000, 0, 0, 0},
		"holds.holder":   {0, 1, 0, 0},
		"holds.flags":    {flagLost | flagGuilty, 0, 0, 0},
		"marks.row":      {0, 1},
		"marks.from":     {60_000, 5000},
		"marks.length":   {30_000, 3000},
		"marks.severity": {int64(violation), int64(ungranted)},
	} {
		table, name, _ := strings.Cut(column, ".")
		if got := numbers(t, page, table, name); !slices.Equal(got, want) {
			t.Errorf("%s is %v, want %v", column, got, want)
		}
	}
}

// awkward is a run with a violation, and the same text wherever users' text can be.
func awkward(text string) *history.Result {
	first, second := hold(text, 1, text, 10, 50, 40), hold(text, 2, text, 20, 60, 30)
	first.Owner, first.PID, first.Error = text, 7, text
	return (&history.Run{
		Nodes: 1, Start: epoch, Calls: []history.Call{first, second}, Stage: text, Replay: text, Failure: text,
		Faults: []history.Fault{
			{What: text, Nodes: []int{0}, From: at(1), To: at(9)},
			{What: text, Effect: history.Paused, PID: 7, From: at(1), To: at(9)},
		},
	}).Check()
}

func TestNamesStayText(t *testing.T) {
	tags := strings.Count(render(t, awkward("plain")), "<")
	for _, name := range []string{"</script><b>", "<!--<script>", `"><i>`, "a\nb", "\u202eabc", "\x00\xff"} {
		page := render(t, awkward(name))
		if got := strings.Count(page, "<"); got != tags {
			t.Errorf("%q turns %d tags into %d", name, tags, got)
		}
		if !printable(strings.ReplaceAll(page, "\n", "")) {
			t.Errorf("%q puts an invisible character on the page", name)
		}
		if got := string(unpack(t, page, "rows", "name")); got != label(name)+"\n" || strings.Count(got, "\n") != 1 {
			t.Errorf("%q has the rows %q", name, got)
		}
	}
}

func TestLabelsTellNamesApartAndTheirOrderIsTotal(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", "0", "1", "9", ":", "-", " ", `"`, `\`, "n", "\n", "\xff", "\u200b"}
	names := map[string]string{} // by label
	var sorted []string
	for range 600 {
		var name string
		for range random.IntN(5) {
			name += pieces[random.IntN(len(pieces))]
		}
		for _, name := range []string{name, label(name)} {
			if other, known := names[label(name)]; !known {
				names[label(name)], sorted = name, append(sorted, name)
			} else if other != name {
				t.Fatalf("%q and %q have one label", name, other)
			}
		}
	}
	slices.SortFunc(sorted, compareNames)
	for i, a := range sorted {
		for _, b := range sorted[i+1:] {
			if compareNames(a, b) >= 0 || compareNames(b, a) <= 0 {
				t.Fatalf("%q and %q are out of order", a, b)
			}
		}
	}
}

// busy is a minute of holds, spread at random over names. One in every so many
// outlasts its lease.
func busy(holds, names, overrunEvery int) *history.Result {
	random := rand.New(rand.NewPCG(3, 4))
	run := &history.Run{Nodes: 5, TTL: time.Second, Start: epoch, Stage: "made-up nodes"}
	for i := range 12 {
		run.Faults = append(run.Faults, history.Fault{
			What: "a fault", Effect: history.Effect(i % 2), Nodes: random.Perm(5)[:1+i%3], From: at(5000 * i), To: at(5000*i + 3000),
		})
	}
	turn := time.Minute / time.Duration(holds/names)
	for i := range holds {
		c := hold(fmt.Sprint("client-", random.IntN(4)), i+1, fmt.Sprint("order:", i%names), 0, 0, 0)
		c.Asked = epoch.Add(turn * time.Duration(i/names))
		c.Granted = c.Asked.Add(time.Duration(random.Int64N(int64(turn / 2))))
		c.Ended = c.Granted.Add(time.Duration(random.Int64N(int64(turn / 2))))
		c.Alive, c.Until, c.Unlocked = c.Granted, c.Ended, c.Ended
		if i%overrunEvery == overrunEvery/2 {
			c.Lost, c.Unlocked = true, c.Ended.Add(2*turn)
		}
		run.Calls = append(run.Calls, c)
	}
	return run.Check()
}

func TestManyViolationsAreAllMarkedButNotAllListed(t *testing.T) {
	res := busy(20_000, 10, 2)
	page := render(t, res)
	if got := len(numbers(t, page, "marks", "row")); got != len(res.Violations) || got < 9000 {
		t.Errorf("%d marks for %d violations", got, len(res.Violations))
	}
	if got := strings.Count(page, "<li>"); got != findingsListed {
		t.Errorf("%d findings are listed", got)
	}
	if perHold := len(page) / 20_000; perHold > 25 {
		t.Errorf("the page takes %d bytes a hold", perHold)
	}
}

func TestAFailedWriteIsReported(t *testing.T) {
	r, w := io.Pipe()
	r.Close()
	if err := Write(w, judge()); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}

// BenchmarkAMillionHolds keeps its pages if QUORUM_REPORT_DIR names a folder.
func BenchmarkAMillionHolds(b *testing.B) {
	for _, c := range []struct {
		name                string
		names, overrunEvery int
	}{
		{"1-name", 1, 100_000},
		{"1000-names", 1000, 100_000},
		{"1000000-names", 1_000_000, 100_000},
		{"all-violations", 1000, 1},
	} {
		b.Run(c.name, func(b *testing.B) {
			res := busy(1_000_000, c.names, c.overrunEvery)
			var page string
			for b.Loop() {
				page = render(b, res)
			}
			b.ReportMetric(float64(len(page))/1e6, "MB")
			if dir := os.Getenv("QUORUM_REPORT_DIR"); dir != "" {
				if err := os.WriteFile(filepath.Join(dir, c.name+".html"), []byte(page), 0o644); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
