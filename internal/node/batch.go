package node

import (
	"hash/maphash"
	"time"

	"github.com/gomodule/redigo/redis"
)

// maxBatch bounds how long the first call of a batch waits for the last, and
// how many keys a merged script has to unpack.
const maxBatch = 512

// A batch is the calls that go out in one write.
type batch struct {
	calls  []call
	frames []frame
	probe  probe
	sent   time.Time
}

// A frame is one command on the wire. It stands for one call, or for several
// of one per-key script, chained through call.next.
type frame struct {
	first, last, size int32
	byDigest          bool // EVALSHA instead of EVAL
}

func (c call) mergeable() bool {
	return c.command.Script != nil && c.command.Script.PerKey && len(c.command.Keys) == 1 && !c.alone
}

// plan groups the calls into frames. A call may join an earlier frame, ahead of
// other calls, only if none of those concerns its key.
func (b *batch) plan() {
	b.frames = b.frames[:0]
	open := -1
	var passed keySet // the keys in the open frame and behind it
	for i, c := range b.calls {
		position := int32(i)
		if c.mergeable() && open >= 0 {
			f := &b.frames[open]
			if c.command.Script == b.calls[f.first].command.Script && passed.add(c.command.Keys[0]) {
				b.calls[f.last].next, f.last = position, position
				f.size++
				continue
			}
			passed = keySet{}
		}
		if c.mergeable() {
			open = len(b.frames)
		}
		b.frames = append(b.frames, frame{first: position, last: position, size: 1})
		if open >= 0 {
			for _, key := range c.command.Keys {
				passed.add(key)
			}
		}
	}
}

// each visits the calls of f in order.
func (b *batch) each(f frame, visit func(nth int, c *call)) {
	c := &b.calls[f.first]
	for nth := range int(f.size) {
		if nth > 0 {
			c = &b.calls[c.next]
		}
		visit(nth, c)
	}
}

// A keySet may take a new key for a known one, which only costs a frame.
type keySet [256]uint64

var keySeed = maphash.MakeSeed()

// add reports whether key is certainly new.
func (s *keySet) add(key any) bool {
	text, _ := key.(string)
	hash := maphash.String(keySeed, text)
	word, bits := &s[hash%uint64(len(s))], uint64(1)<<(hash>>58)|uint64(1)<<(hash>>52&63)
	known := *word&bits == bits
	*word |= bits
	return !known
}

// An encoder writes batches to one connection.
type encoder struct {
	conn       redis.Conn
	sidePrefix any
	args       []any
}

func (e *encoder) write(b *batch) error {
	for _, f := range b.frames {
		if err := e.send(b, f); err != nil {
			return err
		}
	}
	if err := b.probe.send(e.conn); err != nil {
		return err
	}
	return e.conn.Flush()
}

func (e *encoder) send(b *batch, f frame) error {
	first := b.calls[f.first].command
	if first.Script == nil {
		e.args = append(e.args[:0], first.Keys[0], first.Args[0], "NX", "PX", first.Args[1])
		return e.conn.Send("SET", e.args...)
	}
	verb, program := "EVAL", first.Script.Source
	if f.byDigest {
		verb, program = "EVALSHA", first.Script.Digest
	}
	e.args = append(e.args[:0], program, int(f.size)*len(first.Keys))
	b.each(f, func(_ int, c *call) { e.args = append(e.args, c.command.Keys...) })
	e.args = append(e.args, e.sidePrefix)
	b.each(f, func(_ int, c *call) { e.args = append(e.args, c.command.Args...) })
	return e.conn.Send(verb, e.args...)
}
