package protocol

import (
	"slices"
	"strings"
	"sync/atomic"

	"github.com/gomodule/redigo/redis"
)

// maxFrameKeys keeps a merged script well below what Lua can unpack, and keeps
// it from occupying the node for long.
const maxFrameKeys = 512

// A Batch is the commands that go out in one write.
type Batch struct {
	calls  []call
	frames []frame
}

type call struct {
	command *Command
	next    int // the next call of the same frame
}

// A frame is one command on the wire. It stands for one call, or for several
// calls of one script.
type frame struct {
	first, last int
	calls, keys int
	byDigest    bool
}

// Frames is the number of replies that the batch gets.
func (b *Batch) Frames() int { return len(b.frames) }

// A Pipeline builds and sends the batches of one connection. Decode may run
// beside the other methods.
type Pipeline struct {
	conn      redis.Conn
	questions [CheckAll + 1][]question
	side      any
	args      []any

	open      []int          // the frames of the present batch that calls may still join
	lastFrame map[string]int // for each key, the last frame that concerns it
	loaded    []*script      // sent whole, so that their digests will do
	flushed   atomic.Bool    // the node has said that it lacks one of those
	noDigests atomic.Bool    // an ACL forbids EVALSHA
}

// NewPipeline returns the pipeline of conn.
func NewPipeline(conn redis.Conn, keyspace Keyspace) *Pipeline {
	return &Pipeline{conn: conn, questions: questions(keyspace), side: keyspace.side(), lastFrame: map[string]int{}}
}

// Begin empties b, and makes it the batch that Add fills.
func (p *Pipeline) Begin(b *Batch) {
	clear(b.calls)
	b.calls, b.frames, p.open = b.calls[:0], b.frames[:0], p.open[:0]
	clear(p.lastFrame)
}

// Add appends a command. It joins an earlier frame of its script, ahead of other
// commands, only if none of those concerns its keys. With alone, it goes
// unmerged and with its whole script.
func (p *Pipeline) Add(b *Batch, command *Command, alone bool) {
	position := len(b.calls)
	b.calls = append(b.calls, call{command: command})

	at, s := -1, command.script
	if s != nil && s.merges != never && !alone {
		at = p.frameFor(b, command)
	}
	if at >= 0 && at < len(b.frames) {
		f := &b.frames[at]
		b.calls[f.last].next, f.last = position, position
		f.calls, f.keys = f.calls+1, f.keys+len(command.keys)
	} else {
		at = len(b.frames)
		b.frames = append(b.frames, frame{first: position, last: position, calls: 1, keys: len(command.keys), byDigest: !alone && p.knows(s)})
	}

	// Only a frame behind an open one can be passed.
	if len(p.open) > 0 && at > slices.Min(p.open) {
		for _, key := range command.keys {
			p.lastFrame[key.(string)] = at
		}
	}
}

// frameFor returns the frame that command may join, or else the index of the
// new one that takes over as the open frame of its script.
func (p *Pipeline) frameFor(b *Batch, command *Command) int {
	i := slices.IndexFunc(p.open, func(at int) bool { return b.calls[b.frames[at].first].command.script == command.script })
	if i < 0 {
		p.open = append(p.open, len(b.frames))
		return len(b.frames)
	}
	at := p.open[i]
	overtakes := func(key any) bool { return p.lastFrame[key.(string)] > at }
	if b.frames[at].keys+len(command.keys) > maxFrameKeys || slices.ContainsFunc(command.keys, overtakes) {
		p.open[i] = len(b.frames)
	}
	return p.open[i]
}

// knows reports whether the node has the script, and notes that it is about to.
func (p *Pipeline) knows(s *script) bool {
	if s == nil || s.digest == "" || p.noDigests.Load() {
		return false
	}
	if p.flushed.Swap(false) {
		p.loaded = p.loaded[:0]
	}
	if slices.Contains(p.loaded, s) {
		return true
	}
	p.loaded = append(p.loaded, s)
	return false
}

// Send writes the batch, and the check behind it.
func (p *Pipeline) Send(b *Batch, check Check) error {
	for _, f := range b.frames {
		if err := p.send(b, f); err != nil {
			return err
		}
	}
	for _, q := range p.questions[check] {
		if err := p.conn.Send(q.verb, q.args...); err != nil {
			return err
		}
	}
	return p.conn.Flush()
}

