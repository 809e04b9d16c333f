package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quorum/quorum/internal/protocol"
)

// deniesCommand reports whether an ACL refused the command itself. That hides
// whether it allows the command's key or channel.
func deniesCommand(_ any, err error) bool { return refused(err, "NOPERM") && refused(err, "to run") }

// deniesArgument reports whether an ACL refused a key or a channel.
func deniesArgument(_ any, err error) bool { return refused(err, "NOPERM") && !refused(err, "to run") }

// readACL compares the user's rights with the library's needs, without using any
// that write. The handshake has tried the commands of scripts, and found those in
// denied. It comes last, as it leaves the connection subscribed.
func (c *checkup) readACL(ask asker, user string, keyspace protocol.Keyspace, denied []string) {
	key, sideKey := keyspace.Key("doctor"), keyspace.Key(protocol.ReservedPrefix+"doctor")
	deniesKey := func(key string) bool {
		return deniesArgument(ask("EVAL", "return", 1, key)) || deniesArgument(ask("GET", key))
	}
	noLockKeys, noSideKeys := deniesKey(key), deniesKey(sideKey)
	for command, args := range map[string][]any{"eval": {"return", 0}, "evalsha": {strings.Repeat("0", 40), 0}, "info": {"server"}, "ping": nil} {
		if deniesCommand(ask(strings.ToUpper(command), args...)) {
			denied = append(denied, command)
		}
	}
	reply, err := ask("SUBSCRIBE", sideKey)
	noChannels, noSubscribe := deniesArgument(reply, err), deniesCommand(reply, err)
	if noSubscribe {
		denied = append(denied, "subscribe")
	}
	noEval := slices.Contains(denied, "eval")
	c.cannotLock, c.infoDenied = noLockKeys || slices.Contains(denied, "set"), slices.Contains(denied, "info")

	// Redis refuses a pattern for a user who already has all keys or channels, and
	// 6.0 has no rules for channels. So a pattern is given only where one was missed.
	rules := keyspace.ACLRules()
	missing := slices.DeleteFunc(slices.Clone(rules), func(rule string) bool {
		switch rule[0] {
		case '~':
			return !noLockKeys && !noSideKeys
		case '&':
			return !noChannels
		}
		// Without EVAL, the commands of scripts have not been tried.
		return !noEval && !slices.Contains(denied, rule[1:])
	})
	if c.isAtLeast7() && (noEval || noSubscribe || noLockKeys || noSideKeys) {
		// One gap can hide another. A selector closes them all, for any user.
		missing = []string{"(" + strings.Join(rules, " ") + ")"}
	}
	if len(missing) > 0 {
		c.ACLFix = fmt.Sprintf("ACL SETUSER %s %s", user, strings.Join(missing, " "))
	}
}
