package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/pool"
	"github.com/quorum/quorum/redlock"
)

// A checkup is what one node says of itself. What it will not say is left zero.
type checkup struct {
	Node        string   `json:"node"`
	Health      severity `json:"health"`
	Error       string   `json:"error,omitempty"`
	RoundTrip   *measure `json:"round_trip_ms,omitempty"`
	Version     string   `json:"version,omitempty"`
	Role        string   `json:"role,omitempty"`
	Mode        string   `json:"mode,omitempty"`
	Replicas    int      `json:"replicas"`
	RunID       string   `json:"run_id,omitempty"`
	Age         *measure `json:"age_ms,omitempty"`
	Eviction    string   `json:"eviction_policy,omitempty"`
	Persistence string   `json:"persistence,omitempty"`
	Skew        *measure `json:"clock_skew_ms,omitempty"` // ahead of this machine
	ACLFix      string   `json:"acl_fix,omitempty"`

	err        error
	cannotLock bool // under its ACL
}

type examiner struct {
	config  pool.Config
	prefix  string
	timeout time.Duration // for the dial, and for each question
}

func (e examiner) examine(ctx context.Context, address pool.Address) *checkup {
	c := &checkup{Node: address.String()}
	if c.err = e.interview(ctx, address, c); c.err != nil {
		c.Error = c.err.Error()
	}
	return c
}

func (e examiner) interview(ctx context.Context, address pool.Address, c *checkup) error {
	user, config := address.User(), e.config
	if fetch := config.Credentials; fetch != nil {
		config.Credentials = func(ctx context.Context, node string) (string, string, error) {
			fetched, password, err := fetch(ctx, node)
			user = cmp.Or(fetched, user)
			return fetched, password, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, e.timeout)
	defer cancel()
	conn, err := pool.New(address, config).DialContext(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	ask := func(command string, args ...any) (any, error) {
		return redis.DoWithTimeout(conn, e.timeout, command, args...)
	}

	if err := c.readRoundTrip(ask); err != nil {
		return err
	}
	c.readInfo(ask)
	c.readPersistence(ask)
	c.readClock(ask)
	c.readACL(ask, cmp.Or(user, "default"), e.prefix)
	return conn.Err()
}

// An asker sends one command. A refusal leaves a fact unknown, and a failure
// breaks the connection, which is noticed at the end.
type asker func(command string, args ...any) (any, error)

func refused(err error, words string) bool {
	reply, ok := errors.AsType[redis.Error](err)
	return ok && strings.Contains(string(reply), words)
}

func (c *checkup) readRoundTrip(ask asker) error {
	trips := make([]time.Duration, 3)
	for i := range trips {
		start := time.Now()
		if _, err := ask("PING"); err != nil && !refused(err, "NOPERM") {
			return err
		}
		trips[i] = time.Since(start)
	}
	c.RoundTrip = measured(slices.Min(trips))
	return nil
}

func (c *checkup) readInfo(ask asker) {
	text, err := redis.String(ask("INFO"))
	info := map[string]string{}
	for line := range strings.Lines(text) {
		field, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		info[field] = value
	}
	if err != nil {
		hello, _ := redis.Values(ask("HELLO", 2))
		for i := 0; i+1 < len(hello); i += 2 {
			field, _ := redis.String(hello[i], nil)
			info[field], _ = redis.String(hello[i+1], nil)
		}
	}
	c.Version = cmp.Or(info["valkey_version"], info["redis_version"], info["version"])
	c.Mode = cmp.Or(info["server_mode"], info["redis_mode"], info["mode"])
	c.Role = strings.Replace(info["role"], "slave", "replica", 1)
	c.RunID, c.Eviction = info["run_id"], info["maxmemory_policy"]
	c.Replicas, _ = strconv.Atoi(info["connected_slaves"])
	if uptime, err := time.ParseDuration(info["uptime_in_seconds"] + "s"); err == nil {
		c.Age = measured(uptime)
	}
	if info["aof_enabled"] == "1" {
		c.Persistence = "aof"
	}
}

func (c *checkup) readPersistence(ask asker) {
	setting := func(name string) (string, bool) {
		settings, _ := redis.StringMap(ask("CONFIG", "GET", name))
		value, known := settings[name]
		return value, known
	}
	if c.Persistence == "aof" {
		if fsync, known := setting("appendfsync"); known {
			c.Persistence += "/" + fsync
		}
	} else if save, known := setting("save"); save != "" {
		c.Persistence = "rdb"
	} else if known {
		c.Persistence = "none"
	}
}

func (c *checkup) readClock(ask asker) {
	before := time.Now()
	clock, _ := redis.Int64s(ask("TIME"))
	after := time.Now()
	if len(clock) != 2 {
		return
	}
	// Only a reading from outside the round trip proves any skew.
	theirs := time.Unix(clock[0], clock[1]*int64(time.Microsecond))
	c.Skew = measured((max(theirs.Sub(after), 0) + min(theirs.Sub(before), 0)).Round(time.Millisecond))
}

// deniedCommands asks a node which of ARGV the user may not run on KEYS[1].
// Redis looks for keys without checking the arity, so each gets plenty of them.
const deniedCommands = `
local denied, key = {}, KEYS[1]
for _, command in ipairs(ARGV) do
  local known, allowed = pcall(redis.acl_check_cmd, command, key, key, key, key)
  if known and not allowed then table.insert(denied, command) end
end
return denied`

// readACL compares the user's rights with the library's needs, without using
// any that write. It comes last, as it leaves the connection subscribed.
func (c *checkup) readACL(ask asker, user, prefix string) {
	rules := redlock.ACLRules(prefix)
	key, sideKey := prefix+"doctor", prefix+"redlock:doctor"
	var commands []string
	for _, rule := range rules {
		if command, ok := strings.CutPrefix(rule, "+"); ok && !slices.Contains([]string{"eval", "publish", "subscribe"}, command) {
			commands = append(commands, command)
		}
	}
	check := func(key string, commands ...string) ([]string, error) {
		return redis.Strings(ask("EVAL", redis.Args{deniedCommands, 1, key}.AddFlat(commands)...))
	}
	denied, evalErr := check(key, commands...)
	_, sideErr := check(sideKey)
	publish, _ := check(sideKey, "publish")
	_, subscribeErr := ask("SUBSCRIBE", sideKey)

	c.cannotLock = refused(evalErr, "NOPERM") || slices.Contains(denied, "set")
	var missing []string
	switch {
	case refused(errors.Join(evalErr, sideErr), "NOPERM"), refused(subscribeErr, "to run"):
		// The rest cannot be told, and Redis refuses a pattern for a user who already
		// has all keys or channels. A selector can be added to any user.
		missing = []string{"(" + strings.Join(rules, " ") + ")"}
	case refused(subscribeErr, "NOPERM"):
		missing = slices.DeleteFunc(rules, func(rule string) bool { return rule[0] != '&' })
		fallthrough
	default:
		for _, command := range append(denied, publish...) {
			missing = append(missing, "+"+command)
		}
	}
	if len(missing) > 0 {
		c.ACLFix = fmt.Sprintf("ACL SETUSER %s %s", user, strings.Join(missing, " "))
	}
}
