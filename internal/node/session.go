package node

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/internal/script"
)

// probeInterval is how often a server is checked again, for a change of role
// or eviction policy. It also keeps an idle connection open.
const probeInterval = 5 * time.Second

// A session is one connection to a node, with one writer and one reader.
type session struct {
	*link
	id   int
	conn redis.Conn

	// Guarded by link.mu once the session serves.
	server    server
	fullProbe probe
	loaded    []*script.Script // sent whole, so that their digests will do
	noDigests bool             // an ACL forbids EVALSHA
}

func (s *session) hangUp() { _ = s.conn.Close() }

func (s *session) handshake() (err error) {
	s.fullProbe = infoProbe
	if s.server, err = s.ask(infoProbe); Forbidden(err) {
		s.fullProbe = helloProbe
		s.server, err = s.ask(helloProbe)
	}
	if err != nil {
		return err
	}
	return s.server.unfit()
}

func (s *session) ask(p probe) (server, error) {
	if err := errors.Join(p.send(s.conn), s.conn.Flush()); err != nil {
		return server{}, err
	}
	reply, err := receive(s.conn, 0)
	if err != nil {
		return server{}, err
	}
	return p.read(reply)
}

// serve carries the link's calls until the connection ends, and says why it did.
func (s *session) serve() error {
	moved, err := s.cluster.identify(s.link, s.server.runID)
	if err != nil {
		s.hangUp()
		return err
	}
	defer s.cluster.disown(s.link)
	s.mu.Lock()
	now := s.cluster.Clock.Now()
	if s.age.connected(s.server, now); moved {
		s.age.restart(now, "it was behind another address")
	}
	s.link.conn, s.fault, s.dialing, s.silence = s.conn, nil, false, 0
	s.wakeWriter()
	s.mu.Unlock()
	s.publish()

	ctx, cancel := context.WithCancel(s.cluster.life)
	var helpers sync.WaitGroup
	helpers.Go(s.write)
	helpers.Go(func() { s.keepProbing(ctx) })
	err = fmt.Errorf("%w: %w", ErrBroken, sanitize(s.read()))

	s.mu.Lock()
	s.link.conn, s.probeDue, s.dialing = nil, false, s.fault == nil
	s.work.Signal()
	waiting := s.dropFlight()
	s.mu.Unlock()
	cancel()
	helpers.Wait()
	s.fail(waiting, err)
	return err
}

// keepProbing hangs up when ctx ends, which stops the reader and the writer.
func (s *session) keepProbing(ctx context.Context) {
	defer s.hangUp()
	ticker := time.NewTicker(probeInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			s.mu.Lock()
			s.probeDue = s.link.conn != nil
			s.wakeWriter()
			s.mu.Unlock()
		case <-ctx.Done():
			return
		}
	}
}

func (s *session) write() {
	defer s.hangUp()
	encoder := encoder{conn: s.conn, sidePrefix: s.cluster.SidePrefix}
	for {
		b := s.nextBatch()
		if b == nil || encoder.write(b) != nil {
			return
		}
	}
}

// nextBatch waits for calls and moves them into flight. It returns nil when
// the session is over.
func (s *session) nextBatch() *batch {
	s.mu.Lock()
	defer s.mu.Unlock()
	for yielded := false; ; {
		switch {
		case s.link.conn == nil:
			return nil
		case len(s.queue) == 0 && !s.probeDue:
			s.work.Wait()
		case yielded:
			return s.launch()
		default:
			// Callers that are ready to run get to join this write.
			s.mu.Unlock()
			runtime.Gosched()
			s.mu.Lock()
			yielded = true
		}
	}
}

func (s *session) launch() *batch {
	b := new(batch)
	if last := len(s.spare) - 1; last >= 0 {
		b, s.spare = s.spare[last], s.spare[:last]
	}
	if len(s.queue) <= maxBatch {
		clear(b.calls)
		b.calls, s.queue = s.queue, b.calls[:0]
	} else {
		b.calls = append(b.calls[:0], s.queue[:maxBatch]...)
		clear(s.queue[:maxBatch])
		s.queue = s.queue[maxBatch:]
	}
	b.plan()
	s.abbreviate(b)
	b.sent, b.probe = s.cluster.Clock.Now(), noProbe
	if s.probeDue {
		b.probe, s.probeDue = s.fullProbe, false
	} else if s.server.evicts && s.cluster.Guard > 0 && slices.ContainsFunc(b.calls, call.votes) {
		b.probe = evictionProbe
	}
	s.flight = append(s.flight, b)
	return b
}

// abbreviate spares the node from hashing the scripts that it knows.
func (s *session) abbreviate(b *batch) {
	for i := range b.frames {
		f := &b.frames[i]
		c := b.calls[f.first]
		if c.command.Script == nil || c.command.Script.Digest == nil || c.alone || s.noDigests {
			continue
		}
		if f.byDigest = slices.Contains(s.loaded, c.command.Script); !f.byDigest {
			s.loaded = append(s.loaded, c.command.Script)
		}
	}
}

func (c call) votes() bool { return c.command.Votes }
