package queue

import (
	"testing"
	"time"

	"github.com/quorum/quorum/internal/protocol"
)

func (b *bench) expectTicket(id CallerID, want protocol.Ticket) {
	b.Helper()
	if got := b.callers.find(id).ticket; got != want {
		b.Fatalf("caller %d has ticket %d, want %d", id, got, want)
	}
}

func TestNoArrivalExtendsAParty(t *testing.T) {
	b := queuedLine(t, writer(1))
	b.at(5 * ms).give(writer(2)).at(10*ms - 1).give(writer(3)).at(10 * ms).give(writer(4))
	b.give(b.answer(notYet(8)))
	for i, ticket := range []protocol.Ticket{5, 5, 5, 8} {
		b.expectTicket(CallerID(i+1), ticket)
	}
}

func TestAGrantOpensItsPartyForAMillisecond(t *testing.T) {
	granted := func(t *testing.T) *bench {
		return queuedLine(t, writer(1)).at(50*ms).give(Called{Node: 0}, Called{Node: 1}, Granted{1})
	}
	granted(t).at(51*ms-1).give(writer(2)).expectTicket(2, 5)
	granted(t).at(51*ms).give(writer(2)).expectTicket(2, 0)

	t.Run("only once", func(t *testing.T) {
		b := granted(t).give(writer(2), Unlocked{})
		b.at(55*ms).give(b.answer(yourTurn(5))).expect(Granted{2}, Holding)
		b.give(writer(3)).expectTicket(3, 0)
	})
	t.Run("without cutting it short", func(t *testing.T) {
		lineIn(t, Holding).at(9*ms).give(writer(3)).expectTicket(3, 5)
	})
	t.Run("and no later party", func(t *testing.T) {
		b := queuedLine(t, writer(1)).at(10 * ms).give(writer(2))
		b.give(b.answer(notYet(8))).at(50*ms).give(Called{Node: 0}, Called{Node: 1}, Granted{1}, writer(3)).expectTicket(3, 0)
	})
}

func TestPassingDoesNotExtendTheHold(t *testing.T) {
	b := lineIn(t, Holding).at(9 * ms)
	b.expect(Unlocked{sameTerms}, Trying, Pass{2})
	b.expect(Granted{2}, Holding)
	b.expectDeadline(PassTime)
	b.at(PassTime).expect(Tick{}, Done, Withdraw{})
}

func TestWhatPreventsPassing(t *testing.T) {
	for name, row := range map[string]struct {
		next     Joined
		unlocked Terms
	}{
		"another TTL":            {Joined{2, protocol.Exclusive, Terms{time.Minute, sameTerms.Owner}}, sameTerms},
		"another owner":          {Joined{2, protocol.Exclusive, Terms{sameTerms.TTL, "b"}}, sameTerms},
		"a reader":               {reader(2), sameTerms},
		"a hold that is too old": {writer(2), Terms{}},
		"no terms on both sides": {Joined{Caller: 2}, Terms{}},
	} {
		t.Run(name, func(t *testing.T) {
			b := queuedLine(t, writer(1), row.next, writer(3)).give(Called{Node: 0}, Called{Node: 1}, Granted{1})
			b.expect(Unlocked{row.unlocked}, Waiting)
		})
	}
}

func TestALaterPartyInheritsOnlyIfItIsFirstOnTheNodes(t *testing.T) {
	asked := func() *bench {
		b := lineIn(t, Holding).give(Left{2}).at(10 * ms)
		b.expect(writer(3), Holding, Ask{2, writers(0, 1), 5, true})
		return b
	}
	asked().expect(Unlocked{sameTerms}, Waiting)

	b, answer := asked(), notYet(7)
	b.give(b.answer(answer)).expect(Unlocked{sameTerms}, Waiting)

	b, answer.First = asked(), true
	b.give(b.answer(answer)).expect(Unlocked{sameTerms}, Trying, Pass{3})
}

