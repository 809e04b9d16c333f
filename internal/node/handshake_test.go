package node

import (
	"strings"
	"testing"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/internal/protocol"
)

const cleanInfo = "redis_mode:standalone\nrun_id:run\nuptime_in_seconds:3600\nrole:master\nmaster_replid:r\n" +
	"second_repl_offset:-1\nevicted_keys:0\ntotal_commands_processed:100\ncmdstat_info:calls=1\n"

// examined is a master that has run for an hour at noon, with those further lines in INFO.
func examined(info string) *protocol.Examination {
	e := &protocol.Examination{Time: noon}
	e.Server.ReadInfo(cleanInfo + info)
	return e
}

// witnessOf fits e's server, is a minute old, and needs no new announcement.
func witnessOf(e *protocol.Examination) protocol.Witness {
	return protocol.Witness{
		ID: "w1", Since: noon.Add(-time.Minute), Commands: 100, History: e.Server.History(),
		Guard: guard, GuardUntil: noon.Add(guard + announcementLife),
	}
}

func TestTheAgeThatAWitnessProves(t *testing.T) {
	const uptime, witnessed = time.Hour - time.Second, time.Minute - time.Millisecond
	const flushed = "cmdstat_flushall:calls=1"
	type witness = protocol.Witness
	same := func(*witness) {}
	for name, row := range map[string]struct {
		info      string
		witness   func(*witness) // nil for none
		handshake Handshake
		age       time.Duration
		fits      bool
		afterLoss bool // in the new witness
	}{
		"none, on a clean server":           {age: uptime},
		"none, just after the start":        {info: "uptime_in_seconds:0"},
		"none, after a flush":               {info: flushed},
		"none, after a promotion":           {info: "second_repl_offset:7"},
		"none, after an eviction":           {info: "evicted_keys:1"},
		"none, where this client saw one":   {handshake: Handshake{lastRunID: "run"}, afterLoss: true},
		"one, on a clean server":            {witness: same, age: uptime, fits: true},
		"one, after a flush":                {info: flushed, witness: same, age: witnessed, fits: true},
		"one, after an old eviction":        {info: "evicted_keys:1", witness: same, age: witnessed, fits: true},
		"one, after a loss that INFO hides": {witness: func(w *witness) { w.AfterLoss = true }, age: witnessed, fits: true},
		"one from before an eviction":       {info: "evicted_keys:1", witness: func(w *witness) { w.History = "run/r/0//" }, afterLoss: true},
		"one from before a reset":           {witness: func(w *witness) { w.Commands++ }, afterLoss: true},
		"one from the future":               {witness: func(w *witness) { w.Since = noon.Add(time.Second) }, afterLoss: true},
		"one that outlived a loss":          {witness: same, handshake: Handshake{discredited: "w1"}, afterLoss: true},
		"one from a snapshot":               {info: "uptime_in_seconds:3", witness: func(w *witness) { w.History = "old/r/0//" }, age: 2 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			e := examined(row.info)
			if w := witnessOf(e); row.witness != nil {
				row.witness(&w)
				e.Witness = witnessText(w)
			}
			var r Report
			row.handshake.Guard = guard
			next := row.handshake.readWitness(e, &r)
			if r.Age != row.age || (r.WitnessID == "w1") != row.fits || (next == nil) != row.fits {
				t.Fatalf("it is %v old under the witness %q, and the next is %+v", r.Age, r.WitnessID, next)
			}
			if next != nil && (next.ID == "" || next.ID == "w1" || !next.Since.IsZero() || next.AfterLoss != row.afterLoss ||
				next.History != e.Server.History() || next.Commands != e.Server.Commands) {
				t.Errorf("the next witness is %+v", next)
			}
		})
	}
}

