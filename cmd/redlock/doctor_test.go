//go:build unix

package main_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/internal/testing/testbed"
)

type finding struct {
	Severity, Check, Fix string
	Nodes                []string
}

type diagnosis struct {
	Survives int
	Findings []finding
}

// newClinic has a restart guard, without which doctor demands persistence.
func newClinic(t *testing.T) *site {
	s := newSite(t)
	s.setenv("REDLOCK_RESTART_GUARD=1h")
	return s
}

func (s *site) diagnose(status int) diagnosis {
	s.Helper()
	return decode[diagnosis](s.redlock(status, "doctor", "--json"))
}

// wantFinding returns the finding of a check, which must be about that node.
func (s *site) wantFinding(d diagnosis, severity, check, node string) finding {
	s.Helper()
	i := slices.IndexFunc(d.Findings, func(f finding) bool {
		return f.Severity == severity && f.Check == check && f.Fix != "" && slices.Contains(f.Nodes, node)
	})
	if i < 0 {
		s.Fatalf("no %s about the %s of %s in %+v", severity, check, node, d)
	}
	return d.Findings[i]
}

func TestDoctorOnSoundNodes(t *testing.T) {
	s := newClinic(t)
	s.redlock(0, "doctor").says("master", "noeviction none", "warning all nodes has just started", "survives 1 more failure").neverSays("hazard")
	if changes := s.servers[0].Info("rdb_changes_since_last_save"); changes != "0" {
		t.Errorf("doctor made %s writes", changes)
	}
}

func TestDoctorCountsFailures(t *testing.T) {
	s := newClinic(t)
	s.servers[0].Kill()
	s.redlock(1, "doctor").says("refused", "survives 0 more failures")
	s.servers[1].Pause()
	s.redlock(69, "doctor").says("timeout", "no lock can be granted")
}

func TestDoctorFindsNodesThatDoNotVote(t *testing.T) {
	s := newClinic(t)
	replica := testbed.StartServer(t)
	replica.Do("REPLICAOF", "127.0.0.1", s.servers[0].Port())
	testbed.Eventually(t, func() bool { return s.servers[0].Info("connected_slaves") == "1" }, "the replica to attach")
	shard := testbed.StartServer(t, testbed.Args("--cluster-enabled", "yes", "--cluster-port", fmt.Sprint(testbed.ReservePort(t))))
	alias := "unix://" + s.servers[1].Socket()
	s.useNodes(append(s.servers.Addrs(), replica.Addr(), shard.Addr(), alias)...)

	d := s.diagnose(69)
	s.wantFinding(d, "hazard", "replicas", s.servers[0].Addr())
	s.wantFinding(d, "hazard", "role", replica.Addr())
	s.wantFinding(d, "hazard", "mode", shard.Addr())
	s.wantFinding(d, "hazard", "duplicate", alias)
	s.wantFinding(d, "warning", "count", alias)
	if d.Survives != -1 {
		t.Errorf("three voters of six survive %d failures, want -1", d.Survives)
	}
}

func TestDoctorFindsForgetfulNodes(t *testing.T) {
	s := newSite(t) // with the guard off
	node := s.servers[0]
	node.Do("CONFIG", "SET", "maxmemory-policy", "volatile-lru")
	d := s.diagnose(1)
	s.wantFinding(d, "hazard", "eviction", node.Addr())
	s.wantFinding(d, "hazard", "persistence", node.Addr())
	s.servers.Do("CONFIG", "SET", "maxmemory-policy", "noeviction", "appendonly", "yes", "appendfsync", "always")
	s.redlock(0, "doctor").says("aof/always")
}

func TestDoctorFindsOldSlowAndSkewedNodes(t *testing.T) {
	s := newClinic(t)
	proxies := s.servers.Proxies()
	s.useNodes(proxies.Addrs()...)
	bulk := func(text string) string { return fmt.Sprintf("$%d\r\n%s\r\n", len(text), text) }
	clockAt := func(offset time.Duration) testbed.Action {
		return testbed.Answer("*2\r\n" + bulk(fmt.Sprint(time.Now().Add(offset).Unix())) + bulk("0"))
	}
	proxies[0].Always("INFO", testbed.Answer(bulk("redis_version:6.2.1\r\n")))
	proxies[1].Always("TIME", clockAt(2*time.Hour))
	proxies[2].Always("TIME", clockAt(-time.Minute))
	proxies[2].Delay(testbed.Replies, 110*time.Millisecond)

	d := s.diagnose(1)
	s.wantFinding(d, "hazard", "version", proxies[0].Addr())
	s.wantFinding(d, "hazard", "clock", proxies[1].Addr())
	s.wantFinding(d, "warning", "clock", proxies[2].Addr())
	s.wantFinding(d, "warning", "round-trip", proxies[2].Addr())
}

func TestDoctorsACLLineClosesTheGap(t *testing.T) {
	s := newClinic(t)
	for i, test := range []struct {
		rules  string
		status int
		added  string
	}{
		{"~* &* +@all -zadd -publish", 1, "+zadd +publish"},
		{"~app:* +@all -@dangerous", 1, "&app:redlock:* +info"},
		{"~* &* +@all -set", 69, "+set"},
		{"~app:d* &* +@all", 1, "(~app:* "},
		{"~* &* +@all -subscribe", 1, "(~app:* "},
		{"~other:* +@all", 69, "(~app:* "},
		{"", 69, "(~app:* "},
	} {
		user := fmt.Sprint("user", i)
		s.servers.Do("ACL", redis.Args{"SETUSER", user, "on", ">hunter2"}.AddFlat(strings.Fields(test.rules))...)
		s.setenv("REDLOCK_PREFIX=app:", "REDLOCK_USER="+user, "REDLOCK_PASSWORD=hunter2")
		fix := s.wantFinding(s.diagnose(test.status), "hazard", "acl", s.servers[0].Addr()).Fix
		if want := "ACL SETUSER " + user + " " + test.added; !strings.HasPrefix(fix, want) {
			t.Errorf("for %q the fix is %q, want %q", test.rules, fix, want)
		}
		s.servers.Do("ACL", redis.Args{}.AddFlat(strings.Fields(fix)[1:])...)
		s.diagnose(0)
		s.redlock(0, "run", "--restart-guard", "0", "job", "--", "redlock", "list").says("job held")
	}
}
