package node

import (
	"errors"
	"slices"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/internal/protocol"
	"github.com/quorum/quorum/internal/vote"
)

// spareBatches is how many batches a link keeps for reuse.
const spareBatches = 4

// A landing is an answered batch. The reader reuses one for all of them.
type landing struct {
	replies []protocol.Reply // for each call
	checked []any
	finding protocol.Finding
	calls   []call // that get their replies
	// void is why the batch's votes do not count, or nil.
	void error
	news bool // the link's status may have changed
}

// read delivers replies a batch at a time, since the check behind a batch can
// void its votes. It returns when the connection is finished.
func (s *session) read() error {
	var in landing
	for {
		b, err := s.receiveBatch(&in)
		if err != nil {
			return err
		}
		if err = s.land(b, &in); in.news {
			s.link.cluster.publish()
		}
		s.deliver(&in)
		if in.finding.Counter > 0 {
			s.link.cluster.shareCounter(in.finding.Counter)
		}
		if err != nil {
			return err
		}
	}
}

func (s *session) receiveBatch(in *landing) (b *batch, err error) {
	in.checked = in.checked[:0]
	for n := 0; b == nil || n < b.wire.Frames()+s.pipeline.Replies(b.check); n++ {
		value, err := receive(s.conn, 0)
		if err != nil {
			return nil, err
		}
		s.link.heard.Add(1)
		if b == nil {
			if b = s.oldestBatch(); b == nil {
				return nil, unasked(value)
			}
			in.replies = slices.Grow(in.replies[:0], len(b.calls))[:len(b.calls)]
		}
		if n >= b.wire.Frames() {
			in.checked = append(in.checked, value)
		} else if err := s.pipeline.Decode(&b.wire, n, value, in.replies); err != nil {
			return nil, err
		}
	}
	return b, b.check.Read(in.checked, &in.finding)
}

func unasked(value any) error {
	if err, ok := value.(redis.Error); ok {
		return err
	}
	return protocol.ErrGarbage
}

func (s *session) oldestBatch() *batch {
	l := s.link
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.session != s || len(l.flight) == 0 {
		return nil
	}
	return l.flight[0]
}

// land takes an answered batch out of flight. An error ends the session.
func (s *session) land(b *batch, in *landing) (err error) {
	l := s.link
	l.mu.Lock()
	defer l.mu.Unlock()
	in.news, in.void = l.cluster.closing.Load(), l.barred
	if l.session != s {
		return errReplaced
	}
	if s.gauge(b, max(time.Since(b.started), 1)) {
		l.cluster.adapt()
	}

	// A node that was late is back once it has answered something on time.
	if l.fault != nil && l.lag() <= ticksPerTimeout {
		l.fault, in.news = nil, true
	}
	l.flight = slices.Delete(l.flight, 0, 1)
	l.backlog -= b.keys
	if l.fault != nil && len(l.flight) == 0 {
		s.checkDue = true
		l.wakeWriter()
	}
	if s.drained != nil && len(l.flight) == 0 {
		signal(s.drained)
	}

	if b.check >= protocol.CheckData {
		err = l.judge(b, in)
	}
	for i := range in.replies {
		if refusal := in.replies[i].Err; refusal != nil {
			if protocol.ReadOnly(refusal) {
				err = refusal
			}
			l.resendIfRejected(&b.calls[i], refusal)
		}
	}

	in.calls, b.load = b.calls, load{calls: in.calls}
	if len(l.spare) < spareBatches {
		l.spare = append(l.spare, b)
	}
	return err
}

// judge decides from the check behind a batch whether its votes count.
func (l *link) judge(b *batch, in *landing) error {
	finding := &in.finding
	if finding.Refusal != nil {
		in.void = sanitize(finding.Refusal)
		return nil
	}
	if unfit := unfitRole(&finding.Server); unfit != nil {
		in.void = unfit
		return unfit
	}
	if finding.Asked == protocol.CheckAll {
		l.counter.known = finding.Counter
	}

	wasDoubted := l.age.doubted
	announced := l.age.check(finding)
	if l.age.doubted && !wasDoubted {
		// Only a handshake writes the witness, and so starts the guard.
		signal(l.redial)
		in.news = true
	}
	in.news = l.cluster.adoptGuard(announced) || in.news

	// Age is judged as of the sending, as the node may have acted right then.
	if young := l.young(b.sent); young != nil {
		in.void = young
	}
	return nil
}

// resendIfRejected queues again a call that the node rejected unread. Once its
// round is decided a release may be on its way, which only a clean-up may follow.
func (l *link) resendIfRejected(c *call, refusal error) {
	if _, rejected := errors.AsType[*protocol.ResendError](refusal); !rejected {
		return
	}
	undecided := c.round != nil && !c.late && c.round.Result().Outcome == vote.Pending
	if undecided || c.command.Undoes != nil || c.command.Insists {
		l.push(call{command: c.command, round: c.round, late: c.late, alone: true})
		c.round = nil
	}
}

// deliver leaves the rounds with listeners for last, as no post may wait for those.
func (s *session) deliver(in *landing) {
	dispatcher := &s.link.cluster.dispatcher
	dispatcher.beginWaking()
	for i := range in.calls {
		if c := &in.calls[i]; c.round != nil && c.round.Listener == nil {
			s.count(c, &in.replies[i], in.void)
		}
	}
	dispatcher.endWaking()
	for i := range in.calls {
		if c := &in.calls[i]; c.round != nil {
			s.count(c, &in.replies[i], in.void)
		}
	}
	clear(in.calls)
	clear(in.replies)
	in.calls = in.calls[:0]
}

// count gives the call's round its vote, and takes the round from the call.
func (s *session) count(c *call, answer *protocol.Reply, void error) {
	reply := Reply{Reply: *answer, Node: s.link.index, Session: s.id, late: c.late}
	switch {
	case reply.Err != nil:
		reply.Err = sanitize(reply.Err)
	case void != nil && c.command.Votes && (reply.Status == protocol.Done || c.command.AsksAfterOwn):
		// A young node may have forgotten a holder, or the asker. But what it has, it has.
		reply.Err = void
	case reply.Status == protocol.Done:
		reply.Vote = vote.Yes
	default:
		reply.Vote = vote.No
	}
	c.round.count(&reply)
	c.round = nil
}

// receive reads one reply. A server's error is a reply like any other: err
// means that the connection is finished.
func receive(conn redis.Conn, timeout time.Duration) (reply any, err error) {
	defer func() {
		// redigo panics on a reply that declares an absurd length.
		if recover() != nil {
			err = protocol.ErrGarbage
		}
	}()
	// The pool's own read timeout would fire on an idle connection.
	if timed, ok := conn.(redis.ConnWithTimeout); ok {
		reply, err = timed.ReceiveWithTimeout(timeout)
	} else {
		reply, err = conn.Receive()
	}
	if err != nil {
		if refusal, ok := errors.AsType[redis.Error](err); ok {
			return refusal, nil
		}
	}
	return reply, err
}
