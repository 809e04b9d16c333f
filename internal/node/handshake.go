package node

import (
	"cmp"
	"crypto/rand"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/internal/protocol"
)

// Why a node is young.
const (
	reasonStarted = "it has just started"
	reasonEvicted = "it has evicted keys"
	reasonUnknown = "it may have lost data"
)

// A Handshake decides whether a node may vote, and from when. Every connection
// starts with one, and the doctor runs the same.
type Handshake struct {
	Keyspace protocol.Keyspace
	Guard    time.Duration
	ReadOnly bool
	// Try lists the commands whose rights are tried, if more than the essential ones.
	Try []string

	// What a running client knows: the server that it last saw behind the address,
	// and a witness that has outlived a loss of data there.
	lastRunID, discredited string
}

// A Report is the outcome of a handshake.
type Report struct {
	Server protocol.Server
	// Unfit says why the node does not vote at any age, or is nil.
	Unfit *UnfitError
	// Denied lists the commands that were tried and that the user may not run.
	Denied []string
	// Time is the node's, or zero.
	Time time.Time

	// Age is for how long the node is sure to have kept its data, and Reason
	// says what happened before.
	Age    time.Duration
	Reason string
	// WitnessID is empty if the node has no witness that fits it.
	WitnessID string
	// Guard is the longest that a client has announced on the node.
	Guard time.Duration

	stored  string
	counter int64
}

// Run makes the handshake on conn. An error is a failure that may pass.
func (h Handshake) Run(conn redis.Conn) (Report, error) {
	try := h.Try
	if try == nil {
		try = protocol.EssentialCommands
	}
	var update *protocol.WitnessUpdate
	for {
		e, err := h.Keyspace.Examine(conn, func() (any, error) { return receive(conn, 0) }, try, update)
		if err != nil {
			return Report{}, err
		}
		r := Report{Server: e.Server, Denied: e.Denied, Time: e.Time, stored: e.Witness, counter: e.Counter}
		if r.Unfit, err = h.unfit(&e); r.Unfit != nil || err != nil || h.Guard == 0 {
			return r, err
		}
		next := h.readWitness(&e, &r)
		if next == nil || h.ReadOnly {
			return r, nil
		}
		if update == nil {
			update = &protocol.WitnessUpdate{Old: e.Witness, New: *next}
			continue
		}
		if r.WitnessID == "" && e.WitnessErr != nil {
			r.Unfit = unwitnessed(e.WitnessErr)
		}
		return r, nil
	}
}

// readWitness works out the node's age, and returns the witness that should be
// stored if the present one will not do.
func (h Handshake) readWitness(e *protocol.Examination, r *Report) *protocol.Witness {
	server := &e.Server
	w, found := protocol.ParseWitness(e.Witness)
	if w.GuardUntil.After(e.Time) {
		r.Guard = w.Guard
	}

	// A witness from the future is one whose node's clock has stepped back.
	fits := found && w.History == server.History() && w.Commands <= server.Commands &&
		!w.Since.After(e.Time) && w.ID != h.discredited
	if fits {
		r.WitnessID, r.Age = w.ID, e.Time.Sub(w.Since)-time.Millisecond
	} else {
		w.AfterLoss = w.IsOf(server) || h.lastRunID == server.RunID
		w.ID, w.Since, w.History = rand.Text()[:16], time.Time{}, server.History()
	}

	switch {
	case server.Clean() && !w.AfterLoss:
		// INFO rounds the start down, so the uptime can be a second too long.
		r.Age, r.Reason = max(r.Age, server.Uptime-time.Second), reasonStarted
	case server.Evicted > 0:
		r.Reason = reasonEvicted
	default:
		r.Reason = reasonUnknown
	}
	r.Age = max(r.Age, 0)

	own := h.Guard.Truncate(time.Millisecond)
	announce := own > r.Guard || own == r.Guard && w.GuardUntil.Sub(e.Time) < own+announcementRenew
	if announce {
		w.Guard, w.GuardUntil = own, e.Time.Add(own+announcementLife)
	}
	if fits && !announce {
		return nil
	}
	w.Commands = server.Commands
	return &w
}

// unfit looks for what the library needs and the node lacks.
func (h Handshake) unfit(e *protocol.Examination) (*UnfitError, error) {
	server := &e.Server
	if unfit := unfitRole(server); unfit != nil {
		return unfit, nil
	}
	for _, err := range []error{e.ScriptErr, e.InfoErr} {
		if protocol.BadLogin(err) || protocol.Passing(err) || protocol.ReadOnly(err) {
			return nil, err
		}
	}
	switch {
	case server.IsGarnet:
		return errGarnet, nil
	case protocol.Sharded(e.SeveralKeysErr), protocol.Sharded(e.ScriptErr), protocol.Sharded(e.SideKeysErr):
		return errSharded, nil
	case e.ScriptErr != nil:
		return noScripts(e.ScriptErr), nil
	case e.SideKeysErr != nil && !protocol.Forbidden(e.SideKeysErr):
		return noUndeclaredKeys(e.SideKeysErr), nil
	}
	if unfit := lacksRights(e.Denied); unfit != nil || h.Guard == 0 {
		return unfit, nil
	}
	switch {
	case e.InfoErr != nil:
		return noInfo(e.InfoErr), nil
	case server.RunID == "":
		return infoLacks("run_id"), nil
	case server.Role == "":
		return infoLacks("role"), nil
	case !server.CountsEvictions:
		return infoLacks("evicted_keys"), nil
	case e.SideKeysErr != nil, e.Time.IsZero():
		return unwitnessed(cmp.Or[error](e.SideKeysErr, redis.Error("NOPERM TIME is refused"))), nil
	}
	return nil, nil
}
