package integration_test

import (
	"crypto/sha1"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/internal/testing/testbed"
)

// An edit changes the text of a reply to INFO.
type edit func(info string) string

// editField replaces each line of a field by what change makes of its value.
func editField(field string, change func(value string) (lines string)) edit {
	line := regexp.MustCompile(`(?m)^` + field + `:.*\n`)
	return func(info string) string {
		return line.ReplaceAllStringFunc(info, func(found string) string {
			return change(strings.TrimSpace(strings.TrimPrefix(found, field+":")))
		})
	}
}

func withoutField(field string) edit { return editField(field, func(string) string { return "" }) }

func replaceField(field string, lines ...string) edit {
	return editField(field, func(string) string { return strings.Join(lines, "\r\n") + "\r\n" })
}

func shiftField(field string, by int64) edit {
	return editField(field, func(value string) string { return field + ":" + shiftNumber(value, by) + "\r\n" })
}

func shiftNumber(number string, by int64) string {
	n, _ := strconv.ParseInt(number, 10, 64)
	return strconv.FormatInt(n+by, 10)
}

func shiftUptime(by time.Duration) edit { return shiftField("uptime_in_seconds", int64(by.Seconds())) }

func bulk(text string) string { return fmt.Sprintf("$%d\r\n%s\r\n", len(text), text) }

func isCommand(command []string, names ...string) bool {
	return slices.Contains(names, strings.ToUpper(command[0]))
}

// editInfo is the action that applies the edits if the command is INFO.
func editInfo(command []string, edits ...edit) testbed.Action {
	if !isCommand(command, "INFO") {
		return testbed.Forward
	}
	return testbed.Rewrite(func(reply string) string {
		header, info, _ := strings.Cut(strings.TrimSuffix(reply, "\r\n"), "\r\n")
		if header[0] != '$' {
			return reply
		}
		for _, apply := range edits {
			info = apply(info)
		}
		return bulk(info)
	})
}

func interceptAll(proxies testbed.Proxies, decide func(command []string) testbed.Action) {
	for _, p := range proxies {
		p.Intercept(decide)
	}
}

// imitate edits what the nodes say of themselves.
func imitate(proxies testbed.Proxies, edits ...edit) {
	interceptAll(proxies, func(command []string) testbed.Action { return editInfo(command, edits...) })
}

// scripts remembers the sources that have passed a proxy.
type scripts struct{ byDigest sync.Map }

// source returns the script that a command runs, or "".
func (s *scripts) source(command []string) (source string) {
	remember := func(source string) { s.byDigest.Store(fmt.Sprintf("%x", sha1.Sum([]byte(source))), source) }
	switch {
	case isCommand(command, "SCRIPT"):
		remember(command[len(command)-1])
	case isCommand(command, "EVAL"):
		source = command[1]
		remember(source)
	case isCommand(command, "EVALSHA"):
		found, _ := s.byDigest.Load(command[1])
		source, _ = found.(string)
	}
	return source
}

// runInstead runs another script with the keys and arguments of command.
func runInstead(command []string, source string) testbed.Action {
	return testbed.Substitute(slices.Concat([]string{"EVAL", source}, command[2:])...)
}

// shiftedTime goes before a script, and adds a number of seconds to its TIME.
const shiftedTime = `
local function shifted(call)
  return function(command, ...)
    local reply = call(command, ...)
    if string.upper(command) == 'TIME' then reply[1] = tostring(reply[1] + %d) end
    return reply
  end
end
local redis = setmetatable({call = shifted(redis.call), pcall = shifted(redis.pcall)}, {__index = redis})
`