func (p *Pipeline) send(b *Batch, f frame) error {
	first := b.calls[f.first].command
	if first.script == nil {
		p.args = append(p.args[:0], first.keys[0], first.args[0], "NX", "PX", first.args[1])
		return p.conn.Send("SET", p.args...)
	}
	verb, program := "EVAL", first.script.source
	if f.byDigest {
		verb, program = "EVALSHA", first.script.digest
	}
	p.args = append(p.args[:0], program, f.keys)
	for n, i := 0, f.first; n < f.calls; n, i = n+1, b.calls[i].next {
		p.args = append(p.args, b.calls[i].command.keys...)
	}
	p.args = append(p.args, p.side)
	for n, i := 0, f.first; n < f.calls; n, i = n+1, b.calls[i].next {
		p.args = append(p.args, b.calls[i].command.args...)
	}
	return p.conn.Send(verb, p.args...)
}

// A ResendError is the refusal of a frame for the way in which it was sent. The
// node has not run it, and may accept each of its calls whole and alone.
type ResendError struct{ Refusal redis.Error }

func (e *ResendError) Error() string { return e.Refusal.Error() }
func (e *ResendError) Unwrap() error { return e.Refusal }

// Decode reads the value that answers a frame into replies, which has an element
// for each command in the order of Add. Its only error is ErrGarbage.
func (p *Pipeline) Decode(b *Batch, index int, value any, replies []Reply) error {
	f := b.frames[index]
	s := b.calls[f.first].command.script
	var common Reply
	var parts []any // a reply for each call or key, unless all get the common one

	switch array, isArray := value.([]any); {
	case s == nil:
		return decodeSet(value, &replies[f.first])
	case !isArray || s.merges == never:
		if err := decodeOne(value, &common); err != nil {
			return err
		}
		if refusal, refused := value.(redis.Error); refused && p.deservesResend(f, refusal) {
			common.Err = &ResendError{refusal}
		}
	default:
		want := f.calls
		if s.merges == perKey {
			want = f.keys
		}
		if len(array) != s.shared+want && (s.shared == 0 || len(array) != s.shared) {
			return ErrGarbage
		}
		if common.Status, parts = Done, array[s.shared:]; s.shared > 0 {
			common.details = array[:s.shared]
		}
	}

	for n, i := 0, f.first; n < f.calls; n, i = n+1, b.calls[i].next {
		replies[i] = common
		if len(parts) == 0 {
			continue
		}
		own := 1
		if s.merges == perKey {
			own = len(b.calls[i].command.keys)
		}
		if err := decodeWorst(parts[:own], &replies[i]); err != nil {
			return err
		}
		parts = parts[own:]
	}
	return nil
}

func decodeSet(value any, reply *Reply) error {
	switch value := value.(type) {
	case nil:
		*reply = Reply{Status: Refused}
	case string:
		if *reply = (Reply{Status: Done}); value != "OK" {
			return ErrGarbage
		}
	case redis.Error:
		*reply = Reply{Err: value}
	default:
		return ErrGarbage
	}
	return nil
}

// decodeWorst lowers reply to the worst of the parts.
func decodeWorst(parts []any, reply *Reply) error {
	for _, part := range parts {
		var one Reply
		if err := decodeOne(part, &one); err != nil {
			return err
		}
		if reply.Err == nil && (one.Err != nil || one.Status < reply.Status) {
			*reply = one
		}
	}
	return nil
}

func decodeOne(value any, reply *Reply) error {
	if refusal, refused := value.(redis.Error); refused {
		reply.Err = refusal
		return nil
	}
	if array, _ := value.([]any); len(array) > 0 {
		value, reply.details = array[0], array[1:]
	}
	status, isNumber := value.(int64)
	if !isNumber || status < int64(Gone) || status > int64(Done) {
		return ErrGarbage
	}
	reply.Status = Status(status)
	return nil
}

func (p *Pipeline) deservesResend(f frame, refusal redis.Error) bool {
	if said(refusal, "NOPERM", "ERR unknown command") {
		if strings.Contains(strings.ToLower(string(refusal)), "evalsha") {
			p.noDigests.Store(true)
		}
		// One forbidden key makes a node reject a whole merged script.
		return f.calls > 1 || f.byDigest
	}
	if f.byDigest && said(refusal, "NOSCRIPT") {
		p.flushed.Store(true)
		return true
	}
	return false
}
