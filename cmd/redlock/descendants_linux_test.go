package main_test

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/quorum/quorum/internal/testing/testbed"
)

// escapes are the ways in which a script can start a worker beyond the reach of
// a signal to its own process group. Every worker ignores TERM.
var escapes = map[string]string{
	"timeout":           `timeout 100 sh -c "$worker" &`,
	"double-fork":       `(timeout 100 sh -c "$worker" &)`,
	"empty-environment": `(env -i timeout 100 sh -c "$worker" &)`,
	// Each generation makes a group of its own for the next one, and exits.
	"forking": `bash -c 'trap "" TERM; echo ready
		hop() { sleep 0.02; set -m; if [ -e "$0" ] && [ $1 -gt 0 ]; then hop $(($1 - 1)) & fi; }; hop 2000' "$REDLOCK_NAME" 2>/dev/null &`,
}

// startEscape runs a job whose processes all share a flock on the file called
// name, so the kernel knows when the last of them is gone. USR1 ends its script.
func (s *site) startEscape(name string) *process {
	return s.start("run", "--ttl", "5", name, "--", "sh", "-c", `exec 9>"$REDLOCK_NAME"; flock 9
		worker='trap "" TERM; echo ready; exec sleep 100'
		trap "exit 0" USR1
		`+escapes[name]+`
		echo ready; sleep 100 & wait`)
}

func TestNoDescendantOutlivesTheLock(t *testing.T) {
	t.Parallel()
	send := func(s syscall.Signal) func(*process, string) {
		return func(p *process, _ string) { p.signal(s) }
	}
	for ending, test := range map[string]struct {
		end    func(p *process, name string)
		status int
	}{
		"exit":              {send(syscall.SIGUSR1), 0},
		"TERM":              {send(syscall.SIGTERM), 143},
		"KILL":              {send(syscall.SIGKILL), -1},
		"STOP":              {send(syscall.SIGSTOP), 75},
		"KILL of the group": {func(p *process, _ string) { must(p, syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL)) }, -1},
		"KILL of the guard": {func(p *process, _ string) { must(p, syscall.Kill(guardOf(p), syscall.SIGKILL)) }, 137},
		"loss":              {func(p *process, name string) { p.redlock(0, "break", "--yes", name) }, 75},
	} {
		t.Run(ending, func(t *testing.T) {
			s := newSite(t)
			jobs, successors := map[string]*process{}, map[string]*process{}
			for name := range escapes {
				jobs[name] = s.startEscape(name)
			}
			for name, job := range jobs {
				job.expect("ready").expect("ready")
				successors[name] = s.start("run", name, "--", "sh", "-c", `flock -n "$REDLOCK_NAME" echo alone || echo beside a survivor`)
				test.end(job, name)
			}
			for _, name := range slices.Sorted(maps.Keys(jobs)) {
				successors[name].wantExit(0).prints("alone\n")
			}
			if t.Failed() {
				return // The survivors keep the jobs' output open.
			}
			for _, job := range jobs {
				_ = job.cmd.Process.Signal(syscall.SIGCONT)
				job.wantExit(test.status)
			}
		})
	}
}

func TestDaemonSurvivesAKilledWrapper(t *testing.T) {
	s := newSite(t)
	s.mkfifo("go")
	pulse := s.pulse()
	p := s.start("run", "job", "--", "sh", "-c", `(setsid timeout 100 sh -c 'echo ready; read _ <go; echo alive' &)
		`+holdPulse+`echo ready; exec sleep 100`).expect("ready").expect("ready")
	guard := guardOf(p)
	p.signal(syscall.SIGKILL)
	await(t, pulse, "the command's death")
	testbed.Eventually(t, func() bool { return !isGuard(guard) }, "the guard's exit")
	s.prepare("sh", "-c", "echo >go").launch()
	p.expect("alive")
}

func TestChildrenFromBeforeTheCommandAreLeftAlone(t *testing.T) {
	s := newSite(t)
	s.mkfifo("go")
	for _, script := range []string{"true", "kill -KILL $PPID; sleep 100"} {
		p := s.prepare("sh", "-c", `timeout --foreground 100 sh -c 'read _ <go; echo alive' & exec redlock run job -- sh -c 'echo ran; `+script+`'`).launch().expect("ran")
		s.redlock(0, "run", "job", "--", "sh", "-c", "echo >go")
		p.expect("alive")
	}
}

func TestCommandInheritsNothingOfTheGuards(t *testing.T) {
	s := newSite(t)
	const show = "ls /proc/self/fd; env | grep -v ^REDLOCK_ | sort"
	direct := s.prepare("sh", "-c", show).launch().wantExit(0)
	s.redlock(0, "run", "job", "-c", show).prints(direct.stdout.String())
}

func TestStoppedGuardIsContinued(t *testing.T) {
	s := newSite(t)
	s.redlock(7, "run", "job", "--", "sh", "-c", "kill -STOP $PPID; exit 7")
}

func TestCommandDiesWithWrapperAndGuard(t *testing.T) {
	s := newSite(t)
	pulse := s.pulse()
	p := s.start("run", "job", "--", "sh", "-c", holdPulse+"echo ready; exec sleep 100").expect("ready")
	p.signal(syscall.SIGSTOP) // so that it cannot react to the guard's death
	must(t, syscall.Kill(guardOf(p), syscall.SIGKILL))
	p.signal(syscall.SIGKILL)
	await(t, pulse, "the command's death")
}

func TestLockIsKeptForALeftoverThatCannotBeKilled(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("only root can start another user's process")
	}
	s := newSite(t)
	s.mkfifo("go")
	s.mkfifo("ready")
	// Without CAP_KILL, the tool may not signal another user's process.
	p := s.prepare("setpriv", "--bounding-set=-kill", binary, "run", "--ttl", "5", "job", "--", "sh", "-c", `
		setpriv --reuid=65534 timeout 100 sh -c 'echo; read _' 0<>go >ready &
		read _ <ready`).launch()
	testbed.Eventually(t, func() bool { return strings.Contains(p.stderr.String(), "cannot be killed") }, "a notice from %v", p)
	s.redlock(1, "run", "-n", "job", "--", "true")
	must(t, os.WriteFile(s.path("go"), []byte("\n"), 0))
	p.wantExit(0)
	s.wantReleased("job")
}

func guardOf(wrapper *process) int {
	entries, err := os.ReadDir("/proc")
	must(wrapper, err)
	for _, entry := range entries {
		var pid int
		_, _ = fmt.Sscan(entry.Name(), &pid)
		status, _ := os.ReadFile("/proc/" + entry.Name() + "/status")
		if strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", wrapper.cmd.Process.Pid)) && isGuard(pid) {
			return pid
		}
	}
	wrapper.Fatal("the wrapper has no guard")
	return 0
}

func isGuard(pid int) bool {
	argv, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	return string(argv) == "lease-guard\x00"
}