func TestTheEntryIsRightBeforeARelease(t *testing.T) {
	b := queuedLine(t, writer(1), writer(2)).at(10 * ms).give(writer(3))
	b.give(b.answer(notYet(8)), Called{Node: 0}, Called{Node: 1}, Granted{1}, Unlocked{sameTerms}, Granted{2})
	b.expect(Unlocked{sameTerms}, Waiting, Ask{3, writers(8, 1), 8, false})
}

func TestReadersGoTogetherUpToAWriterOrARival(t *testing.T) {
	// Readers 1 and 2 have ticket 5. Reader 3, a writer and a reader have ticket 8.
	asked := func() *bench {
		b := queuedLine(t, reader(1), reader(2)).at(10*ms).give(reader(3), writer(4), reader(5))
		return b
	}
	two, three := Entry{8, protocol.Read, 3}, writers(8, 2)
	for rival, want := range map[protocol.Ticket][]Action{
		0: {try(1, 5, three), try(2, 5, three), try(3, 8, three)},
		9: {try(1, 5, three), try(2, 5, three), try(3, 8, three)},
		8: {try(1, 5, two), try(2, 5, two)},
		5: {try(1, 5, two), try(2, 5, two)},
	} {
		b, answer := asked(), yourTurn(8)
		answer.Rival = rival
		b.expect(b.answer(answer), Trying, want...)
	}

	// A call does not say who is next, so it admits only the first ticket.
	b := asked()
	b.give(b.answer(notYet(8)), Called{Node: 0}).expect(Called{Node: 1}, Trying, try(1, 5, two), try(2, 5, two))
	b.expect(Granted{2}, Trying)
	b.expect(Granted{1}, Waiting, Ask{3, two, 8, false})
}

func TestOneRefusalPausesAGroupOnceAllHaveReported(t *testing.T) {
	b := queuedLine(t, reader(1), reader(2)).give(Called{Node: 0}, Called{Node: 1})
	if b.IsAhead(protocol.Read) || !b.IsAhead(protocol.Exclusive) {
		t.Error("readers that all have their turns should hold up a writer, and no reader")
	}
	b.expect(Refused{Caller: 1}, Trying)
	b.expect(Granted{2}, Pausing)
	if !b.IsAhead(protocol.Read) {
		t.Error("a new reader may go ahead of one that waits")
	}
}

func TestAGroupIsBounded(t *testing.T) {
	var callers []Event
	for id := range CallerID(maxTurns + 3) {
		callers = append(callers, reader(id+1))
	}
	var want []Action
	for id := range CallerID(maxTurns) {
		want = append(want, try(id+1, 5, Entry{5, protocol.Read, 3}))
	}
	queuedLine(t, callers...).give(Called{Node: 0}).expect(Called{Node: 1}, Trying, want...)
}

func TestEachFreeSlotGoesToOneCaller(t *testing.T) {
	mode := protocol.Semaphore(4)
	callers := []Event{Joined{Caller: 1, Mode: mode}, Joined{Caller: 2, Mode: mode}, Joined{Caller: 3, Mode: mode}}

	b, answer := (&bench{T: t}).give(callers...), yourTurn(5)
	answer.Slots = []int{3, 0}
	b.expect(b.answer(answer), Trying, Try{1, 5, Entry{5, mode, 1}, 3}, Try{2, 5, Entry{5, mode, 1}, 0})

	queuedLine(t, callers...).give(Called{0, 2}).expect(Called{1, 2}, Trying, Try{1, 5, Entry{5, mode, 2}, 2})

	// Nodes that differ on the slot are asked, and polled while they agree on none.
	b = queuedLine(t, callers...).give(Called{0, 2})
	b.expect(Called{1, 3}, Waiting, Ask{2, Entry{5, mode, 3}, 5, false})
	b.expect(b.answer(yourTurn(5)), Waiting)
	b.expectDeadline(ms)
}
