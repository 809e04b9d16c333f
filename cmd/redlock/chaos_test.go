//go:build unix

package main_test

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/quorum/quorum/internal/testing/testbed"
)

func chaosArgs(args ...string) []string {
	return slices.Concat([]string{"chaos", "--ttl", "1", "--restart-guard", "1"}, args)
}

// recording returns shell commands that report a hold in the documented format,
// as a client in another language would. Its times are offsets in microseconds.
func recording(client string, granted, until, unlocked int) string {
	const start = 1_800_000_000_000_000
	return fmt.Sprintf(`printf '%%s\n' '{"client":%q,"id":1,"names":["a\u001b"],"granted":%d,"until":%d,"unlocked":%d}' >>"$REDLOCK_HISTORY"; `,
		client, start+granted, start+until, start+unlocked)
}

func TestChaosRunsItsOwnWorkload(t *testing.T) {
	s := newBareSite(t)
	s.redlock(0, chaosArgs("--seed", "7", "--duration", "4", "--faults", "Cut, flush,freeze", "--report", "page.html")...).says(
		"5 embedded nodes", "PASS", "two leases at once: none",
		"replay: redlock chaos --seed 7 --duration 4s --faults flush,cut,freeze --ttl 1s --restart-guard 1s")
	if page, err := os.ReadFile(s.path("page.html")); !strings.Contains(string(page), "--seed 7") {
		t.Errorf("the report has %d bytes and no replay line: %v", len(page), err)
	}
}

func TestChaosJudgesRunAndEndsAServiceWithTerm(t *testing.T) {
	s := newBareSite(t)
	// These are for the user's own nodes, and would lock the command out.
	s.setenv("REDLOCK_NODES=127.0.0.1:1", "REDLOCK_PASSWORD=secret", "REDLOCK_TLS_CA=missing.pem")
	pulse := s.pulse()
	p := s.start("chaos", "--duration", "1", "--faults", "delay", "--term-after", "8", "--",
		"sh", "-c", holdPulse+"redlock run job -- true; timeout 100 sleep 100 & wait")
	p.wantExit(0).says("PASS: 1 hold (1 fenced)", "sending TERM")
	await(t, pulse, "the end of the command's descendants")
}

func TestChaosHoldsItsFaultsBackUntilTheFirstCall(t *testing.T) {
	script := `sleep 2; echo recording >&2; ` + recording("p", 0, 100, 50) + "sleep 100 & wait"
	p := newBareSite(t).start(chaosArgs("--faults", "delay", "--", "sh", "-c", script)...)
	p.awaitProgress("s  delay")
	if before, _, _ := strings.Cut(p.stderr.String(), "s  delay"); !strings.Contains(before, "recording") {
		t.Errorf("a fault came before the first call, after:\n%s", before)
	}
	p.signal(syscall.SIGINT)
	p.wantExit(130)
}

func TestChaosVerdicts(t *testing.T) {
	first := recording("p", 0, 100, 50)
	for name, tc := range map[string]struct {
		script string
		status int
		says   string
	}{
		"a torn line":      {first + `printf '{"client":"k","id' >>"$REDLOCK_HISTORY"; ` + recording("q", 60, 160, 70), 0, "PASS: 2 holds"},
		"two leases":       {first + recording("q", 40, 140, 70), 1, `two leases at once: 1`},
		"an overrun":       {recording("p", 0, 100, 150) + recording("q", 110, 210, 120), 1, "work past its lease: 1"},
		"nothing recorded": {"true", 1, "nothing was recorded"},
		"a failed command": {first + "exit 3", 1, "the command failed: exit status 3"},
		"a bad line":       {first + `echo oops >>"$REDLOCK_HISTORY"`, 1, "line 2 of the history"},
	} {
		t.Run(name, func(t *testing.T) {
			newBareSite(t).redlock(tc.status, "chaos", "sh", "-c", tc.script).says(tc.says).neverSays("\x1b")
		})
	}
}

func TestChaosCleansUpWhenInterrupted(t *testing.T) {
	s := newBareSite(t)
	must(t, os.Mkdir(s.path("tmp"), 0o700))
	s.setenv("TMPDIR=" + s.path("tmp"))
	pulse := s.pulse()
	// The holder is the shell itself, and it is frozen when the signal comes.
	p := s.start("chaos", "--faults", "freeze", "--", "sh", "-c", holdPulse+`now=$(date +%s); `+
		`echo "{\"client\":\"p\",\"id\":1,\"pid\":$$,\"names\":[\"a\"],\"granted\":${now}000000,\"until\":$((now+99))000000}" >>"$REDLOCK_HISTORY"; sleep 100 & wait`)
	p.awaitProgress("freeze process")
	p.signal(syscall.SIGINT)
	p.wantExit(130).says("FAIL", "interrupted")
	await(t, pulse, "the end of the command")
	if left, _ := os.ReadDir(s.path("tmp")); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}

func (p *process) awaitProgress(text string) {
	p.Helper()
	testbed.Eventually(p, func() bool { return strings.Contains(p.stderr.String(), text) }, "%q from %v", text, p)
}

func TestChaosFreezesOnlyItsOwnProcesses(t *testing.T) {
	s := newBareSite(t)
	bystander := s.prepare("sleep", "100").launch()
	line := fmt.Sprintf(`{"client":"p","id":1,"pid":%d,"names":["a"],"granted":1700000000000000,"until":8000000000000000}`, bystander.cmd.Process.Pid)
	p := s.start(chaosArgs("--faults", "freeze", "--", "sh", "-c", `echo "$0" >>"$REDLOCK_HISTORY"; touch recorded; sleep 100`, line)...)
	testbed.Eventually(t, func() bool { _, err := os.Stat(s.path("recorded")); return err == nil }, "the line")
	seen := strings.Count(p.stderr.String(), "freeze")
	testbed.Eventually(t, func() bool { return strings.Count(p.stderr.String(), "freeze") > seen+1 }, "two more tries from %v", p)
	p.signal(syscall.SIGTERM)
	p.wantExit(143).says("no freeze").neverSays("freeze process")
}

func TestChaosReplayLineSurvivesAShell(t *testing.T) {
	argv := []string{"true", "it's", "", "a b", "$HOME", "line\nbreak\\ '\x1b"}
	p := newBareSite(t).redlock(1, append([]string{"chaos", "--"}, argv...)...)
	_, words, _ := strings.Cut(p.stdout.String(), " -- ")
	printed, err := exec.Command("bash", "-c", `printf '%s\0' `+words).Output()
	if want := strings.Join(argv, "\x00") + "\x00"; string(printed) != want {
		t.Errorf("%s gave %q: %v", words, printed, err)
	}
}

func TestChaosRefusesBadInputBeforeItStarts(t *testing.T) {
	s := newBareSite(t)
	for says, args := range map[string][]string{
		"only nodes that it starts": {"--nodes", "127.0.0.1:1"},
		`"crash" is no fault`:       {"--faults", "crash"},
		"--duration":                {"--duration", "0"},
		"TTL 1ms":                   {"--ttl", "1ms"},
		"--report":                  {"--report", "missing/page.html"},
	} {
		s.redlock(64, append([]string{"chaos"}, args...)...).says(says).neverSays("to vote")
	}
	s.redlock(1, "chaos", "--", "no-such-command").says("command not found").neverSays("to vote")
	s.redlock(1, "chaos", "--compose", "missing.yml").says("missing.yml", "no such file")
}
