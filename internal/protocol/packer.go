package protocol

import (
	"net"
	"slices"

	"github.com/gomodule/redigo/redis"
)

// An encodedSender takes commands that are already in the Redis protocol, as
// the connections of package pool do.
type encodedSender interface {
	SendEncoded(commands []byte) error
}

// A Packer builds a batch once for the pipelines of several nodes to copy.
type Packer struct {
	pipeline *Pipeline // writes to tape
	tape     tape
	batch    Batch
}

// A tape is a socket that keeps what redigo writes to it.
type tape struct {
	net.Conn
	bytes []byte
}

func (t *tape) Write(p []byte) (int, error) {
	t.bytes = append(t.bytes, p...)
	return len(p), nil
}

// NewPacker returns a packer for the pipelines of that keyspace.
func NewPacker(keyspace Keyspace) *Packer {
	k := new(Packer)
	k.pipeline = NewPipeline(redis.NewConn(&k.tape, 0, 0), keyspace)
	return k
}

// Begin empties the packer's batch.
func (k *Packer) Begin() {
	k.pipeline.Begin(&k.batch)
	k.tape.bytes = k.tape.bytes[:0]
}

// Add is [Pipeline.Add]. It must not follow a copy of the same batch.
func (k *Packer) Add(command *Command) { k.pipeline.Add(&k.batch, command, false) }

func (k *Packer) encoded() []byte {
	if len(k.tape.bytes) == 0 {
		_ = k.pipeline.Send(&k.batch, NoCheck) // a tape never fails
	}
	return k.tape.bytes
}

// CanCopy reports whether the node has each script that goes by its digest in
// the packer's batch.
func (p *Pipeline) CanCopy(from *Packer) bool {
	return !slices.ContainsFunc(from.batch.frames, func(f frame) bool { return f.byDigest && !p.has(f.script) })
}

// Copy makes b what Begin and Add would have made of the packer's commands.
func (p *Pipeline) Copy(b *Batch, from *Packer) {
	p.Begin(b)
	b.calls, b.frames = append(b.calls, from.batch.calls...), append(b.frames, from.batch.frames...)
	for _, f := range b.frames {
		if !f.byDigest {
			p.load(f.script)
		}
	}
	if _, ok := p.conn.(encodedSender); ok {
		b.encoded = append(b.encoded, from.encoded()...)
	}
}
