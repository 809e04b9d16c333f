// Package history judges what the clients of a lock did while faults were
// injected. One checker serves simulated runs, real processes and containers.
//
// Clients report each [Call] as it progresses, and the harness notes each
// [Fault]. [Run.Check] then looks for a broken promise. All times are the wall
// clock of one machine, or the fake clock of one simulation.
package history

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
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
// A client may be killed at any instant, so it reports the whole call again at
// every step, and the last report counts.
type Call struct {
	ID     ID
	Parent ID `json:",omitzero"` // the hold that this one re-entered
	Kind   Kind
	Names  []string
	Limit  int  `json:",omitzero"`
	Waits  bool `json:",omitzero"` // it waits for a name that is held

	Asked   time.Time
	Granted time.Time `json:",omitzero"` // noted after the grant
	Alive   time.Time `json:",omitzero"` // noted before the last look that found the lease's context alive
	Until   time.Time `json:",omitzero"` // the end of validity that the lease gave at the last look
	Ended   time.Time `json:",omitzero"` // noted after a refusal, or reported before Unlock is called

	Slot  int    `json:",omitzero"`
	Fence uint64 `json:",omitzero"`
	Lost  bool   `json:",omitzero"`
	Error string `json:",omitzero"` // an error that no fault accounts for
}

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

// Log collects the reports of any number of clients. Its zero value is ready,
// and it is safe for concurrent use.
type Log struct {
	mu    sync.Mutex
	calls []Call
	index map[ID]int
}

// Record notes a report, in place of any earlier one of the same call.
func (l *Log) Record(c Call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i, ok := l.index[c.ID]; ok {
		l.calls[i] = c
		return
	}
	if l.index == nil {
		l.index = map[ID]int{}
	}
	l.index[c.ID] = len(l.calls)
	l.calls = append(l.calls, c)
}

// Calls returns the last report of each call.
func (l *Log) Calls() []Call {
	l.mu.Lock()
	defer l.mu.Unlock()
	return append([]Call(nil), l.calls...)
}

// Load records the lines that [Lines] wrote, until r ends. A last line that was
// cut short is dropped: its writer was killed before it could act on it.
func (l *Log) Load(r io.Reader) error {
	lines := bufio.NewReader(r)
	for {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("reading a history: %w", err)
		}
		var c Call
		if err := json.Unmarshal(line, &c); err != nil {
			return fmt.Errorf("reading a history: line %q: %w", line, err)
		}
		l.Record(c)
	}
}

// Lines returns a recorder for a client in a process of its own. Each report is
// one line of JSON, written before the recorder returns, so w must not buffer.
// It panics if a write fails, because a client that carried on unrecorded would
// falsify the history.
func Lines(w io.Writer) func(Call) {
	var mu sync.Mutex
	encoder := json.NewEncoder(w)
	return func(c Call) {
		mu.Lock()
		defer mu.Unlock()
		if err := encoder.Encode(c); err != nil {
			panic(fmt.Errorf("writing a history: %w", err))
		}
	}
}
