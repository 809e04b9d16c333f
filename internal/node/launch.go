package node

import (
	"slices"
	"time"

	"github.com/quorum/quorum/internal/protocol"
)

// This file decides when calls go into flight, and with what check behind them.
// All of it runs under link.mu.

const (
	// maxBatch bounds how long the first call of a batch waits for the last.
	maxBatch = 512
	// batchesPerTrip is about how many batches that are not full go out in a round trip.
	batchesPerTrip = 8
	// fullCheckInterval is how often votes are followed by the full check, which
	// also reads the fence counter. A node that does not count the bytes which it
	// has copied gets the full check every time.
	fullCheckInterval = 100 * time.Millisecond
)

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

// launchQueue makes a batch of the calls that this node has waiting.
func (s *session) launchQueue() (withdrawn []*Round) {
	l := s.link
	b := l.spareBatch()
	s.pipeline.Begin(&b.wire)
	taken := l.queue[:min(len(l.queue), maxBatch)]
	for _, c := range taken {
		if c.isWithdrawn() {
			withdrawn, l.backlog = append(withdrawn, c.round), l.backlog-c.command.Size()
			continue
		}
		s.pipeline.Add(&b.wire, c.command, c.alone)
		b.add(c)
	}
	l.queue = slices.Delete(l.queue, 0, len(taken))
	s.launch(b)
	return withdrawn
}

// launchShared copies the batch that the dispatcher has packed for all nodes. It
// reports false unless the node would have queued every call, and the writer
// would have sent them at once and in the same form.
func (s *session) launchShared(shared *load, packer *protocol.Packer) bool {
	l := s.link
	well := l.fault == nil && l.barred == nil && l.backlog+shared.keys <= maxBacklog
	idle := len(l.queue) == 0 && s.outgoing == nil && s.drained == nil && l.pause() <= 0
	if !well || !idle || !s.pipeline.CanCopy(packer) {
		return false
	}
	b := l.spareBatch()
	s.pipeline.Copy(&b.wire, packer)
	b.load = load{append(b.calls, shared.calls...), shared.keys, shared.votes}
	l.backlog += b.keys
	s.launch(b)
	l.wakeWriter()
	return true
}

func (l *link) spareBatch() (b *batch) {
	last := len(l.spare) - 1
	if last < 0 {
		return new(batch)
	}
	b, l.spare = l.spare[last], l.spare[:last]
	return b
}

func (s *session) launch(b *batch) {
	l := s.link
	b.sent, b.started, b.tick = l.cluster.config.Clock.Now(), time.Now(), l.watch.ticks
	b.backlog, b.limit = l.backlog, int(l.cluster.admission.budgets[NewWork].limit.Load())
	if b.check = s.chooseCheck(b.votes, b.started); len(b.calls) > 0 || b.check != protocol.NoCheck {
		l.flight = append(l.flight, b)
	}
	s.outgoing = b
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
