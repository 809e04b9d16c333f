package history

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"runtime"
	"slices"
	"sync"
)

const (
	minBlock, maxBlock = 4 << 10, 1 << 20
	// maxLine has room for the largest LockAll, with every byte escaped.
	maxLine = 16 << 20
)

// Log collects the reports of any number of clients. Its zero value is ready,
// and it is safe for concurrent use.
type Log struct {
	mu       sync.Mutex
	calls    []*Call
	index    map[string]map[int]*Call // by client and number
	attempts map[string]Call          // the last at each name
	torn     int

	loading  sync.Mutex // guards the rest
	failed   error
	lines    int
	read     int       // bytes so far, up to maxBlock
	readings []reading // kept for its memory
	partial  []byte    // a line whose end is still to come
}

// Record notes a report, in place of any earlier one of the same call.
func (l *Log) Record(c Call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	*l.call(c.ID) = c
}

func (l *Log) call(id ID) *Call {
	if l.index == nil {
		l.index = map[string]map[int]*Call{}
	}
	numbered := l.index[id.Client]
	if numbered == nil {
		numbered = map[int]*Call{}
		l.index[id.Client] = numbered
	}
	c := numbered[id.Seq]
	if c == nil {
		c = new(Call)
		numbered[id.Seq], l.calls = c, append(l.calls, c)
	}
	return c
}

// Calls returns what is known of each call.
func (l *Log) Calls() []Call {
	l.mu.Lock()
	defer l.mu.Unlock()
	calls := make([]Call, 0, len(l.calls))
	for _, c := range l.calls {
		// A loss can be reported before its grant, whose line a kill may then prevent.
		if len(c.Names) > 0 {
			calls = append(calls, *c)
		}
	}
	return calls
}

// Len returns how many calls are known.
func (l *Log) Len() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.calls)
}

// Last returns the most recently begun call that matches.
func (l *Log) Last(matches func(*Call) bool) (Call, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range slices.Backward(l.calls) {
		if matches(c) {
			return *c, true
		}
	}
	return Call{}, false
}

// Fill gives a run its calls, its attempts and the count of torn lines.
func (l *Log) Fill(r *Run) {
	r.Calls = l.Calls()
	l.mu.Lock()
	defer l.mu.Unlock()
	r.Attempts, r.Torn = slices.Collect(maps.Values(l.attempts)), l.torn
}

// Load reads lines until r ends. A last line without its newline is kept for the
// next Load, so a file can be followed as it grows; see [Log.Finish]. After an
// error, every Load returns that error.
func (l *Log) Load(r io.Reader) error {
	l.loading.Lock()
	defer l.loading.Unlock()
	if l.failed == nil {
		l.failed = l.load(r)
	}
	return l.failed
}

func (l *Log) load(r io.Reader) error {
	for {
		// The block grows with the history, so that a short one needs little memory.
		l.partial = slices.Grow(l.partial, max(minBlock, l.read))
		n, err := r.Read(l.partial[len(l.partial):cap(l.partial)])
		l.read = min(l.read+n, maxBlock)
		block := l.partial[:len(l.partial)+n]
		end := bytes.LastIndexByte(block, '\n') + 1
		if err := l.add(block[:end]); err != nil {
			return err
		}
		switch l.partial = block[:copy(block, block[end:])]; {
		case len(l.partial) > maxLine:
			return fmt.Errorf("line %d of the history is longer than %d bytes", l.lines+1, maxLine)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("reading the history: %w", err)
		}
	}
}

// Finish reads a last line that has no newline. It is for when all writers have ended.
func (l *Log) Finish() error { return l.Load(bytes.NewReader([]byte{'\n'})) }

// A reading is one line of text, and what it held.
type reading struct {
	text []byte
	line line
	err  error
}

// add parses whole lines on every processor, as that is most of a verdict's work.
func (l *Log) add(block []byte) error {
	l.readings = l.readings[:0]
	for text := range bytes.Lines(block) {
		l.readings = append(l.readings, reading{text: text})
	}
	var parsers sync.WaitGroup
	for share := range slices.Chunk(l.readings, len(l.readings)/runtime.GOMAXPROCS(0)+1) {
		parsers.Go(func() {
			for i := range share {
				share[i].err = share[i].line.parse(share[i].text)
			}
		})
	}
	parsers.Wait()

	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range l.readings {
		r := &l.readings[i]
		if l.lines++; r.err == nil {
			l.merge(&r.line)
		} else if text := bytes.TrimSpace(r.text); !l.salvage(text) {
			return fmt.Errorf("line %d of the history, %.80q: %w", l.lines, text, r.err)
		}
	}
	return nil
}

func (l *Log) merge(line *line) {
	if !line.Attempt {
		line.addTo(l.call(ID{line.Client, line.ID}))
		return
	}
	var attempt Call
	line.addTo(&attempt)
	if l.attempts == nil {
		l.attempts = map[string]Call{}
	}
	for _, name := range attempt.Names {
		l.attempts[name] = attempt
	}
}

// salvage reports whether kills account for a line that does not parse. A writer
// that is killed can leave part of a line, and in a shared file the next writer's
// line then follows without a break. The part is dropped: its writer died before
// it could act on what it says.
func (l *Log) salvage(text []byte) bool {
	for len(text) > 0 {
		var whole line
		start := lastObject(text, func(tail []byte) bool { return whole.parse(tail) == nil })
		switch {
		case start >= 0:
			l.merge(&whole)
		case json.Valid(text):
			return false
		default:
			if start = lastObject(text, cutShort); start < 0 {
				return false
			}
			l.torn++
		}
		text = text[:start]
	}
	return true
}

// lastObject returns the last opening brace whose tail matches, or -1.
func lastObject(text []byte, matches func(tail []byte) bool) int {
	start := bytes.LastIndexByte(text, '{')
	for start >= 0 && !matches(text[start:]) {
		start = bytes.LastIndexByte(text[:start], '{')
	}
	return start
}

func cutShort(text []byte) bool {
	return errors.Is(json.NewDecoder(bytes.NewReader(text)).Decode(new(json.RawMessage)), io.ErrUnexpectedEOF)
}

// Lines returns a recorder for a client in a process of its own. Each report is
// written before the recorder returns, so w must not buffer. It panics if a
// write fails, because a client that carried on unrecorded would falsify the history.
func Lines(w io.Writer) func(Call) {
	var mu sync.Mutex
	pid := os.Getpid()
	return func(c Call) {
		mu.Lock()
		defer mu.Unlock()
		c.PID = cmp.Or(c.PID, pid)
		if err := Write(w, c); err != nil {
			panic(fmt.Errorf("writing the history: %w", err))
		}
	}
}
