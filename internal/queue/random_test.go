package queue

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/protocol"
)

// A monkey gives a line any event that its driver could, whether or not real
// nodes would. It knows of the line only what the line's actions have told it.
type monkey struct {
	*rand.Rand
	line     Line
	now      time.Time
	last     CallerID
	callers  []CallerID
	turns    []CallerID
	question int // that is to be answered, or 0
}

func pick[T any](m *monkey, from ...T) T { return from[m.IntN(len(from))] }

func without(ids []CallerID, id CallerID) []CallerID {
	return slices.DeleteFunc(ids, func(other CallerID) bool { return other == id })
}

func (m *monkey) event() Event {
	m.now = m.now.Add(pick(m, 0, 0, 0, ms/2, 4*ms, 60*ms))
	switch n := m.IntN(12); {
	case m.last == 0 || n == 0:
		m.last++
		m.callers = append(m.callers, m.last)
		return pick(m, writer(m.last), writer(m.last), reader(m.last), Joined{Caller: m.last}, Joined{Caller: m.last, Mode: protocol.Semaphore(2)})
	case n <= 2 && len(m.turns) > 0:
		id := pick(m, m.turns...)
		if m.turns = without(m.turns, id); n == 1 {
			return Refused{id, pick(m, nil, errTrouble), pick(m, 0, time.Second)}
		}
		m.callers = without(m.callers, id)
		return Granted{id}
	case n == 3 && len(m.callers) > 0 && m.IntN(4) == 0:
		id := pick(m, m.callers...)
		m.callers, m.turns = without(m.callers, id), without(m.turns, id)
		return Left{id}
	case n <= 5 && m.question != 0:
		question := m.question
		m.question = 0
		return Answered{question, Answer{
			Usable: m.IntN(8) != 0, Agreed: m.IntN(4) != 0, First: m.IntN(2) == 0, Turn: m.IntN(2) == 0, Poll: m.IntN(4) == 0,
			Highest: protocol.Ticket(1 + m.IntN(9)), Rival: protocol.Ticket(m.IntN(9)), Slots: m.Perm(2)[:m.IntN(3)], Wait: pick(m, ms, time.Second),
		}}
	case n == 6 && !m.line.Deadline().IsZero():
		m.now = slices.MaxFunc([]time.Time{m.now, m.line.Deadline()}, time.Time.Compare)
		return Tick{}
	default:
		return pick[Event](m, Called{m.IntN(3), m.IntN(2)}, Called{m.IntN(3), 0}, Unlocked{pick(m, sameTerms, Terms{})}, Alerted{settleTime}, Tick{})
	}
}

func (m *monkey) step(event Event) error {
	before := len(m.turns)
	for _, action := range m.line.Step(growingRules{}, m.now, event) {
		switch a := action.(type) {
		case Ask:
			m.question = a.Question
		case Withdraw:
			m.question = 0
		case Try:
			m.turns = append(m.turns, a.Caller)
		case Pass:
			if _, unlocked := event.(Unlocked); !unlocked {
				return fmt.Errorf("it passes a hold that nobody has unlocked")
			}
			m.turns = append(m.turns, a.Caller)
		}
	}

	deadline, done := m.line.Deadline(), m.line.State() == Done
	switch n := len(m.turns); {
	case n > before && (before > 0 || n > len(m.callers) || !slices.Equal(m.turns, m.callers[:n])):
		return fmt.Errorf("the callers %v have turns, of %v", m.turns, m.callers)
	case done && len(m.callers) > 0:
		return fmt.Errorf("it is done with the callers %v", m.callers)
	case !done && deadline.IsZero() && n == 0 && (m.question == 0 || !m.line.Awaits(m.question)):
		return fmt.Errorf("it is stuck %v with the callers %v", m.line.State(), m.callers)
	case !deadline.IsZero() && !deadline.After(m.now):
		return fmt.Errorf("its deadline has passed, so its timer would spin")
	}
	return nil
}

// Until it is done, a line has a deadline, an open question or a turn out. It
// gives turns from the front, and none while others are out.
func TestALineNeverGetsStuck(t *testing.T) {
	reached := map[State]int{}
	for seed := range uint64(2000) {
		m := monkey{Rand: rand.New(rand.NewPCG(seed, 0)), now: epoch}
		for i := 0; i < 200 && m.line.State() != Done; i++ {
			event := m.event()
			if err := m.step(event); err != nil {
				t.Fatalf("seed %d, step %d, %#v: %v", seed, i, event, err)
			}
			reached[m.line.State()]++
		}
	}
	for state := range Done + 1 {
		if reached[state] < 100 {
			t.Errorf("lines were %v only %d times", state, reached[state])
		}
	}
}

func TestCallersMatchAPlainList(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var cs callers
	var want []CallerID
	for id := range CallerID(3000) {
		if len(want) == 0 || random.IntN(2) == 0 {
			cs.add(caller{id: id})
			want = append(want, id)
		} else {
			want = without(want, cs.remove(want[random.IntN(len(want))]).id)
		}
		var got []CallerID
		for c := range cs.inOrder() {
			got = append(got, c.id)
		}
		if !slices.Equal(got, want) || cs.count != len(want) || len(cs.all) > 2*len(want) ||
			len(want) > 0 && (cs.first().id != want[0] || cs.last().id != want[len(want)-1]) {
			t.Fatalf("got %+v, want %v", cs, want)
		}
	}
}
