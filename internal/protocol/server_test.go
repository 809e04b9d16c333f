package protocol

import (
	"strings"
	"testing"
	"time"
)

const cleanInfo = "# Server\r\nredis_version:7.0.15\r\nredis_mode:standalone\r\nrun_id:abc\r\nuptime_in_seconds:90\r\n" +
	"maxmemory_policy:noeviction\r\ntotal_commands_processed:12\r\nevicted_keys:0\r\nrole:master\r\nconnected_slaves:0\r\n" +
	"master_replid:def\r\nsecond_repl_offset:-1\r\ncmdstat_info:calls=2,usec=80\r\n"

func serverOf(info string) *Server {
	s := new(Server)
	s.ReadInfo(info)
	return s
}

func TestWhatSpoilsACleanHistory(t *testing.T) {
	clean := serverOf(cleanInfo)
	if !clean.Clean() || clean.Uptime != 90*time.Second || clean.Commands != 12 {
		t.Fatalf("read %+v", clean)
	}
	for _, row := range []struct {
		line                string
		isClean, newHistory bool
	}{
		{"evicted_keys:1", false, true},
		{"second_repl_offset:1", false, false},
		{"master_replid:other", true, true},
		{"run_id:other", true, true},
		{"cmdstat_swapdb:calls=1,usec=5", false, true},
		{"cmdstat_config|resetstat:calls=1,usec=5", false, true},
		{"cmdstat_config:calls=1,usec=5", false, false},
		{"cmdstat_flushall:calls=1,usec=5", false, false},
		{"cmdstat_flushdb:calls=1,usec=5", false, false},
		{"cmdstat_replicaof:calls=1,usec=5", false, false},
		{"cmdstat_flushall:calls=0,usec=0,rejected_calls=1", true, false},
		{"cmdstat_config|get:calls=1,usec=5", true, false},
	} {
		if s := serverOf(cleanInfo + row.line); s.Clean() != row.isClean || (s.History() != clean.History()) != row.newHistory {
			t.Errorf("with %s, clean is %v and the history %s", row.line, s.Clean(), s.History())
		}
	}
}

func TestANewReplicationIDIsNoLossIfNothingWasCopiedOrPromoted(t *testing.T) {
	counting := cleanInfo + "total_net_repl_input_bytes:0\r\n"
	for line, isLoss := range map[string]bool{"master_replid:other": false, "second_repl_offset:1": true, "total_net_repl_input_bytes:1": true} {
		if changed := serverOf(counting+line).History() != serverOf(counting).History(); changed != isLoss {
			t.Errorf("with %s, the history has changed: %v", line, changed)
		}
	}
}

func TestWhatINFOLeavesOutCountsAgainstTheServer(t *testing.T) {
	without := func(field string) *Server { return serverOf(strings.Replace(cleanInfo, field, "x", 1)) }
	if without("evicted_keys").CountsEvictions ||
		without("cmdstat_").Clean() || without("second_repl_offset").Clean() {
		t.Error("a missing field is taken for good news")
	}
}

func TestACheckReadsWhatTheHandshakeDoes(t *testing.T) {
	info := []byte("# Section\r\nnot_evicted_keys:7\r\nevicted_keys_total:8\r\n" + cleanInfo)
	var f Finding
	if err := CheckAll.Read([]any{nil, info, info, nil}, &f); err != nil {
		t.Fatal(err)
	}
	if want := (Server{Role: "master", ReplicationID: "def", neverPromoted: true, CountsEvictions: true, Commands: 12}); f.Server != want {
		t.Errorf("read %+v, want %+v", f.Server, want)
	}
}

func FuzzInfo(f *testing.F) {
	for _, seed := range []string{cleanInfo, "", "uptime_in_seconds:-3600", "uptime_in_seconds:9223372036854775807", "cmdstat_swapdb:", "valkey_version:9\nredis_version:7"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, info string) {
		whole, inParts := serverOf(info), new(Server)
		for line := range strings.Lines(info) {
			inParts.ReadInfo(line)
		}
		if whole.Uptime < 0 || *whole != *inParts {
			t.Errorf("read %+v at once, and %+v in parts", whole, inParts)
		}
		if serverOf("cmdstat_flushall:calls=1\n" + info).Clean() {
			t.Error("later lines hide a FLUSHALL")
		}
	})
}
