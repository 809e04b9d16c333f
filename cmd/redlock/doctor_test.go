//go:build unix

package main_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/testing/testbed"
)

type finding struct {
	Severity, Check, Problem, Fix string
	Nodes                         []string
}

type diagnosis struct {
	Survives int
	Findings []finding
}

func bulk(text string) string { return fmt.Sprintf("$%d\r\n%s\r\n", len(text), text) }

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
	s.redlock(0, "doctor").says("master", "noeviction", "warning all nodes has just started", "survives 1 more failure").neverSays("hazard")
	s.redlock(1, "doctor", "--restart-guard", "0").says("noeviction none")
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
	var shard interface{ Addr() string }
	if testbed.VersionAtLeast(t, 7, 0) {
		shard = testbed.StartServer(t, testbed.Args("--cluster-enabled", "yes", "--cluster-port", fmt.Sprint(testbed.ReservePort(t))))
	} else {
		// An older shard would listen on a second port, which cannot be reserved.
		proxy := testbed.NewProxy(t, testbed.StartServer(t).Addr())
		proxy.Always("INFO", testbed.Answer(bulk("redis_mode:cluster\r\n")))
		shard = proxy
	}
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
	for name, value := range map[string]string{"maxmemory-policy": "noeviction", "appendonly": "yes", "appendfsync": "always"} {
		s.servers.Do("CONFIG", "SET", name, value)
	}
	s.redlock(0, "doctor").says("aof/always")
}

func TestDoctorFindsSlowAndSkewedNodes(t *testing.T) {
	s := newClinic(t)
	proxies := s.servers.Proxies()
	s.useNodes(proxies.Addrs()...)
	clockAt := func(offset time.Duration) testbed.Action {
		return testbed.Answer("*2\r\n" + bulk(fmt.Sprint(time.Now().Add(offset).Unix())) + bulk("0"))
	}
	proxies[1].Always("TIME", clockAt(2*time.Hour))
	proxies[2].Always("TIME", clockAt(-time.Minute))
	proxies[2].Delay(testbed.Replies, 110*time.Millisecond)

	d := s.diagnose(1)
	s.wantFinding(d, "hazard", "clock", proxies[1].Addr())
	s.wantFinding(d, "warning", "clock", proxies[2].Addr())
	s.wantFinding(d, "warning", "round-trip", proxies[2].Addr())
}

func TestDoctorNamesTheFlagsForACertificate(t *testing.T) {
	s := newSite(t, testbed.TLS(testbed.NewCertificates(t)))
	s.redlock(69, "doctor").says("--tls-ca", "--tls-server-name", "--tls-skip-verify")
}

func TestDoctorAndRunRefuseTheSameNodes(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		args         []string
		prepare      func(*site)
		check, cause string
	}{
		"EVAL is disabled":   {[]string{"--rename-command", "EVAL", "", "--rename-command", "EVALSHA", ""}, func(*site) {}, "scripts", "refuses scripts"},
		"a user without GET": {nil, func(s *site) { s.logIn("app", "~* &* +@all -get") }, "acl", "+get"},
		"CROSSSLOT": {nil, func(s *site) {
			proxies := s.servers.Proxies()
			s.useNodes(proxies.Addrs()...)
			for _, proxy := range proxies {
				proxy.Intercept(func(command []string) testbed.Action {
					if strings.HasPrefix(command[0], "EVAL") && command[2] != "0" && command[2] != "1" {
						return testbed.Answer("-CROSSSLOT Keys in request don't hash to the same slot\r\n")
					}
					return testbed.Forward
				})
			}
		}, "mode", "CROSSSLOT"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, testbed.Args(test.args...))
			test.prepare(s)
			for _, guard := range []string{"0", "1h"} {
				s.setenv("REDLOCK_RESTART_GUARD=" + guard)
				d := s.diagnose(69)
				if !slices.ContainsFunc(d.Findings, func(f finding) bool {
					return f.Severity == "hazard" && f.Check == test.check && strings.Contains(f.Problem+f.Fix, test.cause)
				}) {
					t.Errorf("no hazard about %q in %+v", test.cause, d)
				}
				// Without -n or -w, run would wait for ever for nodes that might recover.
				s.redlock(69, "run", "job", "echo", "RAN").says(test.cause).neverSays("RAN")
				s.redlock(69, "ready").says(test.cause)
			}
			if keys := s.servers[0].Keys(); len(keys) > 0 {
				t.Errorf("left behind: %q", keys)
			}
		})
	}
}

func TestDoctorJudgesAgeByTheWitness(t *testing.T) {
	s := newClinic(t)
	s.servers.Do("FLUSHALL")
	s.redlock(0, "doctor").says("master 0s none yet", "may have lost data", "has no witness yet", warmUpHint)

	s.redlock(69, "run", "-n", "--restart-guard", "3h", "job", "true")
	for _, server := range s.servers {
		fields := strings.Fields(server.Get("redlock:witness"))
		fields[1] = fmt.Sprint(time.Now().Add(-2 * time.Hour).UnixMilli())
		server.Do("SET", "redlock:witness", strings.Join(fields, " "))
	}
	s.redlock(0, "doctor").says("master 2h0m", " yes ", "announced a longer restart guard, of 3h0m0s", "older than the restart guard of 3h0m0s").
		neverSays("none yet", "no witness")
	s.redlock(0, "doctor", "--restart-guard", "3h").neverSays("announced")
	s.redlock(1, "doctor", "--restart-guard", "0").says("master 2h0m").neverSays("votes once")
}

func TestLookingChangesNothing(t *testing.T) {
	s := newClinic(t)
	s.servers[0].Do("SET", "job", "theirs", "EX", 3600)
	s.servers[1].Do("SET", "redlock:fence", 7) // A client that writes would copy it to the others.
	changes := func() (counts []string) {
		for _, server := range s.servers {
			counts = append(counts, server.Info("rdb_changes_since_last_save"))
		}
		return counts
	}
	before := changes()
	for _, args := range []string{"status job", "list", "doctor"} {
		s.redlock(0, strings.Fields(args)...)
		if after := changes(); !slices.Equal(after, before) {
			t.Fatalf("%s took the counts of writes from %v to %v", args, before, after)
		}
	}
	// Nor has a node's history stopped being clean, which would cost it a guard.
	s.redlock(0, "doctor").says("all nodes has just started")
}
