//go:build unix

package main_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/testing/testbed"
)

func TestUsageErrors(t *testing.T) {
	s := newBareSite(t)
	s.redlock(64, "status", "job").says("--nodes", "REDLOCK_NODES")
	s.useNodes(fmt.Sprint("127.0.0.1:", testbed.ReservePort(t)))
	for line, cause := range map[string]string{
		"stats":                                "Did you mean this? status",
		"run":                                  "NAME COMMAND",
		"run 9":                                "NAME COMMAND",
		"run job --":                           "NAME COMMAND",
		"run -c true":                          "NAME COMMAND",
		"run job -c echo ran":                  "put it in quotes",
		"run -F job true":                      "renew the lock",
		"run -u job":                           "redlock break",
		"run job --bogus true":                 "unknown flag",
		"run -s -e job true":                   "give one of them",
		"list --nodes a,b,password=hunter2":    "options of its own",
		"run --bogus job -- true":              "unknown flag",
		"run -w soon job -- true":              "give seconds",
		"run -w -1s job -- true":               "from 0 up",
		"run -E 256 job -- true":               "out of range",
		"run -s -x job -- true":                "give one of them",
		"run -s --limit 2 job -- true":         "give one of them",
		"run --limit 0 job -- true":            "limit 0",
		"run --ttl 0 job -- true":              "TTL 0s",
		"run --restart-guard 1ms job -- true":  "restart guard 1ms",
		"run redlock:job -- true":              "reserved",
		"status":                               "status NAME",
		"doctor redis://:hunter2@h":            "number of arguments",
		"doctor --nodes redis://:hunter2@h:x":  "node 1: bad address",
		"list --nodes redis://:hun,ter2@h":     "node 1: bad address",
		"list --nodes localhost:1,LOCALHOST:1": "listed twice",
		"list --tls-ca missing.pem":            "missing.pem",
		"list --tls-ca /dev/null":              "no PEM certificate",
		"break job":                            "--yes",
		"break --yes --owner= job":             "--owner is empty",
	} {
		s.redlock(64, strings.Fields(line)...).says(cause).neverSays("hun", "ter2")
	}
	s.setenv("REDLOCK_RESTART_GUARD=soon")
	s.redlock(64, "list").says("REDLOCK_RESTART_GUARD: give seconds")
}

func TestVersionAndCompletion(t *testing.T) {
	s := newBareSite(t)
	s.redlock(0, "--version").prints("redlock version v1.2.3\n")
	s.redlock(0, "completion", "bash").says("__start_redlock")
	s.redlock(0, "__complete", "run", "--min").says("--min-hold")
}

func TestRunPassesTheStatusOnInSilence(t *testing.T) {
	s := newSite(t)
	s.useNodes(append(s.servers.URLs(), fmt.Sprint("127.0.0.1:", testbed.ReservePort(t)))...) // a dead node is no news
	for script, status := range map[string]int{"true": 0, "exit 42": 42, "kill -TERM $$": 143, "kill -KILL $$": 137, "kill -INT $$": 130} {
		s.redlock(status, "run", "job", "--", "sh", "-c", script).prints("")
		s.wantReleased("job")
	}
}

func TestRunPassesArgumentsAndStreams(t *testing.T) {
	s := newSite(t)
	s.setenv("REDLOCK_NODES= ," + strings.Join(s.servers.Addrs(), " ,\n\t") + ",")
	s.redlock(0, "run", "job", "-n", "--", "printf", "[%s]", "$HOME; *", "-n", "--", "").prints("[$HOME; *][-n][--][]")
	s.redlock(0, "run", "--", "-n", "--", "printenv", "REDLOCK_NAME").prints("-n\n")

	p := s.prepare(binary, "run", "job", "--", "sh", "-c", "cat; echo err >&2")
	p.cmd.Stdin = strings.NewReader("in")
	if p.launch().wantExit(0); p.stdout.String() != "in" || p.stderr.String() != "err\n" {
		t.Errorf("the streams were mixed up: %v", p)
	}
}

func TestRunPassesOpenFilesAndOddBytes(t *testing.T) {
	s := newSite(t)
	s.setenv("ODD=\xff")
	s.prepare("sh", "-c", `redlock run job -- sh -c 'echo "$ODD$0" >&3; echo four >&4' "$ODD" 3>&1 4>&1`).launch().wantExit(0).prints("\xff\xff\nfour\n")
}

func TestRunReplacesInheritedVariables(t *testing.T) {
	s := newSite(t)
	s.setenv("REDLOCK_NAME=outer", "REDLOCK_FENCE=1", "REDLOCK_SLOT=9")
	show := func(kind string) *process {
		return s.redlock(0, "run", kind, "job", "--", "sh", "-c", `printf '%s %s %s' "$REDLOCK_NAME" "${REDLOCK_SLOT-none}" "${REDLOCK_FENCE-none}"`)
	}
	show("-s").prints("job none none")
	show("--limit=1").prints("job 0 none")
	last := uint64(1)
	for range 2 {
		fence, err := strconv.ParseUint(strings.TrimPrefix(show("-x").stdout.String(), "job none "), 10, 64)
		if err != nil || fence <= last {
			t.Errorf("fence %d after %d: %v", fence, last, err)
		}
		last = fence
	}
}

