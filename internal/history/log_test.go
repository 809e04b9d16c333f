package history_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/quorum/quorum/internal/history"
)

func written(reports ...history.Call) string {
	var text strings.Builder
	for _, c := range reports {
		history.Lines(&text)(c)
	}
	return text.String()
}

func load(tb testing.TB, text string) *history.Run {
	tb.Helper()
	var log history.Log
	if err := log.Load(strings.NewReader(text)); err != nil {
		tb.Fatal(err)
	}
	if err := log.Finish(); err != nil {
		tb.Fatal(err)
	}
	r := &history.Run{Nodes: 3, TTL: time.Second}
	log.Fill(r)
	return r
}

func numbered(c *history.Call) { c.ID.Seq = 1 }

func TestACallSurvivesWritingAndReading(t *testing.T) {
	want := hold("p", 5, 9, numbered, slot(1), fence(1<<62+1), waitingSince(1), aliveAt(7), unlockedAt(12), func(c *history.Call) {
		c.Parent, c.PID, c.Owner, c.Lost, c.Error = history.ID{Client: "p", Seq: 7}, 42, "me", true, "boom"
	})
	got := load(t, written(want)).Calls[0]
	for _, t := range []*time.Time{&got.Asked, &got.Granted, &got.Alive, &got.Until, &got.Ended, &got.Unlocked} {
		*t = t.UTC()
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestLinesMergeInAnyOrder(t *testing.T) {
	lines := []string{
		`{"client":"p","id":1,"names":["a"],"kind":" Exclusive","asked":1900000000000000,"granted":1900000000000001.0,"until":1900000001000000}`,
		`{"client":"p","id":1,"until":1900000002000000,"comment":{"is":"ignored"}}`,
		`{"client":"p","id":1,"fence":7}` + "\r",
		`{"client":"p","id":1,"ended":1900000001500000,"lost":true}`,
		`{"client":"p","id":1,"unlocked":1900000003000000}`,
		`{"client":"q","id":1,"ended":1900000001500000,"lost":true}`,
		``,
	}
	random := rand.New(rand.NewPCG(1, 0))
	for range 30 {
		random.Shuffle(len(lines), func(i, j int) { lines[i], lines[j] = lines[j], lines[i] })
		got := load(t, strings.Join(lines, "\n")).Calls
		if c := got[0]; len(got) != 1 || c.Fence != 7 || !c.Lost || c.Asked.UnixMicro() != 1900000000000000 || !c.Alive.Equal(c.Granted) ||
			c.LeaseEnd().UnixMicro() != 1900000001500000 || c.Unlocked.UnixMicro() != 1900000003000000 {
			t.Fatalf("%q gave %+v", lines, got)
		}
	}
}

func FuzzATornLineCostsOnlyItself(f *testing.F) {
	for _, name := range []string{"a", "a{", `{"client":"x","id":1}`, "{}", `\`, "é\xff\n"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		name = name[:min(len(name), 32)]
		line := func(client string) string { return written(hold(client, 0, 1, numbered, of(name))) }
		torn := line("torn")
		for size := range len(torn) {
			want := []string{"before", "after"}
			if size == len(torn)-1 {
				want = []string{"before", "after", "torn"}
			}
			r := load(t, line("before")+torn[:size]+torn[:size/2]+line("after")+torn[:size])
			var got []string
			for _, c := range r.Calls {
				got = append(got, c.ID.Client)
			}
			if !slices.Equal(got, want) || (r.Torn > 0) != (size > 0) {
				t.Fatalf("after %q: read %q and %d torn lines", torn[:size], got, r.Torn)
			}
		}
	})
}

func TestAGrowingFileCanBeFollowed(t *testing.T) {
	text := written(hold("p", 0, 1, numbered), hold("q", 2, 3, numbered))
	var log history.Log
	for _, part := range []string{text[:20], text[20 : len(text)-20], text[len(text)-20:]} {
		if err := log.Load(iotest.HalfReader(strings.NewReader(part))); err != nil {
			t.Fatal(err)
		}
	}
	if log.Len() != 2 {
		t.Errorf("read %+v", log.Calls())
	}
}

func TestBadLinesAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		`panic: oops`:                                      "oops",
		`{'client': 'p', 'id': 1}`:                         "invalid character",
		`{"client":"p"}`:                                   `an "id"`,
		`{"client":"p","id":"1"}`:                          "line.id",
		`{"client":"p","id":1,"until":1900000000000}`:      "microseconds",
		`{"client":"p","id":1,"kind":"mutex"}`:             "mutex",
		`{"client":"p","id":1,"granted":1900000000000000}`: `"until"`,
		strings.Repeat("x", 17<<20):                        "",
	} {
		var log history.Log
		_ = log.Load(strings.NewReader("\n" + text + "\n"))
		err := log.Finish()
		if err == nil || !strings.Contains(err.Error(), "line 2 ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: got %v, want line 2 and %q", text, err, want)
		}
	}
}

func TestNamesThatAreNotUTF8StayApart(t *testing.T) {
	expect(t, load(t, written(hold("p", 0, 9, numbered, of("\xfe")), hold("q", 0, 9, numbered, of("\xff")))), "")
}

// BenchmarkAMillionHolds reads and judges the lines that redlock.WithHistory
// writes for fenced holds: a grant, a token and an unlock each.
func BenchmarkAMillionHolds(b *testing.B) {
	const holds = 1_000_000
	var text bytes.Buffer
	record := history.Lines(&text)
	for i := range holds {
		id := history.ID{Client: fmt.Sprintf("service/%d/ABCDEFGH", 4000+i%8), Seq: i + 1}
		record(history.Call{
			ID: id, PID: 4000 + i%8, Owner: "host/service/4000", Kind: history.Exclusive,
			Names: []string{fmt.Sprint("account:", i%1000)}, Asked: at(i), Granted: at(i + 1), Until: at(i + 9900),
		})
		record(history.Call{ID: id, Fence: uint64(at(i).UnixMicro())})
		record(history.Call{ID: id, Until: at(i + 9900), Unlocked: at(i + 5)})
	}
	lines := text.String()
	for b.Loop() {
		if res := load(b, lines).Check(); !res.Passed() || res.Fenced != holds {
			b.Fatal(res, res.Err())
		}
	}
}
