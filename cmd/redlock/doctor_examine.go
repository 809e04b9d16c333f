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

	"github.com/quorum/quorum/internal/node"
	"github.com/quorum/quorum/internal/protocol"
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
	Age         *measure `json:"age_ms,omitempty"`  // for which it is sure to have kept its data
	Witness     *bool    `json:"witness,omitempty"` // whether it has one that fits it
	Announced   *measure `json:"announced_guard_ms,omitempty"`
	Eviction    string   `json:"eviction_policy,omitempty"`
	Persistence string   `json:"persistence,omitempty"`
	Skew        *measure `json:"clock_skew_ms,omitempty"` // ahead of this machine
	ACLFix      string   `json:"acl_fix,omitempty"`

	err         error
	unfit       *node.UnfitError
	youthReason string // what happened before its age began
	infoDenied  bool   // by its ACL
	cannotLock  bool   // under its ACL
}

type examiner struct {
	config   pool.Config
	keyspace protocol.Keyspace
	guard    time.Duration
	timeout  time.Duration // for the dial, and for each question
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
	report, err := e.shakeHands(conn, e.guard)
	if err != nil {
		return err
	}
	c.unfit = report.Unfit
	c.readServer(&report.Server)
	if e.guard == 0 {
		// Only a handshake with a guard looks at the witness.
		if report, err = e.shakeHands(conn, redlock.DefaultRestartGuard); err != nil {
			return err
		}
	}
	c.readWitness(&report)
	// Before 7.0 any CONFIG looks like a reset of the statistics, which can cost
	// the node a guard. Only the check for a guard that is off needs the answer.
	if e.guard == 0 || c.isAtLeast7() {
		c.readPersistence(ask)
	}
	c.readClock(ask)
	c.readACL(ask, cmp.Or(user, "default"), e.keyspace, report.Denied)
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

// shakeHands makes the handshake of a client with that guard, but writes nothing.
func (e examiner) shakeHands(conn redis.Conn, guard time.Duration) (node.Report, error) {
	// A handshake has no timeout of its own.
	timer := time.AfterFunc(e.timeout, func() { _ = conn.Close() })
	report, err := node.Handshake{Keyspace: e.keyspace, Guard: guard, ReadOnly: true, Try: protocol.ScriptCommands()}.Run(conn)
	if !timer.Stop() {
		err = fmt.Errorf("no handshake within the timeout of %v (--connect-timeout)", e.timeout)
	}
	return report, err
}

func (c *checkup) readServer(server *protocol.Server) {
	c.Version, c.Mode, c.RunID = server.Version, server.Mode, server.RunID
	c.Role = strings.Replace(server.Role, "slave", "replica", 1)
	c.Replicas, c.Eviction = server.Replicas, server.EvictionPolicy
	if server.AppendOnly {
		c.Persistence = "aof"
	}
}

// readWitness takes in the report of a handshake with the guard on.
func (c *checkup) readWitness(report *node.Report) {
	if report.Unfit != nil {
		return
	}
	c.Age, c.Witness, c.youthReason = measured(report.Age), new(report.WitnessID != ""), report.Reason
	if report.Guard > 0 {
		c.Announced = measured(report.Guard)
	}
}

// isAtLeast7 reports whether the server is known to be of version 7.0 or later.
func (c *checkup) isAtLeast7() bool {
	major, _, _ := strings.Cut(c.Version, ".")
	number, _ := strconv.Atoi(major)
	return number >= 7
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
