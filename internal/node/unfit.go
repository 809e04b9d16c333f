package node

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quorum/quorum/internal/protocol"
)

// An UnfitError says why a node does not vote at any age, and what to do about it.
type UnfitError struct {
	// Check is one word for what was checked.
	Check        string
	Problem, Fix string

	// readable says that the node can still be asked who holds what.
	readable bool
	// passing says that the problem can go away by itself.
	passing bool
}

func (e *UnfitError) Error() string { return e.Problem + ": " + e.Fix }

const (
	useAMaster   = "list a standalone master in its place"
	orUnguarded  = ", or turn the restart guard off if it fsyncs every write and never evicts or fails over"
	grantRights  = "give the user the rules that redlock doctor prints"
	hidesItsPast = ", so a loss of its data could go unseen"
)

var (
	errGarnet  = &UnfitError{Check: "server", Problem: "is Garnet, whose scripts are not atomic by default", Fix: "use Redis or Valkey"}
	errSharded = &UnfitError{Check: "mode", Problem: "is sharded (CROSSSLOT), so it cannot run a script over several keys", Fix: useAMaster}
)

// unfitRole returns nil for a standalone master, and for a server that does not say.
func unfitRole(s *protocol.Server) *UnfitError {
	switch {
	case s.Mode != "" && s.Mode != "standalone":
		return &UnfitError{Check: "mode", Problem: "is in " + printable(s.Mode) + " mode, so it does not vote", Fix: useAMaster}
	case s.Role != "" && s.Role != "master":
		return &UnfitError{Check: "role", Problem: "is a replica, so it does not vote", Fix: "list an independent master in its place"}
	}
	return nil
}

func noScripts(refusal error) *UnfitError {
	unfit := &UnfitError{Check: "scripts", Problem: fmt.Sprintf("refuses scripts, without which no lock can be released (%v)", sanitize(refusal)), Fix: "enable EVAL"}
	if strings.HasPrefix(refusal.Error(), "NOPERM") {
		unfit.Check, unfit.Fix = "acl", "allow EVAL (+eval): "+grantRights
	}
	return unfit
}

func noUndeclaredKeys(refusal error) *UnfitError {
	return &UnfitError{
		Check: "scripts", Problem: fmt.Sprintf("refuses a script the keys that it has not declared (%v)", sanitize(refusal)),
		Fix: "use Redis or Valkey, or on Dragonfly set default_lua_flags=allow-undeclared-keys",
	}
}

func lacksRights(denied []string) *UnfitError {
	var rules []string
	for _, command := range denied {
		if slices.Contains(protocol.EssentialCommands, command) {
			rules = append(rules, "+"+command)
		}
	}
	if rules == nil {
		return nil
	}
	return &UnfitError{Check: "acl", Problem: "denies the user commands that renewing and releasing need", Fix: "allow " + strings.Join(rules, " "), readable: true}
}

func noInfo(refusal error) *UnfitError {
	return &UnfitError{Check: "info", Problem: fmt.Sprintf("refuses INFO (%v)%s", sanitize(refusal), hidesItsPast), Fix: "allow it (+info)" + orUnguarded, readable: true}
}

func infoLacks(field string) *UnfitError {
	return &UnfitError{Check: "info", Problem: "has no " + field + " in INFO" + hidesItsPast, Fix: "use Redis or Valkey" + orUnguarded, readable: true}
}

func unwitnessed(refusal error) *UnfitError {
	unfit := &UnfitError{Check: "witness", Problem: fmt.Sprintf("cannot keep a witness (%v)%s", sanitize(refusal), hidesItsPast), readable: true}
	if unfit.passing = !protocol.Forbidden(refusal); unfit.passing {
		unfit.Fix = "see to the server's complaint"
	} else {
		unfit.Check, unfit.Fix = "acl", "allow the keys under "+protocol.ReservedPrefix+" (behind the key prefix, if the user is limited to one): "+grantRights
	}
	return unfit
}
