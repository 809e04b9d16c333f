package history

import "time"

// Effect is what a fault does, as far as progress is concerned. No fault excuses
// a breach of exclusion.
type Effect int

// The effects of a fault.
const (
	// Unreachable nodes are paused, slow, cut off or answer nonsense, for some
	// clients or all. They keep their data.
	Unreachable Effect = iota
	// Forgetful nodes are back at To without their data. So are new nodes.
	Forgetful
	// Paused is a client that stands still.
	Paused
	// Killed is a client that is gone from From on.
	Killed
	// Disconnected nodes have lost their connections, with or without notice.
	// New ones work at once.
	Disconnected
)

// Fault is one entry of a run's schedule.
type Fault struct {
	What     string // for the report
	Effect   Effect
	Nodes    []int  // from 0; none for Paused and Killed
	Client   string // the one that it hits; empty for a fault of nodes that hits all
	Orphans  bool   // Forgetful nodes may be left with keys that nobody will release, as by an old snapshot
	PID      int    // of a paused process, which may have several clients
	From, To time.Time
}

func (f Fault) strikes(c *Call) bool { return f.Client == c.ID.Client || f.PID != 0 && f.PID == c.PID }

// Run is all that is known of one run.
type Run struct {
	Seed  uint64
	Nodes int
	TTL   time.Duration // the longest that any client uses
	Guard time.Duration // the clients' restart guard
	// GrantWithin is how long a caller may wait for a name that is free while a
	// majority can vote. 0 sets no bound, as suits a service: its minimum holds,
	// its detached leases and its clients that do not record are unknown.
	GrantWithin time.Duration
	// RejoinWithin is how long a client may take to use a node again after a
	// fault. Survival is judged only if it is set, since a client that is short
	// of CPU loses leases without any fault.
	RejoinWithin time.Duration

	Faults []Fault
	Calls  []Call
	// Keys lists what each node stores once the clients are gone and every TTL
	// has passed.
	Keys [][]string
	// Attempts has the last refused attempt at each name. It shows the waits that
	// never returned.
	Attempts []Call
	Torn     int // how many lines of the history were cut short

	Start, End time.Time // if zero, the calls give them
	Stage      string    // what the nodes were, such as "5 embedded nodes"
	Replay     string    // the shell command that repeats the faults
	Failure    string    // how the command under test failed, if it did
}
