//go:build unix

package main_test

import (
	"context"
	"fmt"
	"os/signal"
	"runtime"
	"syscall"
	"testing"

	"github.com/quorum/quorum/internal/testing/testbed"
)

// stubborn is a script with a grandchild, neither of which TERM can end.
const stubborn = holdPulse + `
	(trap "" TERM; echo ready; sleep 100) &
	trap "echo got TERM" TERM; echo ready
	wait; wait`

func (s *site) startStubborn(flags ...string) (wrapper *process, pulse context.Context) {
	pulse = s.pulse()
	return s.start(append(append([]string{"run"}, flags...), "job", "--", "sh", "-c", stubborn)...).expect("ready").expect("ready"), pulse
}

// wantDeathUnderLock checks that the nodes still exclude others when the pulse stops.
func (s *site) wantDeathUnderLock(pulse context.Context) {
	s.Helper()
	await(s, pulse, "the command's death")
	if n := s.nodesWith("job"); n < 2 {
		s.Errorf("the command outlived its lock, which is on %d nodes", n)
	}
}

func TestSignalsAreForwarded(t *testing.T) {
	s := newSite(t)
	for name, sent := range map[string]syscall.Signal{
		"HUP": syscall.SIGHUP, "INT": syscall.SIGINT, "QUIT": syscall.SIGQUIT, "TERM": syscall.SIGTERM, "ALRM": syscall.SIGALRM,
		"USR1": syscall.SIGUSR1, "USR2": syscall.SIGUSR2, "WINCH": syscall.SIGWINCH, "TSTP": syscall.SIGTSTP, "CONT": syscall.SIGCONT,
	} {
		if signal.Ignored(sent) {
			continue // as under nohup, and then by every descendant
		}
		// The command outlasts the signal, and finds its lock still held.
		script := fmt.Sprintf(`trap 'redlock run -n -E 33 job -- true; exit $?' %s; (trap "" TSTP; echo ready; exec sleep 100) & wait`, name)
		p := s.start("run", "job", "--", "sh", "-c", script).expect("ready")
		p.signal(sent)
		p.wantExit(33)
		s.wantReleased("job")
	}
}

func TestSignalReachesGrandchildren(t *testing.T) {
	s := newSite(t)
	p := s.start("run", "job", "--", "sh", "-c", `trap : USR1; sh -c 'trap "exit 5" USR1; sleep 100 & echo ready; wait'`).expect("ready")
	p.signal(syscall.SIGUSR1)
	p.wantExit(5)
}

func TestSignalToTheParentIsRelayed(t *testing.T) {
	newSite(t).redlock(143, "run", "job", "--", "sh", "-c", "kill $PPID; exec sleep 100")
}

func TestIgnoredHangupStaysIgnored(t *testing.T) {
	s := newSite(t)
	s.prepare("nohup", binary, "run", "job", "--", "sh", "-c", "kill -HUP $PPID $$; echo alive").launch().wantExit(0).prints("alive\n")
}

func TestSignalEndsTheWait(t *testing.T) {
	s := newSite(t)
	lease := s.occupy("job", "alice")
	p := s.start("run", "job", "--", "echo", "ran")
	s.awaitWaiter("job")
	p.signal(syscall.SIGTERM)
	p.wantExit(143).prints("")
	s.wantLive(lease)
}

func TestFailingLeaseKillsTheGroupInTime(t *testing.T) {
	s := newSite(t)
	proxies := s.servers.Proxies()
	s.useNodes(proxies.Addrs()...)
	p, pulse := s.startStubborn()
	for _, proxy := range proxies {
		proxy.Silence(testbed.BothWays)
	}
	s.wantDeathUnderLock(pulse)
	p.wantExit(75).says("got TERM", "could not be renewed")
}

func TestCommandOutlivesItsTTL(t *testing.T) {
	s := newSite(t)
	s.redlock(1, "run", "--ttl", "4", "job", "--", "sh", "-c", "sleep 5; redlock run -n job -- true").prints("")
}

func TestMaxHoldStopsTheCommand(t *testing.T) {
	s := newSite(t)
	p, pulse := s.startStubborn("--max-hold", "3")
	p.wantExit(75).says("got TERM", "maximum hold")
	await(t, pulse, "the command's death")
	s.wantReleased("job")
}

func TestLossOutranksTheCommandsStatus(t *testing.T) {
	s := newSite(t)
	for _, ending := range []string{"exit 0", "kill -TERM $$"} {
		s.redlock(75, "run", "job", "--", "sh", "-c", "redlock break --yes --now job; "+ending).says("lease lost")
	}
}

func TestLeftoversDieBeforeTheRelease(t *testing.T) {
	s := newSite(t)
	pulse := s.pulse()
	// On TERM, the leftover looks at the lock and goes on.
	s.redlock(3, "run", "job", "--", "sh", "-c", holdPulse+`mkfifo ready
		(trap 'redlock run -n job -- true; echo "status $?"; sleep 100' TERM; sleep 100 & echo >ready; wait) &
		read _ <ready; exit 3`).says("status 1")
	await(t, pulse, "the leftover's death")
	s.wantReleased("job")
}

func TestKilledWrapperTakesTheGroupAlong(t *testing.T) {
	s := newSite(t)
	p, pulse := s.startStubborn("--ttl", "1h")
	must(t, syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL))
	s.wantDeathUnderLock(pulse)
}

func TestFrozenWrapperLosesItsCommandInTime(t *testing.T) {
	s := newSite(t)
	p, pulse := s.startStubborn()
	p.signal(syscall.SIGSTOP)
	s.wantDeathUnderLock(pulse)
	p.signal(syscall.SIGCONT)
	p.wantExit(75)
}

func needLinux(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux promises this")
	}
}

func TestLossReachesGroupsMadeByDescendants(t *testing.T) {
	needLinux(t)
	s := newSite(t)
	pulse := s.pulse()
	p := s.start("run", "job", "--", "sh", "-c", holdPulse+`timeout 100 sh -c 'trap "" TERM; echo ready; sleep 100'; true`).expect("ready")
	s.redlock(0, "break", "--yes", "job")
	s.wantDeathUnderLock(pulse)
	p.wantExit(75)
}

func TestDaemonIsLeftAlone(t *testing.T) {
	needLinux(t)
	s := newSite(t)
	s.mkfifo("go")
	p := s.start("run", "job", "--", "sh", "-c", `mkfifo ready
		setsid timeout 100 sh -c 'echo >ready; read _ <go; echo alive' &
		read _ <ready; echo detached`).expect("detached")
	s.redlock(0, "run", "job", "--", "sh", "-c", "echo >go")
	p.wantExit(0).says("alive")
}
