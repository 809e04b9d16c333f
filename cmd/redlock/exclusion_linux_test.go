package main_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/testing/testbed"
)

func silence(proxies testbed.Proxies) {
	for _, proxy := range proxies {
		proxy.Silence(testbed.BothWays)
	}
}

func TestMinHoldSurvivesSilenceDuringTheJob(t *testing.T) {
	s := newSite(t)
	s.mkfifo("go")
	proxies := s.servers.Proxies()
	const ttl = 4 * time.Second
	job := []string{"run", "-n", "--ttl", ttl.String(), "--min-hold", "5m", "job"}
	first := s.start(append(job, "--nodes", strings.Join(proxies.Addrs(), ","), "-c", "echo ran; read _ <go")...).expect("ran")
	silence(proxies)
	s.prepare("sh", "-c", "echo >go").launch()
	await(t, first.exited, "the end of %v", first)

	time.Sleep(ttl) // by when keys with only their TTL have expired
	s.redlock(1, append(job, "echo", "ran")...).prints("")
}

func TestShortTTLWaitsForADefaultHolderAfterRestarts(t *testing.T) {
	s := newSite(t)
	s.setenv("REDLOCK_RESTART_GUARD=")
	proxies := s.servers.Proxies()
	holder := s.start("run", "--nodes", strings.Join(proxies.Addrs(), ","), "job", "-c", `exec 9>work; flock 9; trap "" TERM; echo ready; sleep 100`).expect("ready")
	silence(proxies) // so the holder neither learns of the restarts nor puts its key back
	s.servers[:2].Restart()
	s.redlock(0, "run", "--ttl", "2s", "job", "-c", "flock -n work echo alone || echo beside the holder").prints("alone\n")
	holder.wantExit(75)
}

func TestNightlyJobRunsAfterAnOldEviction(t *testing.T) {
	s := newSite(t, testbed.Args("--maxmemory-policy", "volatile-lru"))
	for _, server := range s.servers {
		server.Do("SET", "cached", "value", "EX", 3600)
		server.Do("CONFIG", "SET", "maxmemory", 1)
		testbed.Eventually(t, func() bool { return server.Info("evicted_keys") == "1" }, "an eviction")
		server.Do("CONFIG", "SET", "maxmemory", "100mb")
	}
	const guard = 4 * time.Second
	s.setenv(fmt.Sprint("REDLOCK_RESTART_GUARD=", guard))
	nightly := []string{"run", "-n", "--ttl", guard.String(), "job", "echo", "ran"}

	// The first night cannot know how old the eviction is, so it may be refused.
	first := s.start(nightly...)
	await(t, first.exited, "the end of %v", first)
	time.Sleep(guard + 2*time.Second) // with room for drift, and for INFO's rounded uptime
	s.redlock(0, nightly...).prints("ran\n")
}

func TestTTLLongerThanTheGuard(t *testing.T) {
	newSite(t).redlock(0, "run", "--ttl", "1h", "--restart-guard", "4", "job", "sleep", "5").prints("")
}
