package queue

import (
	"encoding/binary"
	"errors"
	"hash/maphash"
	"slices"
	"time"

	"github.com/quorum/quorum/internal/protocol"
	"github.com/quorum/quorum/internal/vote"
)

// This file models what surrounds a real Line in a process: lines.go, and the
// waiter, Unlock and inherit of package redlock.

var (
	epoch      = time.Unix(1_000_000, 0)
	sameTerms  = Terms{TTL: time.Second, Owner: "a"}
	errTrouble = errors.New("no quorum")
	hashSeed   = maphash.MakeSeed()
)

func (m millis) duration() time.Duration { return time.Duration(m) * time.Millisecond }
func (m millis) time() time.Time         { return epoch.Add(m.duration()) }
func millisAt(t time.Time) millis        { return millis(t.Sub(epoch) / time.Millisecond) }

// steadyRules have one length of pause, so that a line's count of failures is no
// part of its state.
type steadyRules struct{}

func (steadyRules) Quorum() int             { return vote.Quorum(nodeCount) }
func (steadyRules) Pause(int) time.Duration { return 2 * time.Millisecond }

type stage int8

const (
	absent stage = iota
	inLine
	attempting
	inheriting
	working
	finished
)

// A callerSet has a bit for each caller of the world.
type callerSet uint8

// A locker is one call of Lock, and the Unlock that follows.
type locker struct {
	process int8
	stage   stage
	id      int8 // in its line, or 0
	outcome vote.Outcome
	token   int8
	granted millis // when the token was
	// ahead holds those that had drawn their tickets before this caller arrived,
	// or before the first of its party did.
	ahead callerSet
}

type process struct {
	crashed    bool
	lastCaller int8
	partyAhead callerSet
	lineHash   uint64
	// replies are those that decided the open question, until the line hears them.
	replies [nodeCount]ballot
}

// step is Lines.stepWith. Worlds share their lines, so it works on a copy. It
// returns the caller that inherits a hold, or nil.
func (w *world) step(p int8, event Event) (heir *locker) {
	if w.lines[p] == nil {
		return nil
	}
	l := new(*w.lines[p])
	l.callers.all, l.calls, l.actions = slices.Clone(l.callers.all), slices.Clone(l.calls), nil
	asked := l.question.number
	actions := l.Step(steadyRules{}, w.now.time(), event)
	if !l.Awaits(asked) {
		w.forget(p, 0)
		w.processes[p].replies = [nodeCount]ballot{}
	}
	for _, action := range actions {
		switch a := action.(type) {
		case Ask:
			w.send(p, command{verb: verbWait, ticket: int8(a.Entry.Ticket), highest: int8(a.Highest), draw: a.Draw, awaited: l.Awaits(a.Question)})
		case Withdraw:
			w.send(p, command{verb: verbLeave})
		case Try:
			w.attempt(w.find(p, a.Caller), a)
		case Pass:
			heir = &w.lockers[w.find(p, a.Caller)]
		}
	}

	for n := range w.servers {
		w.servers[n].called[p] = slices.ContainsFunc(l.calls, func(c Called) bool { return c.Node == n })
	}
	if w.lines[p], w.processes[p].lineHash = l, hashLine(l); l.State() == Done {
		w.forget(p, 0)
		w.lines[p], w.processes[p] = nil, process{}
	}
	return heir
}

func (w *world) find(p int8, id CallerID) int8 {
	return int8(slices.IndexFunc(w.lockers[:], func(c locker) bool { return c.process == p && CallerID(c.id) == id }))
}

// hashLine leaves out the numbers of questions, and the calls, which go with their nodes.
func hashLine(l *Line) uint64 {
	data := make([]byte, 0, 128)
	put := func(numbers ...int) {
		for _, number := range numbers {
			data = binary.AppendVarint(data, int64(number))
		}
	}
	put(int(l.state), l.party.number, int(l.party.ticket), l.party.barges, int(l.party.bargeUntil.UnixMilli()), l.next, int(l.highest), bit(l.trouble != nil),
		bit(l.entry.stored), int(l.entry.ticket), bit(l.entry.polled), l.turns, bit(l.passing), bit(l.refused), bit(l.passable),
		int(l.until.UnixMilli()), int(l.party.closes.UnixMilli()), int(l.question.due.UnixMilli()), l.callers.count)
	for c := range l.callers.inOrder() {
		put(int(c.id), c.party, int(c.ticket), bit(c.hasTurn))
	}
	if q := l.question; q.open {
		put(int(q.first.id), q.first.party, int(q.first.ticket), q.draws)
	}
	return maphash.Bytes(hashSeed, data)
}

