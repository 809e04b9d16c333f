package node

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/internal/backoff"
	"github.com/quorum/quorum/internal/protocol"
)

const (
	// maxBatch bounds how long the first call of a batch waits for the last.
	maxBatch = 512
	// batchesPerTrip is about how many batches that are not full go out in a round trip.
	batchesPerTrip = 8
	// maxYields bounds how long a write waits for other goroutines, which may be busy ones.
	maxYields = 4
	// idleCheckInterval is how often a node that gets no votes is checked, so
	// that its guard starts soon after a loss of data.
	idleCheckInterval = 5 * time.Second
	// fullCheckInterval is how often votes are followed by the full check, which
	// also reads the fence counter. A node that does not count the bytes which it
	// has copied gets the full check every time.
	fullCheckInterval = 100 * time.Millisecond
)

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
		for _, round := range withdrawn {
			round.count(new(s.link.abstention(errWithdrawn)))
		}
		if err != nil {
			return
		}
	}
}

var errWithdrawn = errors.New("was not asked, as the caller had its answer or had given up")

// nextBatch waits for calls and moves them into flight. It returns nil when
// the session is over.
func (s *session) nextBatch(reading <-chan struct{}) (b *batch, withdrawn []*Round) {
	l := s.link
	l.mu.Lock()
	defer l.mu.Unlock()
	for yields, queued := 0, -1; ; {
		switch pause := l.pause(); {
		case l.session != s:
			return nil, nil
		case len(l.queue) == 0 && !s.checkDue, s.drained != nil:
			l.work.Wait()
		case len(l.queue) >= maxBatch:
			return s.launch()
		case pause > 0:
			l.mu.Unlock()
			backoff.Sleep(reading, pause)
			l.mu.Lock()
		case len(l.queue) == queued || yields == maxYields:
			return s.launch()
		default:
			// Callers that are ready to run get to join this write, while more keep coming.
			yields, queued = yields+1, len(l.queue)
			l.mu.Unlock()
			runtime.Gosched()
			l.mu.Lock()
		}
	}
}

// pause is how much longer the next batch has to wait. A batch costs its scripts
// and its check however few calls it has, and admission counts only the calls.
// Callers that come one by one would so swamp a node with small batches. Spacing
// them out over the time that the node takes to answer keeps their number down,
// and adds only a fraction of that time to a call.
func (l *link) pause() time.Duration {
	if len(l.flight) < batchesPerTrip {
		return 0
	}
	oldest, newest := l.flight[0].started, l.flight[len(l.flight)-1].started
	return min(newest.Sub(oldest), l.cluster.config.Timeout)/batchesPerTrip - time.Since(newest)
}

func (s *session) launch() (b *batch, withdrawn []*Round) {
	l := s.link
	if last := len(l.spare) - 1; last >= 0 {
		b, l.spare = l.spare[last], l.spare[:last]
	} else {
		b = new(batch)
	}
	s.pipeline.Begin(&b.wire)

	var votes bool
	taken := l.queue[:min(len(l.queue), maxBatch)]
	for _, c := range taken {
		if c.round != nil && c.round.withdrawn.Load() {
			withdrawn, l.backlog = append(withdrawn, c.round), l.backlog-c.command.Size()
			continue
		}
		s.pipeline.Add(&b.wire, c.command, c.alone)
		b.calls, votes = append(b.calls, c), votes || c.command.Votes
	}
	l.queue = slices.Delete(l.queue, 0, len(taken))

	b.sent, b.started, b.tick = l.cluster.config.Clock.Now(), time.Now(), l.watch.ticks
	b.backlog, b.limit = l.backlog, int(l.cluster.admission.budgets[NewWork].limit.Load())
	if b.check = s.chooseCheck(votes, b.started); len(b.calls) > 0 || b.check != protocol.NoCheck {
		l.flight = append(l.flight, b)
	}
	return b, withdrawn
}

// chooseCheck picks the questions that would show a loss of data before the batch ran.
func (s *session) chooseCheck(votes bool, now time.Time) protocol.Check {
	l, due := s.link, s.checkDue
	s.checkDue = false
	switch {
	case due && !l.isGuarded():
		return protocol.CheckAlive
	case !due && !(votes && l.isGuarded()):
		return protocol.NoCheck
	case due || !l.age.server.CountsCopied || now.Sub(s.lastFullCheck) >= fullCheckInterval:
		s.lastFullCheck = now
		return protocol.CheckAll
	default:
		return protocol.CheckData
	}
}
