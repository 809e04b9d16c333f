package node

import (
	"slices"
	"strings"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/internal/script"
	"github.com/quorum/quorum/internal/vote"
)

// spareBatches is how many batches a link keeps for reuse.
const spareBatches = 4

// A delivery is a reply that is about to be handed over.
type delivery struct {
	to    Receiver
	reply Reply
}

// read delivers replies a batch at a time, since the probe behind a batch can
// void its votes. It returns when the connection is finished.
func (s *session) read() error {
	var values []any
	var deliveries []delivery
	for {
		var b *batch
		for values = values[:0]; b == nil || len(values) < b.replies(); {
			value, err := receive(s.conn, 0)
			if err != nil {
				return err
			}
			if !s.replied.Load() {
				s.replied.Store(true)
			}
			if b == nil {
				if b = s.oldestBatch(); b == nil {
					return unasked(value)
				}
			}
			if n := len(values); n < len(b.frames) && !b.fits(b.frames[n], value) {
				return errGarbage
			}
			values = append(values, value)
		}

		var changed bool
		var err error
		if deliveries, changed, err = s.land(b, values, deliveries[:0]); changed {
			s.publish()
		}
		for i := range deliveries {
			deliveries[i].to.Receive(deliveries[i].reply)
		}
		clear(deliveries)
		clear(values)
		if err != nil {
			return err
		}
	}
}

func unasked(value any) error {
	if err, ok := value.(redis.Error); ok {
		return err
	}
	return errGarbage
}

func (s *session) oldestBatch() *batch {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.flight) == 0 {
		return nil
	}
	return s.flight[0]
}

// land takes an answered batch out of flight, and appends its replies to out.
// changed says that the link has news to publish.
func (s *session) land(b *batch, values []any, out []delivery) (_ []delivery, changed bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if b.probe != noProbe {
		if changed, err = s.probed(b.probe, values[len(b.frames)]); err != nil {
			return out, false, err
		}
	}
	changed = changed || s.fault != nil || s.draining
	s.fault, s.silence = nil, 0
	s.flight = slices.Delete(s.flight, 0, 1)
	s.backlog -= len(b.calls)

	// Age is judged as of the sending: the node may have acted right then.
	young := s.age.young(b.sent, s.cluster.Guard)
	for i, f := range b.frames {
		refusal, refused := values[i].(redis.Error)
		if refused && serverSaid(refusal, "READONLY") {
			s.age.demoted, err = true, refusal
		}
		again := refused && s.deservesAnotherTry(f, refusal)
		b.each(f, func(nth int, c *call) {
			if again {
				s.push(call{command: c.command, to: c.to, alone: true})
			} else if c.to != nil {
				reply := decode(c.command, values[i], nth, f.size > 1)
				if reply.Vote == vote.Yes && c.command.Votes && young != nil {
					reply.Vote, reply.Err = vote.Abstain, young
				}
				reply.Node, reply.Session = s.index, s.id
				out = append(out, delivery{c.to, reply})
			}
			c.to = nil
		})
	}
	if len(s.spare) < spareBatches {
		s.spare = append(s.spare, b)
	}
	return out, changed, err
}

// deservesAnotherTry reports whether a frame was refused for the way in which it
// was sent, so that its calls should go again, each whole and alone.
func (s *session) deservesAnotherTry(f frame, refusal redis.Error) bool {
	if Forbidden(refusal) {
		s.noDigests = s.noDigests || strings.Contains(strings.ToLower(string(refusal)), "evalsha")
		// One forbidden key makes a node reject a whole merged script.
		return f.size > 1 || f.byDigest
	}
	return f.byDigest && serverSaid(refusal, "NOSCRIPT")
}

// probed takes in a probe's reply, and reports whether the node's age restarted.
func (s *session) probed(p probe, reply any) (restarted bool, err error) {
	now, err := p.read(reply)
	if err != nil {
		return false, err
	}
	if p != evictionProbe {
		if err := now.unfit(); err != nil {
			s.age.demoted = true
			return false, err
		}
		if now.runID != s.server.runID {
			return false, errReplaced
		}
		s.server = now
	}
	return s.age.counted(now.evicted, s.cluster.Clock.Now()), nil
}

func (b *batch) replies() int {
	if b.probe == noProbe {
		return len(b.frames)
	}
	return len(b.frames) + 1
}

// fits reports whether value can be the reply to f. One that cannot means that
// replies and commands may be out of step, so no later one can be trusted.
func (b *batch) fits(f frame, value any) bool {
	command := b.calls[f.first].command
	switch value := value.(type) {
	case redis.Error:
		return true
	case nil:
		return command.Script == nil
	case string:
		return command.Script == nil && value == "OK"
	case int64:
		return command.Script != nil && isStatus(value)
	case []any:
		if command.Script != nil && command.Script.PerKey {
			return len(value) == int(f.size)*len(command.Keys) &&
				!slices.ContainsFunc(value, func(v any) bool { return !isStatus(v) })
		}
		return command.Script != nil && len(value) > 0 && isStatus(value[0])
	default:
		return false
	}
}

func isStatus(value any) bool {
	status, ok := value.(int64)
	return ok && script.OtherLimit <= script.Status(status) && script.Status(status) <= script.Done
}

func statusOf(value any) script.Status {
	status, _ := value.(int64)
	return script.Status(status)
}

// decode reads the nth call's part of a value that fits its frame.
func decode(command *Command, value any, nth int, merged bool) Reply {
	reply := Reply{Vote: vote.No, Status: script.Refused}
	switch value := value.(type) {
	case redis.Error:
		return Reply{Err: sanitize(value)}
	case string:
		reply.Status = script.Done
	case int64:
		reply.Status = script.Status(value)
	case []any:
		switch reply.Status = statusOf(value[nth]); {
		case !command.Script.PerKey:
			reply.Values = value[1:]
		case !merged:
			for _, status := range value {
				reply.Status = min(reply.Status, statusOf(status))
			}
		}
	}
	if reply.Status == script.Done {
		reply.Vote = vote.Yes
	}
	return reply
}
