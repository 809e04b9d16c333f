//go:build unix

package main_test

import (
	"strings"
	"testing"
)

func TestRunTakesFlocksSpellings(t *testing.T) {
	s := newSite(t)
	for line, output := range map[string]string{
		"job echo -n ran":                   "ran",
		"job echo a -- --ttl":               "a -- --ttl\n",
		"job -n echo ran":                   "ran\n",
		"-en job echo ran":                  "ran\n",
		"-o --close --timeout=.5 job echo":  "\n",
		"job -c printenv${IFS}REDLOCK_NAME": "job\n",
		"job --command echo${IFS}$0":        "/bin/sh\n",
		"-c true job":                       "",
		"job --command=":                    "",
	} {
		s.redlock(0, strings.Fields("run "+line)...).prints(output)
	}
	s.redlock(0, "run", "--verbose", "job", "true").says("getting the lock took", "executing true")
	s.redlock(0, "run", "job", "--help").says("Usage:")
	s.setenv("SHELL=echo")
	s.redlock(0, "run", "job", "-c", "a; b").prints("-c a; b\n")

	s.occupy("held", "alice")
	for _, flags := range []string{"--nb", "--nonblocking", "-e --nb", "--timeout 0", "--timeout 2"} {
		s.redlock(7, strings.Fields("run --conflict-exit-code 7 "+flags+" held echo ran")...).prints("")
	}
	s.redlock(1, "run", "--verbose", "-n", "held", "true").says("held by alice")
}
