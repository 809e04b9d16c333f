package protocol

import (
	"fmt"
	"strings"
	"time"
)

// A Witness is the key that records which server holds a node's data, and since
// when. Its times are the node's.
type Witness struct {
	// ID is new after each loss of data.
	ID    string
	Since time.Time
	// AfterLoss says that somebody saw this server lose data, whatever INFO shows.
	AfterLoss bool
	// Commands is a count that the server had reached, and History is its history then.
	Commands int64
	History  string
	// Guard is the longest that a client has announced, which holds until GuardUntil.
	Guard      time.Duration
	GuardUntil time.Time
}

// ParseWitness reads a stored witness. It ignores fields after those it knows.
func ParseWitness(value string) (Witness, bool) {
	var w Witness
	var since, guard, guardUntil int64
	var afterLoss int
	_, err := fmt.Sscanf(value, "%s %d %d %d %d %d %s", &w.ID, &since, &afterLoss, &w.Commands, &guard, &guardUntil, &w.History)
	if err != nil || guard < 0 || guard > int64(maxGuard/time.Millisecond) {
		return Witness{}, false
	}
	w.Since, w.AfterLoss = time.UnixMilli(since), afterLoss != 0
	w.Guard, w.GuardUntil = time.Duration(guard)*time.Millisecond, time.UnixMilli(guardUntil)
	return w, true
}

// maxGuard keeps arithmetic on a stored guard from overflowing.
const maxGuard = 10 * 365 * 24 * time.Hour

// IsOf reports whether the witness was written for this run of the server.
func (w Witness) IsOf(s *Server) bool { return strings.HasPrefix(w.History, s.RunID+"/") }

// A WitnessUpdate replaces a witness, unless it has changed since it was read.
type WitnessUpdate struct {
	Old string
	// New gets the node's time of arrival if it has no Since.
	New Witness
}

func (u *WitnessUpdate) args(k Keyspace) []any {
	w := u.New
	var since int64
	if !w.Since.IsZero() {
		since = w.Since.UnixMilli()
	}
	rest := fmt.Sprintf("%d %d %d %d %s", bit(w.AfterLoss), w.Commands, millis(w.Guard), w.GuardUntil.UnixMilli(), w.History)
	return []any{witnessScript.source, 0, k.side(), u.Old, w.ID, since, rest}
}
