//go:build unix

package main_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/quorum/quorum/redlock"
)

type holder struct {
	Owner    string
	Since    time.Time
	TimeLeft int64 `json:"time_left_ms"`
	Broken   bool
}

type lock struct {
	Name, State, Kind string
	NameBytes         []byte `json:"name_base64"`
	Holders           []holder
	Waiters           int
	Nodes             []struct {
		Error   string
		Holders []holder
	}
}

func TestStatus(t *testing.T) {
	s := newSite(t)
	s.redlock(0, "status", "job").says("job free - - - - 0 3/3")
	s.occupy("job", "alice")
	s.start("run", "job", "--", "true")
	s.awaitWaiter("job")
	s.servers[0].Kill()
	s.redlock(0, "status", "job").says("job held exclusive alice", " 1 2/3", s.servers[0].Addr()+" error", "refused", s.servers[1].Addr()+" exclusive alice")

	got := decode[lock](s.redlock(0, "status", "--json", "job"))
	if got.State != "held" || got.Kind != "exclusive" || got.Waiters != 1 || got.Nodes[0].Error == "" || got.Nodes[1].Holders[0].Owner != "alice" {
		t.Errorf("status = %+v", got)
	}
	if h := got.Holders[0]; h.Owner != "alice" || time.Since(h.Since).Abs() > longTTL || h.TimeLeft < 1000 || h.TimeLeft > longTTL.Milliseconds() {
		t.Errorf("holder = %+v", h)
	}

	s.servers[1].Kill()
	s.redlock(69, "status", "job").says("job unknown", "1 of 3 nodes answered")
	s.redlock(69, "list")
	s.redlock(69, "break", "--yes", "job")
}

func TestStatusWatch(t *testing.T) {
	s := newSite(t)
	table, lines := s.start("status", "--watch", "job").expect("free"), s.start("status", "--watch", "--json", "job").expect(`"state":"free"`)
	s.occupy("job", "alice")
	table.expect("alice")
	lines.expect("}\n{").expect(`"owner":"alice"`)
}

func TestList(t *testing.T) {
	s := newSite(t)
	s.redlock(0, "list", "--json").prints("[]\n")
	s.servers.Do("SET", "job:data", "x")
	for _, name := range []string{"job:日本語", "job:a", "other"} {
		s.occupy(name, "alice")
	}
	if got := decode[[]lock](s.redlock(0, "list", "--json")); len(got) != 3 {
		t.Errorf("list = %+v, want three locks", got)
	}
	lines := strings.Split(s.redlock(0, "list", "job:*").neverSays("other", "data").stdout.String(), "\n")
	for i, want := range []string{"NAME        STATE  KIND", "job:a       held   exclusive", "job:日本語  held   exclusive"} {
		if !strings.HasPrefix(lines[i], want) {
			t.Errorf("line %d is %q, want %q first", i, lines[i], want)
		}
	}
}

func TestControlCharactersAreEscaped(t *testing.T) {
	const name, owner = "a\x1b[2J\n\xff", "b\u009b\u202e\t\x7f"
	s := newSite(t)
	s.occupy(name, owner)
	raw := []string{"\x1b", "\xff", "\u009b", "\u202e", "\t", "\x7f"}
	got := decode[lock](s.redlock(0, "status", "--json", name).neverSays(raw...))
	if string(got.NameBytes) != name || got.Holders[0].Owner != owner {
		t.Errorf("JSON garbled the name or the owner: %+v", got)
	}
	for _, args := range [][]string{{"status", name}, {"list"}, {"break", "--yes", name}} {
		s.redlock(0, args...).says(`a\x1b[2J\n\xff`, `b\u009b\u202e\t\x7f`).neverSays(raw...)
	}
}

func TestBreakLeavesATombstoneUnlessNow(t *testing.T) {
	s := newSite(t)
	s.redlock(0, "break", "--yes", "job").says("Nothing to break")
	lease := s.occupy("job", "alice")
	s.redlock(0, "break", "--yes", "job").says("job alice in")
	if err := lease.Extend(t.Context()); !errors.Is(err, redlock.ErrLost) {
		t.Errorf("Extend after break: %v, want ErrLost", err)
	}
	s.redlock(0, "status", "job").says("job broken")
	s.redlock(1, "run", "-n", "job", "--", "true")
	s.redlock(0, "break", "--yes", "--now", "job").says("job alice now")
	s.redlock(0, "run", "-n", "job", "--", "true")
}

func TestBreakByOwnerSparesOthers(t *testing.T) {
	s := newSite(t)
	lease, err := s.coordinator("alice").RLock(t.Context(), "job")
	must(t, err)
	s.start("run", "-s", "--owner", "bob", "job", "--", "sh", "-c", "echo in; sleep 100").expect("in")
	s.redlock(0, "break", "--yes", "--owner", "carol", "job").says("carol does not hold job")
	got := decode[struct{ Released []holder }](s.redlock(0, "break", "--yes", "--now", "--json", "--owner", "bob", "job"))
	if len(got.Released) != 1 || got.Released[0].Owner != "bob" {
		t.Errorf("released %+v, want only bob", got.Released)
	}
	s.wantLive(lease)
}

func TestBreakSparesData(t *testing.T) {
	s := newSite(t)
	s.servers.Do("SET", "data", "precious")
	s.servers.Do("SET", "theirs", "precious", "EX", 1000)
	s.redlock(64, "break", "--yes", "--now", "--foreign", "data").says("not a lock")
	s.redlock(64, "break", "--yes", "--now", "theirs").says("--foreign")
	s.redlock(0, "status", "theirs").says("another client").neverSays("precious")
	if server := s.servers[0]; server.Get("data") != "precious" || server.Get("theirs") != "precious" {
		t.Error("break changed somebody's data")
	}
	s.redlock(0, "break", "--yes", "--now", "--foreign", "theirs")
	s.wantReleased("theirs")
}
