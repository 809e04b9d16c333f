package protocol

import (
	"slices"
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
	// encoded is the frames as bytes, if the batch is a copy of a packer's.
	encoded []byte
}

type call struct {
	command *Command
	next    int // the next call of the same frame
}

// A frame is one command on the wire. It stands for one call, or for several
// calls of one script.
type frame struct {
	script      *script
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
	b.calls, b.frames, b.encoded, p.open = b.calls[:0], b.frames[:0], b.encoded[:0], p.open[:0]
	clear(p.lastFrame)
	if p.flushed.Swap(false) {
		p.loaded = p.loaded[:0]
	}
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
		b.frames = append(b.frames, frame{script: s, first: position, last: position, calls: 1, keys: len(command.keys), byDigest: !alone && p.has(s)})
		p.load(s)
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
	i := slices.IndexFunc(p.open, func(at int) bool { return b.frames[at].script == command.script })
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

// has reports whether the script can go by its digest.
func (p *Pipeline) has(s *script) bool {
	return s != nil && !p.noDigests.Load() && !p.flushed.Load() && slices.Contains(p.loaded, s)
}

// load notes that the node is about to have the script.
func (p *Pipeline) load(s *script) {
	if s != nil && s.digest != "" && !slices.Contains(p.loaded, s) {
		p.loaded = append(p.loaded, s)
	}
}

// Send writes the batch, and the check behind it.
func (p *Pipeline) Send(b *Batch, check Check) error {
	if err := p.sendFrames(b); err != nil {
		return err
	}
	for _, q := range p.questions[check] {
		if err := p.conn.Send(q.verb, q.args...); err != nil {
			return err
		}
	}
	return p.conn.Flush()
}

func (p *Pipeline) sendFrames(b *Batch) error {
	if conn, ok := p.conn.(encodedSender); ok && len(b.encoded) > 0 {
		return conn.SendEncoded(b.encoded)
	}
	for _, f := range b.frames {
		if err := p.send(b, f); err != nil {
			return err
		}
	}
	return nil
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
