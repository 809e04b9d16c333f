//go:build unix

package main_test

import (
	"strings"
	"testing"
)

const warmUpHint = "on a development machine, skip the wait by setting REDLOCK_RESTART_GUARD=0"

func (p *process) saysOnce(text string) *process {
	p.Helper()
	if n := strings.Count(p.stdout.String()+p.stderr.String(), text); n != 1 {
		p.Errorf("want %q once, not %d times, from %v", text, n, p)
	}
	return p
}

func TestReadyNeedsAMajority(t *testing.T) {
	s := newSite(t)
	s.redlock(0, "ready").prints("")
	s.redlock(64, "ready", "--nodes", strings.Join(s.servers.Addrs(), ",")+",unix://"+s.servers[0].Socket()).says("same server")
	s.servers[0].Pause()
	s.redlock(0, "ready").prints("")
	s.servers[:2].Kill()
	s.redlock(69, "ready").says("1 of 3 nodes can vote", "refused").neverSays("REDLOCK_RESTART_GUARD")
	s.redlock(69, "ready", "-w", "0.5").says("gave up after 500ms")

	waiting := s.start("ready", "--wait", "40")
	s.servers[0].Restart()
	waiting.wantExit(0).prints("")
}

func TestReadyWaitsOutTheGuardOnlyIfAsked(t *testing.T) {
	s := newSite(t)
	s.setenv("REDLOCK_RESTART_GUARD=4")
	s.servers.Do("FLUSHALL") // so that the guard starts with the first client, however late that is
	s.redlock(69, "ready").says("0 of 3 nodes can vote; the restart guard ends in")
	s.redlock(0, "ready", "--wait", "40").prints("")
	s.redlock(0, "run", "-n", "job", "true")
}

func TestAFreshNodeComesWithAWayToSkipTheWait(t *testing.T) {
	s := newClinic(t)
	s.useNodes(s.servers[0].Addr())
	for _, args := range []string{"run -n job true", "run -w 30 job true", "ready", "ready -w 30"} {
		s.redlock(69, strings.Fields(args)...).saysOnce(warmUpHint).neverSays("(0)")
	}
	waiting := s.onTerminal(binary, "run", "job", "true")
	waiting.expect("the restart guard ends in").expect("the restart guard ends in").saysOnce(warmUpHint)
	waiting.press(ctrlC)
	waiting.wantExit(130)

	s.setenv("REDLOCK_RESTART_GUARD=0")
	s.redlock(0, "run", "-n", "job", "true").prints("")
}
