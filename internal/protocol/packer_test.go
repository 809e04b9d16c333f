package protocol

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/gomodule/redigo/redis"
)

// An encodedConn takes encoded commands, as those of package pool do.
type encodedConn struct {
	redis.Conn
	socket *tape
	uses   int
}

func (c *encodedConn) SendEncoded(commands []byte) error {
	c.uses++
	_, err := c.socket.Write(commands)
	return err
}

func TestACopyWritesWhatThePipelineWouldHavePackedItself(t *testing.T) {
	var own, plain, encoded tape
	fast := &encodedConn{Conn: redis.NewConn(&encoded, 0, 0), socket: &encoded}
	packer, batch := NewPacker("app:"), new(Batch)
	pipelines := []*Pipeline{
		NewPipeline(redis.NewConn(&own, 0, 0), "app:"), NewPipeline(redis.NewConn(&plain, 0, 0), "app:"), NewPipeline(fast, "app:"),
	}
	const seeds = 50
	for seed := range uint64(seeds) {
		random, check := rand.New(rand.NewPCG(seed, 0)), Check(seed)%(CheckAll+1)
		own.bytes, plain.bytes, encoded.bytes = nil, nil, nil
		var commands []*Command
		packer.Begin()
		for i := range 1 + random.IntN(40) {
			p := randomProbe(random, i)
			commands = append(commands, &Command{script: p.script, keys: p.keys, args: []any{i, "two\r\nlines"}})
			packer.Add(commands[i])
		}
		for _, p := range pipelines {
			if p != pipelines[0] && p.CanCopy(packer) {
				p.Copy(batch, packer)
			} else {
				p.Begin(batch)
				for _, command := range commands {
					p.Add(batch, command, false)
				}
			}
			if err := p.Send(batch, check); err != nil || batch.Frames() != packer.batch.Frames() {
				t.Fatalf("seed %d: sent %d of %d frames: %v", seed, batch.Frames(), packer.batch.Frames(), err)
			}
		}
		if !bytes.Equal(own.bytes, plain.bytes) || !bytes.Equal(own.bytes, encoded.bytes) {
			t.Fatalf("seed %d: a copy has written other bytes", seed)
		}
	}
	if fast.uses < seeds-3 {
		t.Errorf("%d of %d batches went encoded", fast.uses, seeds)
	}
}

func TestANodeThatLacksAScriptCannotCopyItsDigest(t *testing.T) {
	release, packer := claimOn("a").Release(), NewPacker("")
	for range 2 {
		packer.Begin()
		packer.Add(&release)
	}
	for _, refusal := range []redis.Error{"NOSCRIPT No matching script", "NOPERM no permissions to run the 'evalsha' command"} {
		p := NewPipeline(new(wire), "")
		if p.CanCopy(packer) {
			t.Error("a new connection would get a digest")
		}
		send(t, p, release)
		b, _ := send(t, p, release)
		if !p.CanCopy(packer) {
			t.Error("a node that has the script would get no copy")
		}
		if err := p.Decode(b, 0, refusal, make([]Reply, 1)); err != nil || p.CanCopy(packer) {
			t.Errorf("a digest would follow %q: %v", refusal, err)
		}
	}
}
