package protocol

import (
	"bytes"
	"embed"
	"strings"

	"github.com/gomodule/redigo/redis"
)

// A script is a Lua program. Each gets the prefix of the side keys as ARGV[1].
// Side keys are not declared in KEYS, because an ACL that forbids one would then
// reject the whole script.
type script struct {
	name   string
	source string
	// digest is set only if the script may be sent again after NOSCRIPT, and so
	// land behind commands that were meant to follow it. An attempt may, as it is
	// sent again only until it is decided or given up, and its release comes later.
	// A renewal may not: it can still be undecided when its lease is released.
	digest string
	merges merging
	// shared counts the values at the start of the reply that belong to all calls.
	shared int
}

// merging says whether neighbouring calls of a script can travel as one.
type merging uint8

const (
	never   merging = iota // the reply is a status, or an array that starts with one
	perCall                // the reply is Done, or an array with such a reply for each call
	perKey                 // the same, for each key
)

const (
	seatLibs  = "base call seats"
	queueLibs = "base call queue seats slots"
)

// The scripts. Each file states its arguments and its reply.
var (
	takeAllScript  = load("take_all", "base", perCall).mayRunLate()
	takeTurnScript = load("take_turn", "base call queue", never).mayRunLate()
	renewScript    = load("renew", "base", perKey)
	confirmScript  = load("confirm", "base", perKey)
	putBackScript  = load("put_back", "base", perKey)
	releaseScript  = load("release", "delete_own base call", perKey).mayRunLate()

	seatTakeScript    = load("seat_take", queueLibs, perCall).mayRunLate()
	seatRenewScript   = load("seat_renew", seatLibs, perCall)
	seatPutBackScript = load("seat_put_back", seatLibs, perCall)
	seatReleaseScript = load("seat_release", seatLibs, perCall).mayRunLate()

	minHoldStartScript   = load("minhold_start", "base", never)
	minHoldReleaseScript = load("minhold_release", seatLibs, never).mayRunLate()

	waitScript    = load("wait", queueLibs, never).mayRunLate()
	reserveScript = load("reserve", "", never)
	leaveScript   = load("leave", "base call seats slots", never).mayRunLate()

	fenceScript        = load("fence", "base counter", perKey).sharing(2).mayRunLate()
	fenceRestoreScript = load("fence_restore", "base counter", never)

	detachScript     = load("detach", "base witness", never)
	resumeScript     = load("resume", "base witness handle", never)
	resumeUndoScript = load("resume_undo", "base call handle", never)
	handleVoidScript = load("handle_void", "base call handle", never)

	pingScript    = load("ping", "", never)
	inspectScript = load("inspect", seatLibs, never).mayRunLate()
	scanScript    = load("scan", "", never)
	forceScript   = load("force", seatLibs, perCall)

	examineScript = load("examine", "base", never)
	witnessScript = load("witness", "base", never)
)

//go:embed lua
var files embed.FS

// load joins the script to the files of lua/lib that it needs. The first line
// names the script for whoever reads MONITOR or the slow log.
func load(name, libs string, merges merging) *script {
	parts := []string{"-- redlock " + name + "\n"}
	for lib := range strings.FieldsSeq("status " + libs) {
		if libraries[lib] == "" {
			libraries[lib] = read("lib/" + lib)
		}
		parts = append(parts, libraries[lib])
	}
	s := &script{name: name, source: strings.Join(append(parts, read(name)), ""), merges: merges}
	names[s.source] = name
	return s
}

// libraries spares each start of a program from reading them for every script.
var libraries = map[string]string{}

// read drops comments and indentation, which a node would otherwise hash at every call.
func read(name string) string {
	text, err := files.ReadFile("lua/" + name + ".lua")
	if err != nil {
		panic(err)
	}
	code := text[:0]
	for line := range bytes.Lines(text) {
		if trimmed := bytes.TrimLeft(line, " "); len(trimmed) > 1 && !bytes.HasPrefix(trimmed, []byte("--")) {
			code = append(code, trimmed...)
		}
	}
	return string(code)
}

func (s *script) mayRunLate() *script {
	s.digest = redis.NewScript(0, s.source).Hash()
	names[s.digest] = s.name
	return s
}

func (s *script) sharing(values int) *script {
	s.shared = values
	return s
}

var names = map[string]string{}

// ScriptName returns the name of the file whose script has that source or
// digest, or "".
func ScriptName(sourceOrDigest string) string { return names[sourceOrDigest] }