// stepClocks shifts the time that the nodes tell, to scripts too. Expiry keeps
// the true time, so only relative TTLs work afterwards.
func stepClocks(proxies testbed.Proxies, by time.Duration) {
	var known scripts
	edits := []edit{shiftUptime(by), shiftField("server_time_usec", by.Microseconds())}
	interceptAll(proxies, func(command []string) testbed.Action {
		if source := known.source(command); source != "" {
			return runInstead(command, fmt.Sprintf(shiftedTime, int(by.Seconds()))+source)
		}
		if !isCommand(command, "TIME") {
			return editInfo(command, edits...)
		}
		return testbed.Rewrite(func(reply string) string {
			lines := strings.Split(reply, "\r\n")
			return "*2\r\n" + bulk(shiftNumber(lines[2], int64(by.Seconds()))) + bulk(lines[4])
		})
	})
}

func TestAnImitatedClockStepShowsWhereverANodeTellsTheTime(t *testing.T) {
	t.Parallel()
	proxies := testbed.Start(t, 1).Proxies()
	stepClocks(proxies, -time.Hour)
	conn, err := redis.Dial("tcp", proxies[0].Addr())
	must(t, err)
	defer conn.Close()
	for command, args := range map[string][]any{"TIME": nil, "EVAL": {"return redis.call('TIME')", 0}} {
		told, err := redis.Int64s(conn.Do(command, args...))
		must(t, err)
		if behind := time.Since(time.Unix(told[0], 0)); behind < time.Hour || behind > time.Hour+patience {
			t.Errorf("%s is %v behind", command, behind)
		}
	}
	if info, err := redis.String(conn.Do("INFO")); !strings.Contains(info, "uptime_in_seconds:-3") {
		t.Errorf("INFO says %q, %v", info, err)
	}
}

func asShardedEnterprise(proxies testbed.Proxies) {
	interceptAll(proxies, func(command []string) testbed.Action {
		if isCommand(command, "EVAL", "EVALSHA") && command[2] != "0" && command[2] != "1" {
			return testbed.Answer("-CROSSSLOT Keys in request don't hash to the same slot\r\n")
		}
		return testbed.Forward
	})
}

func asOldEnterprise(proxies testbed.Proxies) { imitate(proxies, withoutField("maxmemory_policy")) }

func asKvrocks(proxies testbed.Proxies) {
	imitate(proxies, replaceField("run_id", "kvrocks_version:2.12.0"))
}

func asActiveKeyDB(proxies testbed.Proxies) {
	imitate(proxies, replaceField("role", "role:active-replica"))
}

var garnetVersion = replaceField("redis_version", "garnet_version:1.0.80", "redis_version:7.4.3")

// asGarnetWithScripts can only tell by its name that its scripts are not atomic.
func asGarnetWithScripts(proxies testbed.Proxies) { imitate(proxies, garnetVersion) }

func asGarnet(proxies testbed.Proxies) {
	interceptAll(proxies, func(command []string) testbed.Action {
		if isCommand(command, "EVAL", "EVALSHA", "SCRIPT") {
			return testbed.Answer("-ERR This instance has Lua scripting support disabled\r\n")
		}
		return editInfo(command, garnetVersion)
	})
}

// declaredKeysOnly goes before a script, and fails it at a command whose first
// key is not in KEYS.
const declaredKeysOnly = `
local keyless = {TIME = true, INFO = true, PUBLISH = true, PUBSUB = true, SCAN = true, PING = true}
local function policed(call)
  return function(command, ...)
    local key, declared = ..., keyless[string.upper(command)]
    for _, each in ipairs(KEYS) do declared = declared or each == key end
    if not declared then error('script tried accessing undeclared key') end
    return call(command, ...)
  end
end
local redis = setmetatable({call = policed(redis.call), pcall = policed(redis.pcall)}, {__index = redis})
`

func asDragonfly(proxies testbed.Proxies) {
	var known scripts
	version := replaceField("run_id", "dragonfly_version:df-v1.30.0")
	interceptAll(proxies, func(command []string) testbed.Action {
		if source := known.source(command); source != "" && !strings.HasPrefix(source, "--!df flags=allow-undeclared-keys") {
			return runInstead(command, declaredKeysOnly+source)
		}
		return editInfo(command, version)
	})
}
