// Package script holds the Lua that runs on the nodes.
//
// Every script gets the prefix of the side keys as ARGV[1]. Side keys are not
// declared in KEYS, because an ACL that forbids one would then reject the whole
// script. A script replies with a [Status], or with an array that starts with one.
//
// Most scripts travel whole, by EVAL. An EVALSHA has to be sent again after a
// NOSCRIPT, and then lands behind commands that were meant to follow it.
package script

import (
	"embed"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gomodule/redigo/redis"
)

// A Status is a script's verdict. Everything but Done is a refusal.
type Status int64

// The statuses.
const (
	Done       Status = 1
	Refused    Status = 0
	Data       Status = -1 // the key has no expiry, so it is not a lock
	OtherLimit Status = -2 // the key is a semaphore of another size
)

// MarkerLife is how long a waiter that was called has to take its turn. It
// equals MARKER_LIFE in lua/lib/call.lua.
const MarkerLife = 250 * time.Millisecond

// A Script is a Lua program, ready to send.
type Script struct {
	// Source is a string, boxed once instead of at each call.
	Source any
	// Digest is the string for EVALSHA. It is nil unless the script does no harm
	// when it runs later than it was sent.
	Digest any
	// PerKey says that the script treats each key by itself, with as many
	// arguments for each, and replies with Done or else with a status a key.
	// Calls of such a script can be merged into one.
	PerKey bool
}

// The scripts. Each file states its arguments and its reply.
var (
	Take    = load("lib/call", "lib/marker", "lib/queue", "take")
	Renew   = perKey(load("renew"))
	Restore = load("lib/marker", "restore")
	Release = mayRunLate(perKey(load("lib/call", "release")))

	TakeSeat    = load("lib/call", "lib/marker", "lib/queue", "lib/seats", "seat_take")
	RenewSeat   = load("lib/call", "lib/seats", "seat_renew")
	RestoreSeat = load("lib/call", "lib/marker", "lib/seats", "seat_restore")
	ReleaseSeat = mayRunLate(load("lib/call", "lib/seats", "seat_release"))

	Wait  = mayRunLate(load("lib/call", "lib/marker", "lib/queue", "lib/seats", "wait"))
	Alert = load("lib/call", "alert")
	Leave = load("lib/call", "lib/marker", "lib/queue", "lib/seats", "leave")

	ReadFence  = load("fence_read")
	RaiseFence = load("fence_raise")

	Ping    = load("ping")
	Inspect = load("lib/call", "lib/seats", "inspect")
	Scan    = load("scan")
	Break   = load("lib/call", "lib/seats", "break")
)

//go:embed lua
var files embed.FS

// load joins the named files, less their comments and indentation, which a
// node would otherwise have to hash at every call.
func load(names ...string) *Script {
	var source strings.Builder
	for _, name := range names {
		text, err := files.ReadFile("lua/" + name + ".lua")
		if err != nil {
			panic(err)
		}
		for line := range strings.Lines(string(text)) {
			if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "--") {
				source.WriteString(line + "\n")
			}
		}
	}
	return &Script{Source: source.String()}
}

func mayRunLate(s *Script) *Script {
	source, _ := s.Source.(string)
	s.Digest = redis.NewScript(0, source).Hash()
	return s
}

func perKey(s *Script) *Script {
	s.PerKey = true
	return s
}

// Commands returns, sorted and in lower case, the Redis commands that the
// scripts call, together with others.
func Commands(others ...string) []string {
	commands := slices.Clone(others)
	call := regexp.MustCompile(`redis\.p?call\('(\w+)'`)
	for _, pattern := range []string{"lua/*.lua", "lua/lib/*.lua"} {
		paths, _ := fs.Glob(files, pattern)
		for _, path := range paths {
			text, _ := files.ReadFile(path)
			for _, match := range call.FindAllSubmatch(text, -1) {
				commands = append(commands, strings.ToLower(string(match[1])))
			}
		}
	}
	slices.Sort(commands)
	return slices.Compact(commands)
}