// arrive is waiter.firstTurn.
func (w *world) arrive(i int8) {
	c := &w.lockers[i]
	c.ahead = w.ticketed
	if l := w.lines[c.process]; l != nil && l.IsAhead(protocol.Exclusive) {
		w.join(i)
	} else {
		w.attempt(i, Try{})
	}
}

func (w *world) join(i int8) {
	c := &w.lockers[i]
	p := &w.processes[c.process]
	if w.lines[c.process] == nil {
		w.lines[c.process] = new(Line)
	}
	party := w.lines[c.process].party.number
	p.lastCaller++
	c.stage, c.id = inLine, p.lastCaller
	w.step(c.process, Joined{CallerID(c.id), protocol.Exclusive, sameTerms})
	if w.lines[c.process].party.number != party {
		p.partyAhead = w.ticketed
	}
	c.ahead &= p.partyAhead
}

func (w *world) attempt(i int8, try Try) {
	c := &w.lockers[i]
	c.stage, c.token, c.granted = attempting, i+1, w.now
	take := command{verb: verbTakeTurn, token: c.token, ticket: int8(try.Ticket), behind: int8(try.Behind.Ticket), awaited: true}
	if try.Ticket == 0 {
		take.verb = verbSet
	}
	w.send(c.process, take)
}

// report is the end of an attempt or of inherit, and what obtain then does.
func (w *world) report(i int8) {
	c := &w.lockers[i]
	outcome, id := c.outcome, CallerID(c.id)
	if c.outcome = vote.Pending; outcome == vote.Won || c.stage == inheriting && w.isPassable(c) {
		if c.stage, c.id = working, 0; id != 0 {
			w.step(c.process, Granted{id})
		}
		return
	}
	w.release(c)
	switch c.stage = inLine; {
	case id == 0:
		w.join(i)
	case outcome == vote.NoQuorum:
		w.step(c.process, Refused{Caller: id, Trouble: errTrouble})
	default:
		w.step(c.process, Refused{Caller: id})
	}
}

func (w *world) isPassable(c *locker) bool { return (w.now - c.granted).duration() < PassTime }

func (w *world) release(c *locker) {
	w.send(c.process, command{verb: verbRelease, token: c.token})
	c.token, c.granted = 0, 0
}

func (w *world) unlock(i int8) {
	c := &w.lockers[i]
	var terms Terms
	if w.isPassable(c) {
		terms = sameTerms
	}
	if heir := w.step(c.process, Unlocked{terms}); heir != nil {
		heir.stage, heir.token, heir.granted = inheriting, c.token, c.granted
	} else {
		w.release(c)
	}
	*c = locker{process: c.process, stage: finished}
}

// giveUp is waiter.giveUp, at any point of the wait.
func (w *world) giveUp(i int8) {
	c := &w.lockers[i]
	if c.stage == attempting {
		w.forget(c.process, c.token)
		w.release(c)
	}
	if c.id != 0 {
		w.step(c.process, Left{CallerID(c.id)})
	}
	if c.stage == inheriting {
		w.release(c)
	}
	*c = locker{process: c.process, stage: finished}
}

// crash loses what the process has sent and the nodes have yet to run.
func (w *world) crash(p int8) {
	w.forget(p, 0)
	for i := range w.lockers {
		if c := &w.lockers[i]; c.process == p {
			w.forget(p, int8(i)+1)
			*c = locker{process: p, stage: finished}
		}
	}
	w.lines[p], w.processes[p] = nil, process{crashed: true}
	for n := range w.servers {
		w.servers[n].commands[p], w.servers[n].called[p] = fifo[command]{}, false
	}
}
