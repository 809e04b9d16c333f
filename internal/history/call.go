// Package history judges what the clients of a lock did while faults were
// injected. One checker serves simulated runs, real processes and containers.
//
// Clients report each [Call] as it progresses, and the harness notes each
// [Fault]. [Run.Check] then looks for a broken promise. All times are the wall
// clock of one machine, or the fake clock of one simulation.
package history

import (
	"fmt"
	"time"
)

// Kind is what a call asked for.
type Kind string

// The kinds of call. LockAll and a leader's term are Exclusive.
const (
	Exclusive Kind = "exclusive"
	Read      Kind = "read"
	Semaphore Kind = "semaphore"
	Break     Kind = "break" // a forced release by tombstone; never granted
)

// ID tells calls apart. No two processes of a run may share a Client, not even
// one after the other.
type ID struct {
	Client string
	Seq    int
}

func (id ID) String() string { return fmt.Sprintf("%s#%d", id.Client, id.Seq) }

// Call is one request for a lock, and the hold that followed if it was granted.
//
// A client may be killed at any instant, so it reports the call at every step.
// What has not happened, or is not known, is zero.
type Call struct {
	ID     ID
	Parent ID // the hold that this one re-entered
	PID    int
	Owner  string
	Kind   Kind
	Names  []string // with their key prefix
	Limit  int
	Waits  bool // it waits for a name that is held

	Asked    time.Time
	Granted  time.Time // noted after the grant
	Alive    time.Time // noted before the last look that found the lease's context alive
	Until    time.Time // the end of validity that the lease gave at the last look
	Ended    time.Time // noted after a refusal or a loss, or reported before Unlock is called
	Unlocked time.Time // when the work ended, which can be long after the lease did

	Slot    int
	Fence   uint64
	Lost    bool
	Refusal Refusal
	Error   string // an error that no fault accounts for

	// The lines of a history leave these out, so they are known only in the process.
	Terms    Terms
	Keep     time.Duration // for which the holder means to detach its lease
	Detached bool
	Resumes  ID // the detached hold that this call asks for
}

// Refusal is why a call was not granted.
type Refusal string

// The reasons for a refusal.
const (
	Held     Refusal = "held"
	NoQuorum Refusal = "no quorum"
	Canceled Refusal = "canceled" // the caller left, or its coordinator was closed
	Failed   Refusal = "failed"
)

// LeaseEnd is when the lease of a granted call ended. It is Granted for a lease
// that was over before its holder saw it.
func (c *Call) LeaseEnd() time.Time { return later(c.Granted, c.heldUntil()) }

// heldUntil is the last instant at which the client was entitled to its lock.
//
// The time at which a client notices the end of its lease proves nothing: a
// paused process notices late, and a killed one never. What it had been promised
// is known all the same. Keys are not given up before Unlock, so the names are
// its own until it unlocks or the validity runs out, whether it runs or not. And
// a context that is alive is a promise too, so that a process which wakes from a
// pause and still trusts its lease overlaps its successor.
func (c *Call) heldUntil() time.Time {
	end := c.Until
	if !c.Ended.IsZero() {
		end = earlier(end, c.Ended)
	}
	return later(end, c.Alive)
}

// held is false for a refusal, and for a lease that was over at the first look.
func (c *Call) held() bool { return !c.Alive.IsZero() }

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
