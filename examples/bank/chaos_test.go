//go:build unix

package main

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
)

// Each freeze lasts at least 1.2 times --ttl, which is well past the bank's 3 s,
// and there are several, so a bank that is slow to start still meets one.
const freezes = "--faults freeze --ttl 4s"

func TestUnderChaos(t *testing.T) {
	needPostgres(t)
	t.Parallel()
	bin := t.TempDir()
	for _, dir := range []string{".", "../../cmd/redlock"} {
		if output, err := exec.Command("go", "build", "-C", dir, "-o", bin, ".").CombinedOutput(); err != nil {
			t.Fatalf("building %s: %v\n%s", dir, err, output)
		}
	}

	// The runs mostly wait, so they all go at once, however few processors there are.
	var runs sync.WaitGroup
	for _, c := range []struct {
		name, args string
		status     int
		want       []string
	}{
		{
			"a careless bank is caught", freezes + " -- ./bank -careless", 1,
			[]string{`^FAIL`, `^work past its lease: \d`, `it had no fencing token`, `^two leases at once: none`},
		},
		{
			"a fenced bank outlives its leases and passes", freezes + " -- ./bank", 0,
			[]string{`^PASS`, `^overruns that are no violation: \d`, `the books balance`},
		},
		{
			"a fenced bank passes while its nodes fail", "--faults pause,cut,delay,restart --ttl 3s -- ./bank", 0,
			[]string{`^PASS`, `the books balance`},
		},
	} {
		runs.Go(func() {
			t.Run(c.name, func(t *testing.T) {
				cmd := exec.Command(filepath.Join(bin, "redlock"),
					strings.Fields("chaos --seed 1 --duration 25s --term-after 1s "+c.args)...)
				cmd.Dir = bin
				output, err := cmd.CombinedOutput()
				t.Logf("%s", output)
				if cmd.ProcessState.ExitCode() != c.status {
					t.Errorf("got %v, want exit status %d", err, c.status)
				}
				for _, pattern := range c.want {
					if !regexp.MustCompile("(?m)" + pattern).Match(output) {
						t.Errorf("the output lacks %q", pattern)
					}
				}
			})
		})
	}
	runs.Wait()
}
