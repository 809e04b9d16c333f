package node

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/quorum/quorum/internal/script"
)

func TestMergingKeepsTheOrderOfEachKey(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	scripts := []*script.Script{nil, nil, script.Release, script.Release, script.Release, script.Renew, script.Restore}
	for range 300 {
		var b batch
		keys := 1 + random.IntN(100)
		for range 1 + random.IntN(maxBatch) {
			command := &Command{Script: scripts[random.IntN(len(scripts))]}
			for range 1 + random.IntN(10)/9 {
				command.Keys = append(command.Keys, strconv.Itoa(random.IntN(keys)))
			}
			b.calls = append(b.calls, call{command: command, alone: random.IntN(20) == 0})
		}
		b.plan()

		sent, last := 0, map[any]int{}
		for _, f := range b.frames {
			b.each(f, func(_ int, c *call) {
				sent++
				position := slices.IndexFunc(b.calls, func(other call) bool { return other.command == c.command })
				for _, key := range c.command.Keys {
					if last[key] > position {
						t.Fatalf("call %d for key %v goes out after call %d", position, key, last[key])
					}
					last[key] = position
				}
				if f.size > 1 && (!c.mergeable() || c.command.Script != b.calls[f.first].command.Script) {
					t.Fatalf("call %d does not belong in its frame", position)
				}
			})
		}
		if sent != len(b.calls) {
			t.Fatalf("%d of %d calls go out", sent, len(b.calls))
		}
	}
}

func TestReleasesMergeAcrossOtherKeysSets(t *testing.T) {
	var b batch
	for i := range 8 {
		b.calls = append(b.calls,
			call{command: &Command{Script: script.Release, Keys: []any{"old" + strconv.Itoa(i)}}},
			call{command: &Command{Keys: []any{"new" + strconv.Itoa(i)}}})
	}
	// The key set may, rarely, cost a frame.
	if b.plan(); len(b.frames) > 8+2 {
		t.Errorf("8 SETs and 8 releases take %d frames, want 9", len(b.frames))
	}
}

func FuzzInfoNeverGivesANegativeUptime(f *testing.F) {
	f.Add("# Server\r\nrun_id:abc\r\nuptime_in_seconds:12\r\nrole:master\r\n")
	f.Add("uptime_in_seconds:99999999999999999999\nuptime_in_seconds:-5")
	f.Fuzz(func(t *testing.T, text string) {
		if s := parseInfo(text); s.uptime < 0 {
			t.Errorf("uptime = %v", s.uptime)
		}
	})
}
