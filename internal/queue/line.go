package queue

import (
	"slices"
	"time"

	"github.com/quorum/quorum/internal/protocol"
)

const (
	// partyTime is how long after its first caller a party takes in others. No
	// arrival extends it, or a busy process could keep a name for ever.
	partyTime = 10 * time.Millisecond
	// Once the newest party has been granted the name, it takes in more callers for
	// bargeTime, up to bargesPerCaller for each that it has. A hand-over between
	// processes costs two round trips, and this lets short holds share that cost.
	bargeTime       = time.Millisecond
	bargesPerCaller = 3
	// PassTime is how long after its grant a token may be passed on, so that what
	// an operator sees and breaks is still one holder.
	PassTime = 100 * time.Millisecond
	// settleTime is how long news that is not urgent may pile up before the line
	// asks the nodes.
	settleTime = 10 * time.Millisecond
	// maxTurns bounds how many callers of a shared mode try at once.
	maxTurns = 256
)

// A State is what a line is doing.
type State uint8

// The states.
const (
	// Waiting is in the nodes' queues, until it is called or is told that its turn has come.
	Waiting State = iota
	// Trying has given turns to callers, and waits for their reports.
	Trying
	// Holding has a caller that was granted the name, and may pass it to the next.
	Holding
	// Pausing follows a refusal. It ignores calls, because the release of its own
	// failed attempt may have caused them, and answering those would never end.
	Pausing
	// Done has no callers and no entry.
	Done
)

func (s State) String() string {
	return [...]string{"waiting", "trying", "holding", "pausing", "done"}[s]
}

// Rules are what a line needs to know of its surroundings.
type Rules interface {
	Quorum() int
	// Pause is how long to wait after that many refusals or polls in a row.
	Pause(failures int) time.Duration
}

// A Line is the callers of one process that wait for one name. The zero value is
// an empty one, whose first event must be Joined.
type Line struct {
	state State
	until time.Time // when Holding or Pausing ends

	callers callers
	party   party // the newest
	// next is the last party that is known to come before every other process.
	next    int
	highest protocol.Ticket // that the line knows of

	entry    entry
	question question
	calls    []Called // since the last question or turn

	turns    int  // that have not been reported on
	passing  bool // the turn inherits a hold
	refused  bool // one of the turns was
	passable bool // the last grant can be passed on
	failures int
	trouble  error

	actions []Action
}

// A party is the callers that share a ticket.
type party struct {
	number int
	closes time.Time
	ticket protocol.Ticket
	// It takes in that many more callers until bargeUntil, which is set once.
	barges     int
	bargeUntil time.Time
}

// An entry is what the nodes are thought to hold for the line.
type entry struct {
	stored bool
	ticket protocol.Ticket
	polled bool // no node will call it
}

// A question is the line's last Ask.
type question struct {
	number int
	open   bool
	first  caller    // for whom it was asked
	draws  int       // the party for which it draws a ticket, or 0
	due    time.Time // of the next one; zero if none is planned
}

// State returns the line's state.
func (l *Line) State() State { return l.state }

// Trouble is what kept the line's last attempt from a majority's vote, or nil.
func (l *Line) Trouble() error { return l.trouble }

// Awaits reports whether an Ask with that number is still to be answered.
func (l *Line) Awaits(question int) bool { return l.question.open && l.question.number == question }

// IsAhead reports whether an attempt out of turn in that mode could only fail or
// jump the queue.
func (l *Line) IsAhead(mode protocol.Mode) bool {
	if mode == protocol.Exclusive {
		return l.trouble == nil
	}
	return l.trouble == nil && l.callers.count > l.turns && l.callers.last().mode == mode
}

// Deadline is when the line needs a Tick. It is zero if it needs none.
func (l *Line) Deadline() time.Time {
	asks := !l.question.open && !l.question.due.IsZero()
	switch {
	case l.state == Waiting && asks, l.state == Holding && asks && l.callers.count > 0 && l.question.due.Before(l.until):
		return l.question.due
	case l.state == Holding, l.state == Pausing:
		return l.until
	default:
		return time.Time{}
	}
}

// Step takes in an event. The actions are valid until the next Step.
func (l *Line) Step(rules Rules, now time.Time, event Event) []Action {
	l.actions = l.actions[:0]
	switch e := event.(type) {
	case Joined:
		l.join(now, e)
	case Left:
		l.endTurn(new(l.callers.remove(e.Caller)))
		l.askWithin(now, settleTime)
	case Granted:
		l.granted(now, l.callers.remove(e.Caller))
	case Refused:
		l.endTurn(l.callers.find(e.Caller))
		l.failures++
		l.refused, l.trouble, l.until = true, e.Trouble, now.Add(max(rules.Pause(l.failures), e.Pause))
	case Unlocked:
		l.unlocked(rules, now, e.Terms)
	case Answered:
		if l.Awaits(e.Question) {
			l.answered(rules, now, e.Answer)
		}
	case Called:
		l.called(now, e)
	case Alerted:
		l.askWithin(now, e.Within)
	}
	l.advance(rules, now)
	return l.actions
}

