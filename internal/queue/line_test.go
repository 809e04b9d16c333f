package queue

import (
	"reflect"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/protocol"
)

const ms = time.Millisecond

// growingRules pause for a millisecond for each failure.
type growingRules struct{}

func (growingRules) Quorum() int                      { return 2 }
func (growingRules) Pause(failures int) time.Duration { return time.Duration(failures) * ms }

// A bench steps a line by hand.
type bench struct {
	*testing.T
	Line
	now time.Duration
}

func (b *bench) at(now time.Duration) *bench {
	b.now = now
	return b
}

// give steps the line, whatever comes of it.
func (b *bench) give(events ...Event) *bench {
	for _, event := range events {
		b.Step(growingRules{}, epoch.Add(b.now), event)
	}
	return b
}

// expect steps the line, and checks its new state and its actions.
func (b *bench) expect(event Event, state State, actions ...Action) {
	b.Helper()
	got := b.Step(growingRules{}, epoch.Add(b.now), event)
	if b.State() != state || !reflect.DeepEqual(append([]Action(nil), got...), actions) {
		b.Fatalf("at %v, %#v leaves the line %v with %#v, want %v with %#v", b.now, event, b.State(), got, state, actions)
	}
}

func (b *bench) expectDeadline(want time.Duration) {
	b.Helper()
	if got := b.Line.Deadline(); !got.Equal(epoch.Add(want)) {
		b.Fatalf("the deadline is at %v, want %v", got.Sub(epoch), want)
	}
}

// answer is to the line's last question.
func (b *bench) answer(a Answer) Event { return Answered{b.question.number, a} }

func writer(id CallerID) Joined { return Joined{id, protocol.Exclusive, sameTerms} }
func reader(id CallerID) Joined { return Joined{Caller: id, Mode: protocol.Read} }

func notYet(highest protocol.Ticket) Answer {
	return Answer{Usable: true, Agreed: true, Highest: highest, Wait: time.Second}
}

func yourTurn(highest protocol.Ticket) Answer {
	return Answer{Usable: true, Agreed: true, Highest: highest, First: true, Turn: true, Wait: time.Second}
}

func writers(ticket protocol.Ticket, n int) Entry { return Entry{ticket, protocol.Exclusive, n} }

func try(id CallerID, ticket protocol.Ticket, behind Entry) Try {
	return Try{id, ticket, behind, protocol.NoSlot}
}

func outOfTurn(id CallerID) Try { return try(id, 0, Entry{}) }

// queuedLine returns a line in which the callers wait with ticket 5, at time 0. Its
// next question is due at 10 ms if there are several.
func queuedLine(t *testing.T, callers ...Event) *bench {
	b := &bench{T: t}
	return b.give(callers...).give(b.answer(notYet(5)))
}

// lineIn returns a line in that state, whose callers 1 and 2 had ticket 5.
func lineIn(t *testing.T, state State) *bench {
	b := queuedLine(t, writer(1), writer(2))
	if state != Waiting {
		b.give(Called{Node: 0}, Called{Node: 1})
	}
	switch state {
	case Holding:
		b.give(Granted{1})
	case Pausing:
		b.give(Refused{Caller: 1})
	}
	return b
}

func TestEachEventInEachState(t *testing.T) {
	stale := Answered{1, yourTurn(5)}
	for _, row := range []struct {
		from    State
		at      time.Duration
		event   Event
		to      State
		actions []Action
	}{
		{Waiting, 0, writer(3), Waiting, nil},
		{Waiting, 10 * ms, writer(3), Waiting, []Action{Ask{2, writers(5, 3), 5, true}}},
		{Waiting, 0, Left{1}, Waiting, nil},
		{Waiting, 0, Unlocked{sameTerms}, Waiting, nil},
		{Waiting, 0, stale, Waiting, nil},
		{Waiting, 0, Called{}, Waiting, nil},
		{Waiting, 0, Alerted{}, Waiting, []Action{Ask{2, writers(5, 2), 5, false}}},
		{Waiting, 9 * ms, Tick{}, Waiting, nil},
		{Waiting, 10 * ms, Tick{}, Waiting, []Action{Ask{2, writers(5, 2), 5, false}}},

		{Trying, 10 * ms, writer(3), Trying, nil},
		{Trying, 0, Left{1}, Waiting, []Action{Ask{2, writers(5, 1), 5, false}}},
		{Trying, 0, Left{2}, Trying, nil},
		{Trying, 0, Granted{1}, Holding, nil},
		{Trying, 0, Refused{Caller: 1}, Pausing, nil},
		{Trying, 0, Refused{Caller: 1, Trouble: errTrouble}, Pausing, []Action{Withdraw{}}},
		{Trying, 0, Unlocked{sameTerms}, Trying, nil},
		{Trying, 0, stale, Trying, nil},
		{Trying, 0, Called{Node: 2}, Trying, nil},
		{Trying, 0, Alerted{}, Trying, nil},
		{Trying, time.Hour, Tick{}, Trying, nil},

		{Holding, 0, writer(3), Holding, nil},
		{Holding, 0, Left{2}, Holding, nil},
		{Holding, 0, Unlocked{sameTerms}, Trying, []Action{Pass{2}}},
		{Holding, 0, Unlocked{}, Waiting, nil},
		{Holding, 0, stale, Holding, nil},
		{Holding, 0, Called{Node: 2}, Holding, nil},
		{Holding, 0, Alerted{}, Holding, []Action{Ask{2, writers(5, 1), 5, false}}},
		{Holding, PassTime, Tick{}, Waiting, []Action{Ask{2, writers(5, 1), 5, false}}},

		{Pausing, 0, writer(3), Pausing, nil},
		{Pausing, 0, Left{1}, Pausing, nil},
		{Pausing, 0, Unlocked{sameTerms}, Pausing, nil},
		{Pausing, 0, stale, Pausing, nil},
		{Pausing, 0, Called{}, Pausing, nil},
		{Pausing, 0, Alerted{}, Pausing, nil},
		{Pausing, ms - 1, Tick{}, Pausing, nil},
		{Pausing, ms, Tick{}, Waiting, []Action{Ask{2, writers(5, 2), 5, false}}},
	} {
		t.Run(row.from.String()+" "+reflect.TypeOf(row.event).Name(), func(t *testing.T) {
			lineIn(t, row.from).at(row.at).expect(row.event, row.to, row.actions...)
		})
	}
}

