//go:build unix

package main_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"

	"github.com/creack/pty"

	"github.com/quorum/quorum/internal/testing/testbed"
)

const (
	ctrlC  = "\x03"
	ctrlZ  = "\x1a"
	prompt = "prompt> "
)

// A console is a process on a terminal, whose screen is its stdout.
type console struct {
	*process
	keyboard *os.File
}

func (s *site) onTerminal(program string, args ...string) console {
	keyboard, tty, err := pty.Open()
	must(s, err)
	s.Cleanup(func() { _ = keyboard.Close() })
	defer tty.Close()
	must(s, pty.Setsize(keyboard, &pty.Winsize{Rows: 50, Cols: 400}))
	p := s.prepare(program, args...)
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr.Setctty = tty, tty, tty, true
	go func() { _, _ = io.Copy(&p.stdout, keyboard) }()
	return console{p.launch(), keyboard}
}

// shell is an interactive one, with job control.
func (s *site) shell() console {
	if _, err := exec.LookPath("bash"); err != nil {
		testbed.Unavailable(s, "bash is not installed")
	}
	s.setenv("PS1="+prompt, "HISTFILE=")
	c := s.onTerminal("bash", "--norc", "--noediting", "-i")
	c.expect(prompt)
	return c
}

// press types keys, and waits for each of the replies. The terminal echoes the
// keys, so the scripts here print in capitals what they were given in lower case.
func (c console) press(keys string, replies ...string) {
	c.Helper()
	_, err := c.keyboard.WriteString(keys)
	must(c, err)
	for _, reply := range replies {
		c.expect(reply)
	}
}

const (
	answer = `read word </dev/tty; echo "$word" | tr a-z A-Z; `
	// idle announces itself from the process that stays, so no key can fall between two.
	idle = `exec awk "BEGIN { print toupper(\"ready\"); fflush(); getline < \"never\" }"`
)

func TestInteractiveCommandHasTheTerminalAndGivesItBack(t *testing.T) {
	s := newSite(t)
	must(t, os.WriteFile(s.path("headless"), []byte("true\n"), 0o755))
	// This shell has no job control, so it does not take the terminal back itself.
	c := s.onTerminal("sh", "-c", `redlock run job -- sh -c 'echo READY; `+answer+`'; redlock run job -- ./headless; `+answer)
	c.expect("READY")
	c.press("one\n", "ONE", "#!")
	c.press("two\n", "TWO")
	c.wantExit(0)
}

func TestCtrlCEndsTheCommand(t *testing.T) {
	s := newSite(t)
	s.mkfifo("never")
	c := s.onTerminal(binary, "run", "job", "--", "sh", "-c", idle)
	c.expect("READY")
	c.press(ctrlC)
	c.wantExit(130)
	s.wantReleased("job")
}

func TestCtrlCLeavesAScriptsLoop(t *testing.T) {
	s := newSite(t)
	s.mkfifo("never")
	c := s.shell()
	for _, redirection := range []string{"", "</dev/null"} { // with the terminal lent, and not
		must(t, os.WriteFile(s.path("loop"), []byte(`for i in 1 2; do redlock run job -- sh -c '`+idle+`' `+redirection+`; done`), 0o600))
		c.press("bash loop\n", "READY")
		c.press(ctrlC, prompt)
		c.press("echo status $?\n", "status 130")
		s.wantReleased("job")
	}
}

func TestCtrlZSuspendsAndFgResumes(t *testing.T) {
	s := newSite(t)
	c := s.shell()
	// stty borrows the terminal first. While a command is stopped for that, the
	// kernel discards a Ctrl-Z together with the stop.
	run := `redlock run --ttl 1h job -- sh -c 'stty echo </dev/tty; echo "$0"; ` + answer + `' $((6 * 7))`
	must(t, os.WriteFile(s.path("script"), []byte(run+"; exit"), 0o600))
	for _, line := range []string{run, "sh script", run + " | cat"} {
		c.press(line+"\n", "42")
		c.press(ctrlZ, "resume within", "Stopped", prompt)
		c.press("fg\nword\n", "WORD", prompt)
		s.wantReleased("job")
	}
}

