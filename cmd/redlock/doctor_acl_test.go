//go:build unix

package main_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/internal/testing/testbed"
)

// logIn makes the site's user a new one with those rules, less those for
// channels where the server has none.
func (s *site) logIn(user, rules string) {
	args := redis.Args{"SETUSER", user, "on", ">hunter2"}
	for rule := range strings.FieldsSeq(rules) {
		if testbed.VersionAtLeast(s, 6, 2) || rule != "&*" && rule != "resetchannels" {
			args = append(args, rule)
		}
	}
	s.servers.Do("ACL", args...)
	s.setenv("REDLOCK_PREFIX=app:", "REDLOCK_USER="+user, "REDLOCK_PASSWORD=hunter2")
}

// mendACL applies the doctor's line, and returns it.
func (s *site) mendACL(status int) string {
	s.Helper()
	fix := s.wantFinding(s.diagnose(status), "hazard", "acl", s.servers[0].Addr()).Fix
	s.servers.Do("ACL", redis.Args{}.AddFlat(strings.Fields(fix)[1:])...)
	return fix
}

func TestDoctorsACLLineClosesTheGap(t *testing.T) {
	s := newClinic(t)
	// Where one gap can hide another, the line is a selector on servers that have them.
	selectorOr := func(rules string) string {
		if testbed.VersionAtLeast(t, 7, 0) {
			return "(~app:* "
		}
		return rules
	}
	channels := ""
	if testbed.VersionAtLeast(t, 6, 2) {
		channels = "&app:redlock:* "
	}
	for i, test := range []struct {
		rules  string
		status int
		added  string
	}{
		{"~* &* +@all -zadd -publish", 1, "+publish +zadd"},
		{"~app:* resetchannels +@all -@dangerous", 69, channels + "+info"},
		{"~* &* +@all -set", 69, "+set"},
		{"~* &* +@all -get", 69, "+get"},
		{"~* &* +@all -time", 69, "+time"},
		{"~* &* +@all -@scripting", 69, selectorOr("+del +eval ")},
		{"~app:d* &* +@all", 69, selectorOr("~app:*")},
		{"~* &* +@all -subscribe", 1, selectorOr("+subscribe")},
		{"~other:* +@all", 69, selectorOr("~app:*")},
		{"", 69, selectorOr("+del +eval ")},
	} {
		user := fmt.Sprint("user", i)
		s.logIn(user, test.rules)
		if fix, want := s.mendACL(test.status), "ACL SETUSER "+user+" "+test.added; !strings.HasPrefix(fix, want) {
			t.Errorf("for %q the fix is %q, want %q", test.rules, fix, want)
		}
		if test.rules == "" && !testbed.VersionAtLeast(t, 7, 0) {
			s.mendACL(69) // Only a user with commands can try keys.
		}
		s.diagnose(0)
		s.redlock(0, "run", "--restart-guard", "0", "job", "--", "redlock", "list").says("job held")
	}
}

func TestDoctorCallsAUserWithoutSETUnableToLock(t *testing.T) {
	s := newClinic(t)
	s.logIn("app", "~* &* +@all -set")
	s.redlock(69, "doctor").says("may not take locks", "ACL SETUSER app +set", "no lock can be granted")
}
