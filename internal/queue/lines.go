package queue

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorum/quorum/internal/backoff"
	"github.com/quorum/quorum/internal/node"
	"github.com/quorum/quorum/internal/protocol"
	"github.com/quorum/quorum/internal/vote"
)

const (
	// refreshesPerLife lets an entry survive a refresh that is lost or late.
	refreshesPerLife = 3
	// pollSpacing is the time between the polls of all lines together.
	pollSpacing = 10 * time.Millisecond
	// minSlots is how many free slots a question asks for at least. Nodes differ
	// on which are free, and the lists must be long enough to overlap.
	minSlots = 16
)

// Config sets the pace of all lines.
type Config struct {
	Keyspace protocol.Keyspace
	// Life is how long an entry lasts on a node unless it is refreshed.
	Life time.Duration
	// RetryDelay is the longest pause between polls when no message will come.
	RetryDelay time.Duration
}

// Lines drives a line for each key that a coordinator's callers wait for. A hold
// of type H can be passed from one caller to the next.
type Lines[H any] struct {
	config    Config
	nodes     *node.Cluster
	waiter    string // how the nodes know this coordinator
	life      context.Context
	stop      context.CancelFunc
	questions sync.WaitGroup
	count     atomic.Int32 // len(lines), for the uncontended path

	// mu guards every line too. Commands are queued under it, so that they reach
	// the nodes in the order of the lines' actions.
	mu         sync.Mutex
	lines      map[string]*driven[H]
	lastCaller CallerID
	subscribed bool
	hearing    int // nodes whose messages arrive
}

// A driven line is one with its timer and its callers' places.
type driven[H any] struct {
	key    string
	line   Line
	places map[CallerID]*Place[H]
	timer  *time.Timer
	wakeAt time.Time // zero while the timer is idle
}

// New returns lines that cost nothing until somebody joins one.
func New[H any](nodes *node.Cluster, config Config) *Lines[H] {
	ls := &Lines[H]{config: config, nodes: nodes, waiter: protocol.NewWaiterID(), lines: map[string]*driven[H]{}}
	ls.life, ls.stop = context.WithCancel(context.Background())
	return ls
}

// Quorum implements Rules.
func (ls *Lines[H]) Quorum() int { return ls.nodes.Quorum() }

// Pause implements Rules. The more lines there are, the longer it can get, so
// that polling costs little however many names are held.
func (ls *Lines[H]) Pause(failures int) time.Duration {
	longest := max(ls.config.RetryDelay, min(time.Duration(len(ls.lines))*pollSpacing, ls.config.Life/refreshesPerLife))
	return backoff.Jitter(min(time.Millisecond<<min(failures-1, 32), longest))
}

