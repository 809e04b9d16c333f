package queue

import (
	"time"

	"github.com/quorum/quorum/internal/protocol"
	"github.com/quorum/quorum/internal/vote"
)

// This file models one node of the small world, for one exclusive name. Each
// method follows the Lua function or script of the same name.

const (
	nodeCount    = 3
	maxProcesses = 3
	maxCallers   = 4
)

// millis is a time since the world began, or a span.
type millis int16

const (
	markerLife = millis(protocol.MarkerLife / time.Millisecond)
	entryLife  = millis(6000)
	keyTTL     = millis(10000)
)

type verb int8

const (
	verbSet verb = iota + 1
	verbTakeTurn
	verbWait
	verbRelease
	verbLeave
)

// A command's token is the index of the caller that made it, plus one. A release
// is never lost and follows its attempt, so attempts need no tokens of their own.
type command struct {
	verb                    verb
	token                   int8
	ticket, behind, highest int8
	draw                    bool
	awaited                 bool // its round is undecided
}

type message int8

const (
	messageCall message = iota + 1
	messageAlert
)

// A fifo is one direction of a connection. It ends at its first zero element.
type fifo[T comparable] [12]T

func (f *fifo[T]) isEmpty() bool { return f[0] == *new(T) }

func (f *fifo[T]) push(item T) {
	i := 0
	for f[i] != *new(T) {
		i++
	}
	f[i] = item
}

func (f *fifo[T]) pop() T {
	item := f[0]
	copy(f[:], f[1:])
	f[len(f)-1] = *new(T)
	return item
}

// A ballot is a node's reply in a round that is undecided.
type ballot struct {
	cast    bool
	vote    vote.Vote
	highest int8
	first   bool
	wait    millis
}

// A rank is a process with a ticket. With ticket 0 it is nobody.
type rank struct{ ticket, process int8 }

func (a rank) mayPass(b rank) bool {
	return a.process == b.process || a.ticket < b.ticket || a.ticket == b.ticket && a.process < b.process
}

// A value is a token, a marker or nothing.
type value struct {
	token  int8
	marker rank
	expiry millis
}

type queued struct {
	ticket int8
	expiry millis
}

// A server is a node, with all else that tells it from the other two.
type server struct {
	key     value
	queue   [maxProcesses]queued
	highest int8
	alerted millis

	commands [maxProcesses]fifo[command]
	messages [maxProcesses]fifo[message]
	answers  [maxProcesses]ballot
	votes    [maxCallers]ballot
	called   [maxProcesses]bool // mirrors Line.calls
}

func (s *server) isFree() bool   { return s.key == value{} }
func (s *server) isMarked() bool { return s.key.marker.ticket != 0 }

func (s *server) run(now millis, p int8, c command) ballot {
	reply := ballot{cast: true, vote: vote.No}
	switch c.verb {
	case verbSet, verbTakeTurn:
		inTurn := c.verb == verbTakeTurn
		if s.isFree() || inTurn && s.isMarked() && (rank{c.ticket, p}).mayPass(s.key.marker) {
			s.key, reply.vote = value{token: c.token, expiry: now + keyTTL}, vote.Yes
			if inTurn {
				s.moveUp(now, p, c.behind)
			}
		}
	case verbWait:
		return s.wait(now, p, c)
	case verbRelease:
		if s.key.token == c.token {
			s.key = value{}
			s.call(now, true)
		}
	case verbLeave:
		s.leave(now, p)
	}
	return reply
}

func (s *server) moveUp(now millis, p, behind int8) {
	if behind == 0 {
		s.dequeue(p)
	} else {
		s.queue[p] = queued{behind, now + entryLife}
	}
}

func (s *server) dequeue(p int8) {
	if s.queue[p] = (queued{}); s.queue == [maxProcesses]queued{} {
		s.highest, s.alerted = 0, 0
	}
}

func (s *server) head(now millis) rank {
	var first rank
	for p, entry := range s.queue {
		if r := (rank{entry.ticket, int8(p)}); r.ticket != 0 && (first.ticket == 0 || r.mayPass(first)) {
			first = r
		}
	}
	if first.ticket != 0 && s.queue[first.process].expiry <= now {
		s.dequeue(first.process)
		return s.head(now)
	}
	return first
}

func (s *server) mark(now millis, waiter rank) {
	s.key = value{marker: waiter, expiry: now + markerLife}
}

func (s *server) call(now millis, alert bool) {
	first := s.head(now)
	if first.ticket == 0 || !s.isFree() {
		return
	}
	s.mark(now, first)
	entry := &s.queue[first.process]
	entry.expiry = min(entry.expiry, now+markerLife)
	s.messages[first.process].push(messageCall)
	if !alert || s.alerted > now {
		return
	}
	for p, behind := range s.queue {
		if behind.ticket != 0 && int8(p) != first.process {
			s.alerted = now + markerLife
			s.messages[p].push(messageAlert)
		}
	}
}

func (s *server) wait(now millis, p int8, c command) ballot {
	if s.highest = max(s.highest, c.highest); c.draw {
		s.highest++
	}
	if c.ticket == 0 {
		c.ticket = s.highest
	}
	s.queue[p] = queued{c.ticket, now + entryLife}

	first := s.head(now)
	if marker := s.key.marker; s.isMarked() && marker.process != first.process && (marker.process == p || first.mayPass(marker)) {
		s.key = value{}
	}
	reply := ballot{cast: true, vote: vote.No, highest: s.highest, first: first.process == p}
	switch {
	case !s.isFree() && (!s.isMarked() || s.key.marker.process != p):
		reply.wait = s.key.expiry - now + 1
	case !reply.first:
		reply.wait = min(s.queue[first.process].expiry-now, markerLife) + 1
		s.call(now, false)
	default:
		s.mark(now, first)
		reply.vote = vote.Yes
	}
	return reply
}

func (s *server) leave(now millis, p int8) {
	hadMarker := s.isMarked() && s.key.marker.process == p
	if hadMarker {
		s.key = value{}
	}
	if hadMarker || s.queue[p].ticket != 0 {
		s.dequeue(p)
		s.call(now, true)
	}
}