// advance moves the line on for as long as its state has nothing to wait for.
func (l *Line) advance(rules Rules, now time.Time) {
	if l.state == Trying && l.turns == 0 {
		l.afterTurns(now)
	}
	if l.state == Holding && !now.Before(l.until) || l.state == Pausing && (!now.Before(l.until) || l.callers.count == 0) {
		l.state = Waiting
		l.askWithin(now, 0)
	}

	asks := !l.question.open && !l.question.due.IsZero() && !now.Before(l.question.due)
	switch {
	case l.state == Holding && asks && l.callers.count > 0:
		l.ask()
	case l.state != Waiting:
	case l.callers.count == 0:
		l.withdraw()
		l.state = Done
	case l.trouble != nil:
		l.tryOutOfTurn()
	case len(l.calls) >= rules.Quorum() && l.canAnswerCall():
		l.answerCall(rules, now)
	case asks:
		l.ask()
	}
}

func (l *Line) do(action Action) { l.actions = append(l.actions, action) }

func (l *Line) join(now time.Time, e Joined) {
	isNew := !now.Before(l.party.closes)
	if isNew && l.party.barges > 0 && now.Before(l.party.bargeUntil) {
		isNew = false
		l.party.barges--
	}
	if isNew {
		l.party = party{number: l.party.number + 1, closes: now.Add(partyTime)}
	}
	l.callers.add(caller{id: e.Caller, mode: e.Mode, terms: e.Terms, party: l.party.number, ticket: l.party.ticket})

	// While the name is passed around here, its release will soon ask anyway.
	if busyHere := l.state == Holding || l.passing; isNew && !busyHere {
		l.askWithin(now, 0)
	} else {
		l.askWithin(now, settleTime)
	}
}

func (l *Line) called(now time.Time, call Called) {
	// Calls that arrive during a turn or a hold trail those that began it.
	if l.state != Waiting {
		return
	}
	l.calls = append(slices.DeleteFunc(l.calls, func(c Called) bool { return c.Node == call.Node }), call)
	l.askWithin(now, settleTime)
}

// askWithin brings the next question forward.
func (l *Line) askWithin(now time.Time, d time.Duration) {
	if at := now.Add(d); l.question.due.IsZero() || at.Before(l.question.due) {
		l.question.due = at
	}
}

func (l *Line) ask() {
	first := *l.callers.first()
	l.question = question{number: l.question.number + 1, open: true, first: first}
	if last := l.callers.last(); last.ticket == 0 {
		l.question.draws = last.party
	}
	l.entry.stored, l.entry.ticket, l.calls = true, first.ticket, l.calls[:0]
	l.do(Ask{l.question.number, Entry{first.ticket, first.mode, l.callers.count}, l.highest, l.question.draws != 0})
}

func (l *Line) withdraw() {
	if l.entry.stored {
		l.do(Withdraw{})
	}
	l.entry, l.question.open = entry{}, false
}

func (l *Line) answered(rules Rules, now time.Time, answer Answer) {
	asked := l.question
	l.question.open = false
	if !answer.Usable {
		if l.state == Waiting && l.callers.count > 0 {
			l.tryOutOfTurn()
		}
		l.askWithin(now, protocol.MarkerLife)
		return
	}

	l.highest, l.entry.polled = max(l.highest, answer.Highest), answer.Poll
	if asked.draws != 0 {
		l.drawn(now, answer)
	}
	if answer.First {
		l.next = max(l.next, asked.first.party)
	}

	switch {
	case l.state != Waiting || l.callers.count == 0:
		l.askWithin(now, answer.Wait)
	case l.callers.first().id != asked.first.id:
		l.askWithin(now, 0)
	case answer.Turn && (asked.first.mode.Limit() == 0 || len(answer.Slots) > 0):
		l.try(answer.Rival, answer.Slots)
	case answer.Poll || answer.Turn:
		l.failures++
		l.askWithin(now, min(answer.Wait, rules.Pause(l.failures)))
	default:
		l.askWithin(now, answer.Wait)
	}
}

func (l *Line) drawn(now time.Time, answer Answer) {
	l.callers.draw(l.question.draws, l.highest)
	if l.party.number == l.question.draws {
		l.party.ticket = l.highest
	}
	if l.question.first.ticket == 0 {
		l.entry.ticket = l.highest
	}
	if !answer.Agreed {
		// A majority must know the ticket, or a later caller could draw a lower one.
		l.askWithin(now, 0)
	}
}