// Unlocked tells key's line that a holder has finished, and reports whether the
// next caller has inherited the hold. If not, the holder must release it.
func (ls *Lines[H]) Unlocked(key string, terms Terms, hold H) (passed bool) {
	if ls.count.Load() == 0 {
		return false
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	d := ls.lines[key]
	return d != nil && ls.stepWith(d, Unlocked{terms}, hold)
}

func (ls *Lines[H]) step(d *driven[H], event Event) {
	var none H
	ls.stepWith(d, event, none)
}

// stepWith gives a line an event, and carries out its actions.
func (ls *Lines[H]) stepWith(d *driven[H], event Event, hold H) (passed bool) {
	if ls.lines[d.key] != d {
		return false
	}
	now := time.Now()
	for _, action := range d.line.Step(ls, now, event) {
		switch a := action.(type) {
		case Ask:
			ls.ask(d, a)
		case Withdraw:
			ls.nodes.TellAll(protocol.Leave(ls.waiter, d.key))
		case Try:
			d.places[a.Caller].turn <- ls.turn(a)
		case Pass:
			d.places[a.Caller].turn <- Turn[H]{Slot: protocol.NoSlot, Hold: hold}
			passed = true
		}
	}
	if d.line.State() == Done {
		ls.drop(d)
	} else if at := d.line.Deadline(); !at.IsZero() && (d.wakeAt.IsZero() || at.Before(d.wakeAt)) {
		ls.wake(d, at, now)
	}
	return passed
}

func (ls *Lines[H]) drop(d *driven[H]) {
	if d.timer != nil {
		d.timer.Stop()
	}
	delete(ls.lines, d.key)
	ls.count.Add(-1)
}

func (ls *Lines[H]) wake(d *driven[H], at, now time.Time) {
	if d.wakeAt = at; d.timer != nil {
		d.timer.Reset(at.Sub(now))
		return
	}
	d.timer = time.AfterFunc(at.Sub(now), func() {
		ls.mu.Lock()
		defer ls.mu.Unlock()
		d.wakeAt = time.Time{}
		ls.step(d, Tick{})
	})
}

func (ls *Lines[H]) turn(try Try) Turn[H] {
	turn := Turn[H]{Slot: try.Slot}
	if try.Ticket != 0 {
		turn.Queued = &protocol.Turn{Ticket: try.Ticket, Behind: ls.entry(try.Behind)}
	}
	return turn
}

// entry gives a distant waiter the time to hear its call and make its attempt.
func (ls *Lines[H]) entry(e Entry) protocol.Entry {
	markerLife := max(protocol.MarkerLife, 3*ls.nodes.RoundTrip())
	return protocol.Entry{
		Waiter: ls.waiter, Ticket: e.Ticket, Mode: e.Mode, Callers: e.Callers,
		Life: max(ls.config.Life, refreshesPerLife*markerLife), MarkerLife: markerLife,
	}
}

// ask sends a question at once if the nodes have room for it, and otherwise as
// soon as they have, unless the line has moved on by then.
func (ls *Lines[H]) ask(d *driven[H], ask Ask) {
	send := func(permit node.Permit) *node.Round {
		question := protocol.Question{
			Entry: ls.entry(ask.Entry), Highest: ask.Highest, Draw: ask.Draw,
			Slots: min(max(ask.Entry.Callers, minSlots), maxTurns), FirstSlot: rand.N(max(ask.Entry.Mode.Limit(), 1)),
		}
		return ls.nodes.Ask(question.Ask(d.key), vote.Confirm, permit)
	}
	var round *node.Round
	if permit, admitted := ls.nodes.TryAdmit(node.NewWork, protocol.QuestionWeight); admitted {
		round = send(permit)
	}

	ls.questions.Go(func() {
		if round == nil {
			permit, admitted := ls.nodes.Admit(ls.life, node.NewWork, protocol.QuestionWeight)
			ls.mu.Lock()
			if admitted && ls.lines[d.key] == d && d.line.Awaits(ask.Question) {
				round = send(permit)
			}
			ls.mu.Unlock()
			if round == nil {
				permit.Return()
				return
			}
		}
		answer := readAnswer(round.Wait(ls.life), ask.Entry.Mode, ls.config.Life/refreshesPerLife)
		ls.mu.Lock()
		defer ls.mu.Unlock()
		answer.Poll = answer.Poll || ls.isDeaf()
		ls.step(d, Answered{ask.Question, answer})
	})
}

func (ls *Lines[H]) isDeaf() bool { return ls.hearing < ls.nodes.Quorum() }

// Subscribed makes the lines ask again whenever a call may have been missed.
func (ls *Lines[H]) Subscribed(hearing bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	wasDeaf := ls.isDeaf()
	if hearing {
		ls.hearing++
	} else {
		ls.hearing--
	}
	if hearing || ls.isDeaf() != wasDeaf {
		for _, d := range ls.lines {
			ls.step(d, Alerted{settleTime})
		}
	}
}

// Message implements [node.Subscriber].
func (ls *Lines[H]) Message(from int, message protocol.Message) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	switch d := ls.lines[message.Key]; {
	case d == nil:
	case message.Alert:
		ls.step(d, Alerted{protocol.MarkerLife})
	default:
		ls.step(d, Called{from, message.Slot})
	}
}

// Close ends all waits, and takes the lines out of the nodes' queues.
func (ls *Lines[H]) Close() {
	ls.mu.Lock()
	ls.stop()
	for _, d := range ls.lines {
		ls.nodes.TellAll(protocol.Leave(ls.waiter, d.key))
		ls.drop(d)
	}
	ls.mu.Unlock()
	ls.questions.Wait()
}