func TestWhenAGuardIsAnnounced(t *testing.T) {
	for name, row := range map[string]struct {
		stored, left, seen time.Duration
		announces          bool
	}{
		"its own, lately":      {guard, guard + announcementRenew, guard, false},
		"its own, long ago":    {guard, guard + announcementRenew - time.Millisecond, guard, true},
		"a shorter one":        {time.Second, time.Hour, time.Second, true},
		"a longer one":         {time.Minute, time.Millisecond, time.Minute, false},
		"a longer one, lapsed": {time.Minute, 0, 0, true},
	} {
		e := examined("")
		w := witnessOf(e)
		w.Guard, w.GuardUntil = row.stored, noon.Add(row.left)
		e.Witness = witnessText(w)
		var r Report
		next := Handshake{Guard: guard}.readWitness(e, &r)
		if r.Guard != row.seen || (next != nil) != row.announces || next != nil && *next != witnessOf(e) {
			t.Errorf("%s: it sees %v, and writes %+v", name, r.Guard, next)
		}
	}
}

func TestWhatMakesANodeUnfit(t *testing.T) {
	type exam = protocol.Examination
	noPerm := redis.Error("NOPERM no permissions")
	for name, row := range map[string]struct {
		spoil     func(*exam)
		check     string
		unguarded bool // it is unfit without the guard too
	}{
		"a replica":         {func(e *exam) { e.Server.Role = "slave" }, "role", true},
		"an active replica": {func(e *exam) { e.Server.Role = "active-replica" }, "role", true},
		"a cluster":         {func(e *exam) { e.Server.Mode = "cluster" }, "mode", true},
		"a sharded proxy":   {func(e *exam) { e.SeveralKeysErr = redis.Error("CROSSSLOT Keys don't hash") }, "mode", true},
		"Garnet":            {func(e *exam) { e.Server.IsGarnet = true }, "server", true},
		"no scripts":        {func(e *exam) { e.ScriptErr = redis.Error("ERR unknown command 'EVAL'") }, "scripts", true},
		"no right to EVAL":  {func(e *exam) { e.ScriptErr = noPerm }, "acl", true},
		"no undeclared key": {func(e *exam) { e.SideKeysErr = redis.Error("ERR undeclared key") }, "scripts", true},
		"no right to DEL":   {func(e *exam) { e.Denied = []string{"zadd", "del"} }, "acl", true},
		"no INFO":           {func(e *exam) { e.InfoErr = noPerm }, "info", false},
		"no run id":         {func(e *exam) { e.Server.RunID = "" }, "info", false},
		"no role":           {func(e *exam) { e.Server.Role = "" }, "info", false},
		"no eviction count": {func(e *exam) { e.Server.CountsEvictions = false }, "info", false},
		"no side keys":      {func(e *exam) { e.SideKeysErr = noPerm }, "acl", false},
		"no time":           {func(e *exam) { e.Time = time.Time{} }, "acl", false},
	} {
		e := examined("")
		row.spoil(e)
		if unfit, err := (Handshake{Guard: guard}).unfit(e); err != nil || unfit == nil || unfit.Check != row.check || unfit.Fix == "" || !Incurable(unfit) {
			t.Errorf("%s: got %#v, %v", name, unfit, err)
		}
		if unfit, err := (Handshake{}).unfit(e); err != nil || (unfit != nil) != row.unguarded {
			t.Errorf("%s, without the guard: got %v, %v", name, unfit, err)
		}
	}
}

func TestWhatDoesNotMakeANodeUnfit(t *testing.T) {
	e := examined("")
	e.Denied = []string{"publish", "zadd"}
	if unfit, err := (Handshake{Guard: guard}).unfit(e); unfit != nil || err != nil {
		t.Errorf("a user who cannot queue gets %v, %v", unfit, err)
	}
	for _, refusal := range []redis.Error{"LOADING the dataset", "BUSY running a script", "NOAUTH required"} {
		e.ScriptErr = refusal
		if unfit, err := (Handshake{Guard: guard}).unfit(e); unfit != nil || err == nil {
			t.Errorf("%s gives %v, %v", refusal, unfit, err)
		}
	}
}

func TestErrorsAreFitForALog(t *testing.T) {
	for _, text := range []string{"dial redis://alice:secret@host:6379 failed", "ERR unknown command 'AUTH', with args beginning with: 'secret'", "two\nlines\x1b"} {
		if got := sanitize(redis.Error(text)).Error(); got == "" || strings.Contains(got, "secret") || strings.ContainsAny(got, "\n\x1b") {
			t.Errorf("%q becomes %q", text, got)
		}
	}
}