func TestTheLastCallerToLeaveTakesTheEntryOut(t *testing.T) {
	for _, state := range []State{Waiting, Trying, Pausing} {
		lineIn(t, state).give(Left{2}).expect(Left{1}, Done, Withdraw{})
	}
}

func TestALoneCallerCostsOneQuestionAndOneAttempt(t *testing.T) {
	b := &bench{T: t}
	b.expect(writer(1), Waiting, Ask{1, writers(0, 1), 0, true})
	b.expect(b.answer(notYet(5)), Waiting)
	b.expectDeadline(time.Second)
	b.expect(Called{Node: 2}, Waiting)
	b.expect(Called{Node: 0}, Trying, try(1, 5, Entry{}))
	b.expect(Granted{1}, Holding)
	b.expect(Unlocked{sameTerms}, Done)
}

func TestAMinorityOfCallsOnlyBringsTheQuestionForward(t *testing.T) {
	b := queuedLine(t, writer(1)).at(50 * ms)
	b.expect(Called{Node: 1}, Waiting)
	b.expect(Called{Node: 1}, Waiting)
	b.expectDeadline(60 * ms)
}

func TestATicketOnWhichTheNodesDifferIsSentToThemAtOnce(t *testing.T) {
	b := (&bench{T: t}).give(writer(1))
	b.expect(b.answer(Answer{Usable: true, Highest: 7, Wait: time.Second}), Waiting, Ask{2, writers(7, 1), 7, false})
}

func TestACallWaitsForTheTicketThatIsBeingDrawn(t *testing.T) {
	b := queuedLine(t, writer(1)).at(10*ms).give(writer(2), Called{Node: 0})
	b.expect(Called{Node: 1}, Waiting)
	b.expect(b.answer(notYet(6)), Trying, try(1, 5, writers(6, 1)))
}

func TestATurnForACallerThatHasLeftIsNotGivenToTheNext(t *testing.T) {
	b := (&bench{T: t}).give(writer(1), reader(2), Left{1})
	b.expect(b.answer(yourTurn(5)), Waiting, Ask{2, Entry{5, protocol.Read, 1}, 5, false})
}

func TestPausingIgnoresCalls(t *testing.T) {
	b := lineIn(t, Pausing)
	for node := range 3 {
		b.expect(Called{Node: node}, Pausing)
	}
	b.at(ms).expect(Tick{}, Waiting, Ask{2, writers(5, 2), 5, false})
	b.expect(b.answer(yourTurn(5)), Trying, try(1, 5, writers(5, 1)))
	b.expect(Refused{Caller: 1}, Pausing)
	b.expectDeadline(ms + 2*ms)
}

func TestALineInTroubleTriesOutOfTurnAndKeepsItsTickets(t *testing.T) {
	b := lineIn(t, Trying)
	b.expect(Refused{1, errTrouble, time.Second}, Pausing, Withdraw{})
	b.expectDeadline(time.Second)
	if b.Trouble() == nil || b.IsAhead(protocol.Exclusive) {
		t.Error("the line hides its trouble from its callers")
	}
	b.at(time.Second).expect(Tick{}, Trying, outOfTurn(1))
	b.expect(Refused{Caller: 1}, Pausing)
	b.at(2*time.Second).expect(Tick{}, Waiting, Ask{2, writers(5, 2), 5, false})
	if b.Trouble() != nil || !b.IsAhead(protocol.Exclusive) {
		t.Error("the trouble has outlasted a majority's vote")
	}
}

func TestNodesThatCannotQueueAreTriedOutOfTurn(t *testing.T) {
	b := (&bench{T: t}).give(writer(1))
	b.expect(b.answer(Answer{}), Trying, Withdraw{}, outOfTurn(1))
}

func TestALineThatNobodyWillCallPolls(t *testing.T) {
	b := (&bench{T: t}).give(writer(1))
	polled := notYet(5)
	polled.Poll, polled.Wait = true, 3*ms
	for _, pause := range []time.Duration{ms, 2 * ms, 3 * ms, 3 * ms} {
		b.expect(b.answer(polled), Waiting)
		b.expectDeadline(b.now + pause)
		b.at(b.now+pause).expect(Tick{}, Waiting, Ask{b.question.number + 1, writers(5, 1), 5, false})
	}

	// A release in this process is news that needs no message.
	b.give(b.answer(polled)).expect(Unlocked{}, Waiting)
	b.expectDeadline(b.now + ms)
}
