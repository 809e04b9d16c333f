package queue

import (
	"container/list"
	"context"
	"time"

	"github.com/quorum/quorum/internal/token"
)

// A Turn is leave to make one attempt.
type Turn struct {
	// Args lets the attempt claim its marker. It is nil while the line polls.
	Args []any
	// Slots are a semaphore's likely free slots.
	Slots []int
}

// A Place is one caller in a line.
type Place struct {
	line    *line
	mode    token.Mode
	turn    chan Turn
	element *list.Element // nil once it has left
	ticket  int64         // 0 until drawn
	serving bool          // it was given a turn and has not reported
}

func placeOf(e *list.Element) *Place {
	p, _ := e.Value.(*Place)
	return p
}

// Await returns the caller's turn, which it answers with Granted, Refused,
// Troubled or Leave. It reports false once ctx has ended or the lines are closed.
func (p *Place) Await(ctx context.Context) (Turn, bool) {
	select {
	case turn := <-p.turn:
		return turn, true
	case <-ctx.Done():
	case <-p.line.closed:
	}
	return Turn{}, false
}

// Granted takes a caller that has its lock out of the line.
func (p *Place) Granted() {
	p.line.mu.Lock()
	defer p.line.mu.Unlock()
	p.line.granted++
	p.line.trouble = nil
	p.finishTurn()
	p.remove()
}

// Refused keeps the place of a caller that found the name held.
func (p *Place) Refused() { p.Troubled(nil, 0) }

// Troubled keeps the place of a caller that could not get a majority's vote,
// and will not for at least that long.
func (p *Place) Troubled(err error, pause time.Duration) {
	p.line.mu.Lock()
	defer p.line.mu.Unlock()
	p.line.refused++
	p.line.trouble, p.line.pause = err, pause
	p.finishTurn()
}

// Trouble is what kept the line's last attempt from a majority's vote, or nil.
func (p *Place) Trouble() error {
	p.line.mu.Lock()
	defer p.line.mu.Unlock()
	return p.line.trouble
}

// Leave gives up the place. It does nothing after Granted.
func (p *Place) Leave() {
	p.line.mu.Lock()
	defer p.line.mu.Unlock()
	if p.element == nil {
		return
	}
	p.finishTurn()
	p.remove()
	p.line.askWithin(settleTime)
}

func (p *Place) finishTurn() {
	if !p.serving {
		return
	}
	p.serving = false
	// Calls that trailed the majority's were for this turn. The next can only
	// come after this caller unlocks, which is later than this.
	p.line.forgetCalls()
	p.line.serving--
	p.line.signal()
}

func (p *Place) remove() {
	p.line.places.Remove(p.element)
	p.element = nil
	p.line.signal()
}