func TestRunWhileHeld(t *testing.T) {
	s := newSite(t)
	lease := s.occupy("job", "alice")
	for flags, status := range map[string]int{"-n": 1, "-w 0": 1, "-w 2": 1, "-w 2000ms -s": 1, "-n -E 7": 7, "-nE0": 0, "-n --limit 2": 1} {
		s.redlock(status, strings.Fields("run "+flags+" job -- echo ran")...).prints("")
	}
	s.redlock(0, "run", "-n", "--prefix", "other:", "job", "--", "echo", "ran").prints("ran\n")

	waiter := s.start("run", "job", "--", "echo", "ran")
	s.awaitWaiter("job")
	waiter.prints("")
	must(t, lease.Unlock(t.Context()))
	waiter.wantExit(0).prints("ran\n")
}

func TestRunSharesAsAsked(t *testing.T) {
	s := newSite(t)
	for name, kind := range map[string]string{"read": "-s", "semaphore": "--limit=2"} {
		for range 2 {
			s.start("run", "-n", kind, name, "--", "sh", "-c", "echo in; sleep 100").expect("in")
		}
		s.redlock(1, "run", "-n", name, "--", "true")
	}
	s.redlock(1, "run", "-n", "--limit=2", "semaphore", "--", "true")
	s.redlock(64, "run", "--limit=3", "semaphore", "--", "true").says("another limit")
	s.redlock(0, "list").says("read held read", "slot 0 of 2", "slot 1 of 2")
}

func TestRunWithMinHoldRunsOnce(t *testing.T) {
	s := newSite(t)
	s.redlock(0, "run", "-n", "--min-hold", "1h", "job", "--", "echo", "ran").prints("ran\n")
	s.redlock(1, "run", "-n", "--min-hold", "1h", "job", "--", "echo", "ran").prints("")
}

func TestRunWithoutQuorum(t *testing.T) {
	s := newSite(t)
	s.redlock(69, "run", "-w", "30", "--restart-guard", "1h", "job", "--", "echo", "RAN").says("a majority can vote in").neverSays("RAN")
	s.servers[:2].Kill()
	for _, flag := range []string{"-n", "-w1"} {
		s.redlock(69, "run", flag, "-E", "7", "job", "--", "echo", "RAN").says(s.servers[0].Addr(), "refused").neverSays("RAN")
	}
}

func TestRunRefusesSomebodysData(t *testing.T) {
	s := newSite(t)
	s.servers.Do("SET", "job", "data")
	s.redlock(64, "run", "job", "--", "true").says("somebody's data")
}

func TestRunOfWhatCannotRun(t *testing.T) {
	s := newSite(t)
	must(t, os.WriteFile(s.path("plain"), []byte("#!/bin/sh\n"), 0o644))
	must(t, os.WriteFile(s.path("headless"), []byte("true\n"), 0o755))
	must(t, os.WriteFile(s.path("orphan"), []byte("#!/no/such/shell\n"), 0o755))
	s.occupy("held", "alice") // what can be told beforehand does not wait for the lock
	s.redlock(127, "run", "held", "--", "no-such-command").says("no-such-command: command not found")
	s.redlock(127, "run", "held", "--", "ls | wc").says("-c '...'")
	s.redlock(127, "run", "held", "--", "./missing")
	s.redlock(126, "run", "held", "--", "./plain").says("permission denied")
	s.redlock(126, "run", "held", "--", s.dir)
	s.redlock(126, "run", "job", "--", "./headless").says("#!")
	s.redlock(127, "run", "job", "--", "./orphan")
	s.wantReleased("job")
}

func TestPasswordsAndTLSComeFromTheEnvironment(t *testing.T) {
	certificates := testbed.NewCertificates(t)
	s := newSite(t, testbed.TLS(certificates), testbed.Args("--tls-auth-clients", "yes"),
		testbed.Password("other"), testbed.User("app", "hunter2", "~*", "&*", "+@all"))
	s.redlock(69, "run", "job", "--", "true").says("certificate")
	s.redlock(69, "doctor").says("--tls-ca")
	s.setenv("REDLOCK_TLS_CA="+certificates.CAFile, "REDLOCK_TLS_CERT="+certificates.CertFile, "REDLOCK_TLS_KEY="+certificates.KeyFile)
	s.setenv("REDLOCK_USER=app", "REDLOCK_PASSWORD=hunter3")
	s.redlock(69, "run", "job", "--", "true").says("WRONGPASS").neverSays("hunter")
	s.redlock(69, "doctor").says("WRONGPASS", "REDLOCK_PASSWORD").neverSays("hunter")
	s.setenv("REDLOCK_PASSWORD=hunter2")
	s.redlock(0, "run", "job", "--", "true")

	s.useNodes("not an address!") // the flag wins
	s.redlock(0, "run", "--nodes", strings.Join(s.servers.Addrs(), " "), "job", "--", "true")
}

func TestParallelRunsLoseNoIncrement(t *testing.T) {
	const runs = 50
	s := newSite(t)
	must(t, os.WriteFile(s.path("counter"), []byte("0\n"), 0o600))
	var started []*process
	for range runs {
		started = append(started, s.start("run", "job", "--", "sh", "-c", "read n <counter; sleep 0.01; echo $((n + 1)) >counter"))
	}
	for _, p := range started {
		p.wantExit(0).prints("")
	}
	if counter, err := os.ReadFile(s.path("counter")); string(counter) != fmt.Sprintln(runs) {
		t.Errorf("counter = %q, %v; want %d", counter, err, runs)
	}
}

// BenchmarkRun times "redlock run job -- true" on five warm nodes, from start to exit.
func BenchmarkRun(b *testing.B) {
	s := newBareSite(b)
	s.useNodes(testbed.Start(b, 5).Addrs()...)
	s.redlock(0, "run", "job", "--", "true") // waits out the restart guard
	time.Sleep(2 * time.Second)              // for the nodes that the first majority did not need
	for b.Loop() {
		must(b, s.prepare(binary, "run", "job", "--", "true").cmd.Run())
	}
}
