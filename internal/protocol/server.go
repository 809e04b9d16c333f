package protocol

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// A Server is what a node says of itself. What it does not say is left zero.
type Server struct {
	Version string
	// IsGarnet is needed because Garnet gives a version of Redis as its own.
	IsGarnet bool
	Mode     string
	Role     string
	RunID    string
	// Uptime can be a second too long. It is 0 if the clock has stepped back past the start.
	Uptime time.Duration

	ReplicationID string
	Replicas      int
	// Copied counts the bytes that it has read as a replica. Redis 6 does not say.
	Copied       int64
	CountsCopied bool

	EvictionPolicy  string
	CountsEvictions bool
	Evicted         int64
	// Commands only ever falls when the statistics are reset.
	Commands int64

	AppendOnly bool

	neverPromoted bool
	countsCalls   bool
	suspectCalls  bool   // it has run a command that can lose data, or hide a loss
	swaps, resets string // change with each SWAPDB, and each CONFIG RESETSTAT
}

// Lineage changes whenever the server may have taken another's data. The
// replication id does too, but also with a first replica, such as a backup, and
// an hour after the last. Backing up all nodes at once would then end every lease.
func (s *Server) Lineage() string {
	if s.CountsCopied && s.neverPromoted {
		return strconv.FormatInt(s.Copied, 10)
	}
	return s.ReplicationID
}

// History changes whenever the server may have lost keys but kept its witness.
// deploy/can-vote.lua must spell it in the same way.
func (s *Server) History() string {
	return fmt.Sprintf("%s/%s/%d/%s/%s", s.RunID, s.Lineage(), s.Evicted, s.swaps, s.resets)
}

// Clean reports whether the server shows that it has lost nothing since it started.
func (s *Server) Clean() bool {
	return s.neverPromoted && s.countsCalls && !s.suspectCalls && s.Evicted == 0
}

// ReadInfo takes in any sections of INFO.
func (s *Server) ReadInfo(text string) {
	for line := range strings.Lines(text) {
		field, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		s.readField(field, value)
	}
}

func (s *Server) readField(field, value string) {
	switch field {
	case "redis_version", "version":
		s.Version = cmp.Or(s.Version, value)
	case "valkey_version":
		s.Version = value
	case "garnet_version":
		s.IsGarnet = true
	case "redis_mode", "server_mode", "mode":
		s.Mode = cmp.Or(s.Mode, value)
	case "role":
		s.Role = value
	case "run_id":
		s.RunID = value
	case "uptime_in_seconds":
		if seconds, err := strconv.ParseUint(value, 10, 31); err == nil {
			s.Uptime = time.Duration(seconds) * time.Second
		}
	case "master_replid":
		s.ReplicationID = value
	case "second_repl_offset":
		s.neverPromoted = value == "-1"
	case "connected_slaves":
		s.Replicas, _ = strconv.Atoi(value)
	case "total_net_repl_input_bytes":
		copied, err := strconv.ParseInt(value, 10, 64)
		s.Copied, s.CountsCopied = copied, err == nil
	case "maxmemory_policy":
		s.EvictionPolicy = value
	case "evicted_keys":
		evicted, err := strconv.ParseInt(value, 10, 64)
		s.Evicted, s.CountsEvictions = evicted, err == nil
	case "total_commands_processed":
		s.Commands, _ = strconv.ParseInt(value, 10, 64)
	case "aof_enabled":
		s.AppendOnly = value == "1"
	default:
		if command, counted := strings.CutPrefix(field, "cmdstat_"); counted {
			s.readCalls(command, value)
		}
	}
}

// readCalls takes in a line of commandstats, such as "calls=1,usec=20,...".
func (s *Server) readCalls(command, value string) {
	s.countsCalls = true
	calls, rest, _ := strings.Cut(strings.TrimPrefix(value, "calls="), ",")
	if calls == "0" {
		return
	}
	switch command {
	case "swapdb":
		s.swaps = calls
	case "config|resetstat":
		// Each reset leaves one call, so only its duration tells it from the last.
		s.resets, _, _ = strings.Cut(strings.TrimPrefix(rest, "usec="), ",")
	case "config":
		// Before Redis 7.0 a reset is counted together with every other CONFIG.
	case "flushall", "flushdb", "replicaof", "slaveof", "failover", "debug":
	default:
		return
	}
	s.suspectCalls = true
}

func (s *Server) readHello(fields []any) {
	for i := 0; i+1 < len(fields); i += 2 {
		field, _ := fields[i].([]byte)
		value, _ := fields[i+1].([]byte)
		s.readField(string(field), string(value))
	}
}
