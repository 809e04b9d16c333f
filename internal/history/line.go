package history

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// Variable is the environment variable that names the file to record in.
const Variable = "REDLOCK_HISTORY"

// Option returns the redlock.Option that records in a file. Package redlock sets
// it, so that chaostest can record without changing the process's environment.
var Option func(path string) any

// A line is what one report says of a call. docs/history.md describes it.
type line struct {
	Client  string   `json:"client"`
	ID      int      `json:"id,omitzero"`
	Attempt bool     `json:"attempt,omitzero"`
	Parent  int      `json:"parent,omitzero"`
	PID     int      `json:"pid,omitzero"`
	Owner   string   `json:"owner,omitzero"`
	Kind    Kind     `json:"kind,omitzero"`
	Names   []string `json:"names,omitzero"`
	Limit   int      `json:"limit,omitzero"`
	Slot    int      `json:"slot,omitzero"`
	Waits   bool     `json:"waits,omitzero"`

	Asked    micros `json:"asked,omitzero"`
	Granted  micros `json:"granted,omitzero"`
	Alive    micros `json:"alive,omitzero"`
	Until    micros `json:"until,omitzero"`
	Ended    micros `json:"ended,omitzero"`
	Unlocked micros `json:"unlocked,omitzero"`

	Fence   uint64  `json:"fence,omitzero"`
	Lost    bool    `json:"lost,omitzero"`
	Refusal Refusal `json:"refusal,omitzero"`
	Error   string  `json:"error,omitzero"`
}

// micros is a Unix time in microseconds, which every language's numbers hold exactly.
type micros float64

// These bounds, in 1973 and 2255, catch a time in any other unit.
const minMicros, maxMicros micros = 1e14, 9e15

func toMicros(t time.Time) micros {
	if t.IsZero() {
		return 0
	}
	return micros(t.UnixMicro())
}

func (m micros) time() time.Time {
	if m == 0 {
		return time.Time{}
	}
	return time.UnixMicro(int64(m))
}

// Write reports what is known of a call, or of a refused attempt if its Seq is 0.
// It makes one write, so that the processes which append to a file do not mix their lines.
func Write(w io.Writer, c Call) error {
	l := line{
		Client: c.ID.Client, ID: c.ID.Seq, Attempt: c.ID.Seq == 0, Parent: c.Parent.Seq, PID: c.PID, Owner: c.Owner,
		Kind: c.Kind, Limit: c.Limit, Slot: c.Slot, Waits: c.Waits,
		Asked: toMicros(c.Asked), Granted: toMicros(c.Granted), Alive: toMicros(c.Alive),
		Until: toMicros(c.Until), Ended: toMicros(c.Ended), Unlocked: toMicros(c.Unlocked),
		Fence: c.Fence, Lost: c.Lost, Refusal: c.Refusal, Error: c.Error,
	}
	for _, name := range c.Names {
		// JSON would replace the invalid bytes, and so make different names equal.
		if !utf8.ValidString(name) {
			name = strconv.Quote(name)
		}
		l.Names = append(l.Names, name)
	}
	return json.NewEncoder(w).Encode(l)
}

func (l *line) parse(text []byte) error {
	if *l = (line{}); !l.scan(string(text)) {
		*l = line{}
		if err := json.Unmarshal(text, l); err != nil {
			return err
		}
	}
	for _, m := range [...]micros{l.Asked, l.Granted, l.Alive, l.Until, l.Ended, l.Unlocked} {
		if m != 0 && (m < minMicros || m > maxMicros) {
			return fmt.Errorf("%.0f is not a Unix time in microseconds", m)
		}
	}
	l.Kind = Kind(strings.ToLower(strings.TrimSpace(string(l.Kind))))
	l.Refusal = Refusal(strings.ToLower(strings.TrimSpace(string(l.Refusal))))
	switch {
	case l.Client == "" || l.ID < 1 && !l.Attempt:
		return errors.New(`it needs a "client" and an "id" from 1 up`)
	case l.Kind != "" && l.Kind != Exclusive && l.Kind != Read && l.Kind != Semaphore && l.Kind != Break:
		return fmt.Errorf("the kind %q is none of exclusive, read, semaphore and break", l.Kind)
	case l.Granted != 0 && (l.Until == 0 || len(l.Names) == 0):
		return errors.New(`"granted" needs "names" and "until" on the same line`)
	}
	return nil
}

// addTo merges the line into a call. The goroutines of a client may write their
// lines in any order, so the result does not depend on it.
func (l *line) addTo(c *Call) {
	c.ID = cmp.Or(c.ID, ID{l.Client, l.ID})
	if l.Parent != 0 {
		c.Parent = ID{l.Client, l.Parent}
	}
	if l.Names != nil {
		c.Names = l.Names
	}
	c.PID, c.Owner, c.Kind = cmp.Or(l.PID, c.PID), cmp.Or(l.Owner, c.Owner), cmp.Or(l.Kind, c.Kind, Exclusive)
	c.Limit, c.Slot, c.Fence = cmp.Or(l.Limit, c.Limit), cmp.Or(l.Slot, c.Slot), cmp.Or(l.Fence, c.Fence)
	c.Refusal, c.Error = cmp.Or(l.Refusal, c.Refusal), cmp.Or(l.Error, c.Error)
	c.Waits, c.Lost = c.Waits || l.Waits, c.Lost || l.Lost

	c.Granted, c.Unlocked = first(c.Granted, l.Granted), first(c.Unlocked, l.Unlocked)
	c.Ended = first(first(c.Ended, l.Ended), l.Unlocked)
	c.Asked = first(c.Asked, cmp.Or(l.Asked, l.Granted, l.Ended))
	c.Alive, c.Until = later(c.Alive, l.Alive.time()), later(c.Until, l.Until.time())
	// A grant shows a live lease, unless its holder was so slow to note it that it had ended.
	if !c.Granted.IsZero() && !c.Alive.After(c.Granted) {
		c.Alive = time.Time{}
		if !c.heldUntil().Before(c.Granted) {
			c.Alive = c.Granted
		}
	}
}

// first returns the earlier of the times that are known.
func first(t time.Time, m micros) time.Time {
	if other := m.time(); t.IsZero() || m != 0 && other.Before(t) {
		return other
	}
	return t
}
