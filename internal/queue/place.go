package queue

import (
	"context"
	"time"

	"github.com/quorum/quorum/internal/protocol"
)

// A Turn lets a caller make one attempt. The zero value, with NoSlot, is an
// attempt out of turn.
type Turn[H any] struct {
	// Queued lets the attempt overwrite its marker.
	Queued *protocol.Turn
	// Slot is a semaphore's that looks free, or NoSlot.
	Slot int
	// Hold, if set, is the caller's now. It must take it over or release it.
	Hold H
}

// A Place is one caller's in a line. It ends with Granted or Leave.
type Place[H any] struct {
	lines *Lines[H]
	line  *driven[H]
	id    CallerID
	turn  chan Turn[H]
}

// Join puts a caller at the end of key's line.
func (ls *Lines[H]) Join(key string, mode protocol.Mode, terms Terms) *Place[H] {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	d := ls.lines[key]
	if d == nil {
		if d = (&driven[H]{key: key, places: map[CallerID]*Place[H]{}}); ls.life.Err() == nil {
			ls.add(d)
		}
	}
	return ls.join(d, mode, terms)
}

// JoinIfAhead is Join if others here are ahead of the caller. Otherwise it returns nil.
func (ls *Lines[H]) JoinIfAhead(key string, mode protocol.Mode, terms Terms) *Place[H] {
	if ls.count.Load() == 0 {
		return nil
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if d := ls.lines[key]; d != nil && d.line.IsAhead(mode) {
		return ls.join(d, mode, terms)
	}
	return nil
}

func (ls *Lines[H]) add(d *driven[H]) {
	// The line polls until the subscription is up, and asks again when it is.
	if !ls.subscribed {
		ls.subscribed = true
		ls.nodes.Subscribe(ls.config.Keyspace.Channel(ls.waiter), ls)
	}
	ls.lines[d.key] = d
	ls.count.Add(1)
}

func (ls *Lines[H]) join(d *driven[H], mode protocol.Mode, terms Terms) *Place[H] {
	ls.lastCaller++
	p := &Place[H]{lines: ls, line: d, id: ls.lastCaller, turn: make(chan Turn[H], 1)}
	d.places[p.id] = p
	ls.step(d, Joined{p.id, mode, terms})
	return p
}

// Await returns the caller's turn, which it answers with Granted, Refused or
// Leave. It reports false once ctx has ended or the lines are closed.
func (p *Place[H]) Await(ctx context.Context) (Turn[H], bool) {
	select {
	case turn := <-p.turn:
		return turn, true
	case <-ctx.Done():
	case <-p.lines.life.Done():
	}
	return Turn[H]{}, false
}

// Refused keeps the caller's place. trouble and pause are as in the event.
func (p *Place[H]) Refused(trouble error, pause time.Duration) {
	p.lines.mu.Lock()
	defer p.lines.mu.Unlock()
	p.lines.step(p.line, Refused{p.id, trouble, pause})
}

// Granted takes a caller that has its lock out of the line.
func (p *Place[H]) Granted() {
	p.lines.mu.Lock()
	defer p.lines.mu.Unlock()
	delete(p.line.places, p.id)
	p.lines.step(p.line, Granted{p.id})
}

// Leave gives up the place. It returns a hold that was passed to the caller at
// the last moment, which it must release, and the line's trouble.
func (p *Place[H]) Leave() (unused H, trouble error) {
	p.lines.mu.Lock()
	defer p.lines.mu.Unlock()
	select {
	case turn := <-p.turn:
		unused = turn.Hold
	default:
	}
	delete(p.line.places, p.id)
	p.lines.step(p.line, Left{p.id})
	return unused, p.line.line.Trouble()
}
