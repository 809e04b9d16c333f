package node

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/internal/backoff"
	"github.com/quorum/quorum/internal/protocol"
)

// idleCheckInterval is how often a node that gets no votes is checked, so that
// its guard starts soon after a loss of data.
const idleCheckInterval = 5 * time.Second

// A session is one connection to a node, with one writer and one reader.
type session struct {
	link     *link
	id       int32
	conn     redis.Conn
	pipeline *protocol.Pipeline
	report   Report
	moved    bool          // another link spoke for its server before
	done     chan struct{} // closed once the session has ended, for the reason in err
	err      error

	// Guarded by link.mu.
	outgoing      *batch // in flight, but not yet written in full
	checkDue      bool
	lastFullCheck time.Time
	distance      time.Duration // the round trip of a batch that has little to wait behind
	// drained is set while the writer holds back for the next session. It is
	// signalled when nothing is in flight.
	drained chan struct{}
}

func (s *session) hangUp() { _ = s.conn.Close() }

// serve carries the link's calls until the connection ends.
func (s *session) serve() {
	defer close(s.done)
	reading := make(chan struct{})
	var helpers sync.WaitGroup
	helpers.Go(func() { s.write(reading) })
	helpers.Go(func() { s.keepChecking(reading) })
	s.err = fmt.Errorf("%w: %w", ErrBroken, sanitize(s.read()))
	close(reading)
	s.link.replace(s, nil, s.err)
	helpers.Wait()
}

// keepChecking hangs up when it ends, which stops the reader and the writer.
func (s *session) keepChecking(reading <-chan struct{}) {
	defer s.hangUp()
	ticker := time.NewTicker(idleCheckInterval)
	defer ticker.Stop()
	for l := s.link; ; {
		select {
		case <-ticker.C:
			l.mu.Lock()
			s.checkDue = s.checkDue || l.isGuarded() && len(l.flight) == 0
			l.wakeWriter()
			l.mu.Unlock()
		case <-reading:
			return
		case <-l.cluster.life.Done():
			return
		}
	}
}

func (s *session) write(reading <-chan struct{}) {
	defer s.hangUp()
	for {
		b, withdrawn := s.nextBatch(reading)
		if b == nil {
			return
		}
		err := s.pipeline.Send(&b.wire, b.check)
		s.link.mu.Lock()
		s.outgoing = nil
		s.link.mu.Unlock()
		for _, round := range withdrawn {
			round.count(new(s.link.abstention(errWithdrawn)))
		}
		if err != nil {
			return
		}
	}
}

var errWithdrawn = errors.New("was not asked, as the caller had its answer or had given up")

// nextBatch waits for a batch that is in flight but not yet written. It returns
// nil when the session is over.
func (s *session) nextBatch(reading <-chan struct{}) (b *batch, withdrawn []*Round) {
	l := s.link
	l.mu.Lock()
	defer l.mu.Unlock()
	for {
		switch pause := l.pause(); {
		case l.session != s:
			return nil, nil
		case s.outgoing != nil:
			return s.outgoing, withdrawn
		case len(l.queue) == 0 && !s.checkDue, s.drained != nil:
			l.work.Wait()
		case len(l.queue) < maxBatch && pause > 0:
			l.mu.Unlock()
			backoff.Sleep(reading, pause)
			l.mu.Lock()
		default:
			withdrawn = s.launchQueue()
		}
	}
}
