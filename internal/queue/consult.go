package queue

import (
	"context"
	"slices"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/internal/node"
	"github.com/quorum/quorum/internal/script"
	"github.com/quorum/quorum/internal/vote"
)

const (
	// refreshesPerLife lets an entry survive a refresh that is lost or late.
	refreshesPerLife = 3
	// maxConsulting keeps any number of lines from crowding out renewals.
	maxConsulting = 1024
)

// consult refreshes the line's entry, draws a ticket for new callers, and
// serves the first if its turn has come. It reports false if the nodes cannot
// queue the line, or have something to say that only an attempt can report.
func (l *line) consult() bool {
	first, newcomers := l.first(), l.newcomers()
	command := node.Command{Script: script.Wait, Keys: []any{l.key}, Votes: true, Args: []any{
		l.waiter, first.ticket, l.places.Len(), string(first.mode), l.Life.Milliseconds(),
		l.highest, min(len(newcomers), 1), l.group,
	}}
	l.forgetCalls()
	l.due, l.enqueued = time.Time{}, true

	l.mu.Unlock()
	l.consulting <- struct{}{}
	result := l.nodes.Ask(command, vote.Confirm).Wait(context.Background())
	<-l.consulting
	l.mu.Lock()

	view := readView(result)
	if !view.usable {
		return false
	}
	l.highest = max(l.highest, view.highest)
	for _, p := range newcomers {
		p.ticket = l.highest
	}
	if len(newcomers) > 0 && !view.agreed {
		// A majority must know the ticket, or a later caller could draw a lower one.
		l.askWithin(0)
	}

	switch {
	case l.over() || l.first() != first:
		l.askWithin(0)
	case result.Outcome == vote.Won:
		clear(l.offers)
		for _, slots := range view.slots {
			l.offers.Add(slots)
		}
		l.serve()
	case view.foreign || l.deaf():
		l.askWithin(min(view.wait, l.nextPause(), l.Life/refreshesPerLife))
	default:
		l.askWithin(min(view.wait, l.Life/refreshesPerLife))
	}
	return true
}

// newcomers returns the callers without a ticket. They all get the same one,
// as they arrived within one round trip, and the line keeps their order.
func (l *line) newcomers() (places []*Place) {
	for e := l.places.Back(); e != nil && placeOf(e).ticket == 0; e = e.Prev() {
		places = append(places, placeOf(e))
	}
	return places
}

func (l *line) withdraw() {
	if l.enqueued {
		l.enqueued = false
		l.nodes.Broadcast(&node.Command{Script: script.Leave, Keys: []any{l.key}, Args: []any{l.waiter}}, nil)
	}
}

// A view is what the replies to wait.lua add up to.
type view struct {
	usable  bool
	highest int64
	agreed  bool // on highest
	wait    time.Duration
	foreign bool
	slots   [][]any
}

func readView(result node.Result) view {
	v := view{agreed: true, wait: time.Hour}
	var waits []time.Duration
	var answers, hopeless int
	for _, reply := range result.Replies {
		var highest, wait int64
		var foreign bool
		slots, err := redis.Scan(reply.Values, &highest, &wait, &foreign)
		if err != nil || reply.Vote == vote.Abstain {
			continue
		}
		v.agreed = v.agreed && (answers == 0 || highest == v.highest)
		v.highest, v.foreign, v.slots = max(v.highest, highest), v.foreign || foreign, append(v.slots, slots)
		answers++
		switch {
		case reply.Status < script.Refused:
			hopeless++
		case reply.Vote == vote.No:
			waits = append(waits, time.Duration(max(wait, 1))*time.Millisecond)
		}
	}
	v.usable = answers >= result.Quorum() && !result.Blocks(hopeless)

	// The turn can come once enough refusals have lapsed to make a majority
	// with the nodes that said yes or have yet to answer.
	slices.Sort(waits)
	if needed := max(result.Quorum()-result.Yes-result.Missing(), 1); needed <= len(waits) {
		v.wait = waits[needed-1]
	}
	return v
}
