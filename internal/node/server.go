package node

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/gomodule/redigo/redis"
)

// server is what a node says of itself. What it does not say is left zero.
type server struct {
	runID   string
	uptime  time.Duration
	role    string
	mode    string
	evicts  bool
	evicted int64
}

// unfit says why the server must not vote at any age.
func (s server) unfit() error {
	switch {
	case s.mode != "" && s.mode != "standalone":
		return errNotAlone
	case s.role != "" && s.role != "master":
		return errReplica
	}
	return nil
}

// A probe is a question about the server that follows a batch.
type probe uint8

const (
	noProbe probe = iota
	infoProbe
	helloProbe    // for users who may not call INFO
	evictionProbe // the part of INFO that counts evictions
)

func (p probe) send(conn redis.Conn) error {
	switch p {
	case infoProbe:
		return conn.Send("INFO")
	case helloProbe:
		return conn.Send("HELLO", 2)
	case evictionProbe:
		return conn.Send("INFO", "stats")
	default:
		return nil
	}
}

// read parses the probe's reply, which may be a [redis.Error].
func (p probe) read(reply any) (server, error) {
	if err, refused := reply.(redis.Error); refused {
		if p == helloProbe && Forbidden(err) {
			// Replicas and cluster nodes still give themselves away by their errors.
			return server{}, nil
		}
		return server{}, err
	}
	if fields, ok := reply.([]any); ok && p == helloProbe {
		return parseHello(fields), nil
	}
	if text, ok := reply.([]byte); ok && p != helloProbe {
		return parseInfo(string(text)), nil
	}
	return server{}, errGarbage
}

func parseInfo(text string) server {
	var s server
	for line := range strings.Lines(text) {
		field, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		switch field {
		case "run_id":
			s.runID = value
		case "uptime_in_seconds":
			if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
				s.uptime = time.Duration(seconds) * time.Second
			}
		case "role":
			s.role = value
		case "redis_mode", "server_mode":
			s.mode = cmp.Or(s.mode, value)
		case "maxmemory_policy":
			s.evicts = value != "noeviction"
		case "evicted_keys":
			s.evicted, _ = strconv.ParseInt(value, 10, 64)
		}
	}
	return s
}

func parseHello(fields []any) server {
	var s server
	for i := 0; i+1 < len(fields); i += 2 {
		field, _ := fields[i].([]byte)
		value, _ := fields[i+1].([]byte)
		switch string(field) {
		case "role":
			s.role = string(value)
		case "mode":
			s.mode = string(value)
		}
	}
	return s
}