func TestSuspendedCommandNeverResumesWithoutItsLock(t *testing.T) {
	s := newSite(t)
	s.mkfifo("never")
	c, pulse := s.shell(), s.pulse()
	c.press(`redlock run job -- sh -c '`+holdPulse+idle+"'\n", "READY")
	c.press(ctrlZ, "Stopped", prompt)
	s.wantDeathUnderLock(pulse)
	c.press("fg; echo status $?\n", "lease lost", "status 75")
}

func TestWrapperResumedInTheBackgroundLeavesTheShellItsTerminal(t *testing.T) {
	s := newSite(t)
	c, pulse := s.shell(), s.pulse()
	c.press(`(exec redlock run --ttl 4 job -- sh -c '`+holdPulse+"kill -STOP $0; exec sleep 100' $BASHPID)\n", "Stopped", prompt)
	await(t, pulse, "the command's death")
	c.press("bg; read word; read word; echo \"$word\" | tr a-z A-Z\n", "lease lost")
	c.press("one\ntwo\n", "TWO")
}

func TestCtrlZWithoutJobControlDoesNothing(t *testing.T) {
	s := newSite(t)
	c := s.onTerminal(binary, "run", "job", "--", "sh", "-c", `echo READY; `+answer)
	c.expect("READY")
	c.press(ctrlZ)
	c.press("word\n", "WORD")
	c.wantExit(0)
}

func TestBackgroundJobWaitsForTheTerminal(t *testing.T) {
	s := newSite(t)
	c := s.shell()
	c.press("set -b; redlock run --ttl 1h job -- sh -c '"+answer+"' &\n", "Stopped")
	c.press("fg\nword\n", "WORD")
}

func TestPipelineSharesTheTerminal(t *testing.T) {
	s := newSite(t)
	c := s.shell()
	s.mkfifo("back")
	// The command reads the terminal, and then its neighbour does, as a pager would.
	c.press(`redlock run job -- sh -c '` + answer + `cat back' | { head -n 1; ` + answer + "echo >back; }\n")
	c.press("one\n", "ONE")
	c.press("two\n", "TWO", prompt)
	c.neverSays("Stopped")
}

func TestKilledCommandLeavesTheTerminalUsable(t *testing.T) {
	s := newSite(t)
	c := s.onTerminal("sh", "-c", `before=$(stty -g); redlock run job -- sh -c 'stty raw -echo; kill -KILL $$'; test "$before" = "$(stty -g)"`)
	c.wantExit(0)
}

func TestWaitSaysWhatItIsFor(t *testing.T) {
	s := newSite(t)
	s.occupy("job", "alice\x1b[2J")
	s.onTerminal(binary, "run", "-n", "job", "--", "true").expect(`job: held by alice\x1b[2J`).wantExit(1)
	for reason, args := range map[string][]string{
		`waiting for job: held by alice\x1b[2J`:     {"job"},
		"0 of 3 nodes can vote; the restart guard ": {"--restart-guard", "1h", "free"},
		"connection refused":                        {"--nodes", fmt.Sprint("127.0.0.1:", testbed.ReservePort(t)), "free"},
	} {
		c := s.onTerminal(binary, append(append([]string{"run"}, args...), "--", "true")...)
		c.expect(reason)
		c.press(ctrlC)
		c.wantExit(130)
	}
}

func TestColourOnlyOnATerminal(t *testing.T) {
	s := newSite(t)
	s.redlock(0, "status", "job").neverSays("\x1b")
	s.onTerminal(binary, "status", "job").expect("\x1b[32mfree")
	s.setenv("NO_COLOR=1")
	s.onTerminal(binary, "status", "job").expect("NOTE").neverSays("\x1b")
}

func TestBreakAsks(t *testing.T) {
	s := newSite(t)
	lease := s.occupy("job", "alice")
	ask := func() console {
		c := s.onTerminal(binary, "break", "job")
		c.expect("alice").expect("[y/N]")
		return c
	}
	c := ask()
	c.press("\n", "nothing was changed")
	c.wantExit(1)
	s.wantLive(lease)

	c = ask()
	must(t, lease.Unlock(t.Context()))
	successor := s.occupy("job", "alice")
	c.press("y\n", "gone meanwhile")
	c.wantExit(1)
	s.wantLive(successor)

	c = ask()
	c.press(" Yes\n", "TAKEN FROM")
	c.wantExit(0)
	if successor.Extend(t.Context()) == nil {
		t.Error("the holder kept its lease")
	}
}
