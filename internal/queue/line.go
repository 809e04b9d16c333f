package queue

import (
	"container/list"
	"slices"
	"strconv"
	"time"

	"github.com/quorum/quorum/internal/backoff"
	"github.com/quorum/quorum/internal/claim"
	"github.com/quorum/quorum/internal/script"
	"github.com/quorum/quorum/internal/token"
)

const (
	// settleTime is how long a line lets news that is not urgent pile up, such as
	// a call from a minority, before it asks the nodes.
	settleTime = 10 * time.Millisecond
	// pollSpacing is the time between the polls of all lines together.
	pollSpacing = 10 * time.Millisecond
	// maxGroup bounds how many callers of a shared mode try at once.
	maxGroup = 256
)

// A line is the callers of one process that wait for one key. Its goroutine
// holds Lines.mu except while it sleeps or waits for the nodes.
type line struct {
	*Lines
	key    string
	wake   chan struct{}
	places list.List

	highest  int64 // the highest ticket that it knows of
	enqueued bool  // a node may have its entry

	due       time.Time // when to ask the nodes; zero if nothing is planned
	notBefore time.Time // holds back a line whose attempts fail
	pauses    backoff.Backoff

	callers []int // the nodes that have called it
	offers  claim.Offers

	// The present group of attempts.
	group, serving, granted, refused int

	trouble error
	pause   time.Duration
}

func newLine(ls *Lines, key string) *line {
	return &line{
		Lines: ls, key: key, wake: make(chan struct{}, 1), offers: claim.Offers{}, group: 1,
		pauses: backoff.Backoff{Min: time.Millisecond},
	}
}

func (l *line) join(mode token.Mode) *Place {
	p := &Place{line: l, mode: mode, turn: make(chan Turn, 1)}
	p.element = l.places.PushBack(p)
	l.askWithin(0)
	return p
}

func (l *line) first() *Place { return placeOf(l.places.Front()) }

func (l *line) over() bool { return l.places.Len() == 0 || l.isClosed() }

func (l *line) run() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	l.mu.Lock()
	defer l.mu.Unlock()
	for !l.over() {
		switch now := time.Now(); {
		case now.Before(l.notBefore):
			// Not even a call cuts this short: the release of the line's own
			// failed attempt may have caused it.
			timer.Reset(l.notBefore.Sub(now))
			l.sleep(timer.C)
		case len(l.callers) >= l.nodes.Quorum() && l.enqueued && l.first().ticket != 0:
			l.serve()
		case now.Before(l.due):
			timer.Reset(l.due.Sub(now))
			l.sleep(timer.C)
		case l.trouble != nil || !l.consult():
			// An entry that cannot use its turn would hold up other processes.
			// Plain attempts find out what is wrong, and when it is over.
			l.withdraw()
			l.serve()
		}
	}
	// Under the mutex, so that the key's next line enqueues behind this.
	l.withdraw()
	delete(l.lines, l.key)
	l.count.Add(-1)
}

func (l *line) sleep(alarm <-chan time.Time) {
	l.mu.Unlock()
	defer l.mu.Lock()
	select {
	case <-l.wake:
	case <-alarm:
	}
}

func (l *line) signal() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// askWithin brings the next consultation forward.
func (l *line) askWithin(d time.Duration) {
	if at := time.Now().Add(d); l.due.IsZero() || at.Before(l.due) {
		l.due = at
		l.signal()
	}
}

// nextPause is for a line that no message will call. The more lines there are,
// the longer it can get, so that polling costs little however many names are held.
func (l *line) nextPause() time.Duration {
	l.pauses.Max = max(l.RetryDelay, min(time.Duration(len(l.lines))*pollSpacing, l.Life/refreshesPerLife))
	return l.pauses.Next()
}

func (l *line) called(by int, slot string) {
	if !slices.Contains(l.callers, by) {
		l.callers = append(l.callers, by)
	}
	if slot, err := strconv.Atoi(slot); err == nil {
		l.offers[slot]++
	}
	if len(l.callers) >= l.nodes.Quorum() {
		l.signal()
	} else if l.serving == 0 {
		l.askWithin(settleTime)
	}
}

func (l *line) forgetCalls() {
	l.callers = l.callers[:0]
	clear(l.offers)
}

// serve gives a turn to the first caller, and to those right behind it that
// can share the lock with it, and waits for their reports.
func (l *line) serve() {
	if l.over() {
		return
	}
	mode := l.first().mode
	size := l.handOutTurns(mode)
	for l.serving > 0 && !l.isClosed() {
		l.sleep(nil)
	}

	if l.granted < size {
		l.group = 1
		if l.refused > 0 {
			l.notBefore = time.Now().Add(max(l.nextPause(), l.pause))
		}
		l.askWithin(0)
		return
	}
	l.pauses.Reset()
	l.notBefore = time.Time{}
	if mode != token.Exclusive {
		l.group = min(2*l.group, maxGroup)
	}
	if mode != token.Exclusive || !l.enqueued || l.deaf() {
		l.askWithin(0)
	} else {
		// The release will call us. This is for a holder that never releases.
		l.askWithin(script.MarkerLife)
	}
}

func (l *line) handOutTurns(mode token.Mode) (size int) {
	size = l.group
	slots := l.offers.Best(mode.Limit(), l.nodes.Quorum())
	if mode == token.Exclusive {
		size = 1
	} else if mode.Limit() > 0 {
		size = min(size, max(len(slots), 1))
	}
	group := []*Place{l.first()}
	rest := l.places.Front().Next()
	for ; len(group) < size && rest != nil && placeOf(rest).mode == mode && placeOf(rest).ticket != 0; rest = rest.Next() {
		group = append(group, placeOf(rest))
	}

	// Each attempt also moves the line's entry on to the callers that remain.
	next := &Place{}
	if rest != nil {
		next = placeOf(rest)
	}
	remaining := l.places.Len() - len(group)
	for i, p := range group {
		var turn Turn
		if l.enqueued {
			turn.Args = []any{l.key, l.waiter, p.ticket, next.ticket, remaining, string(next.mode), l.Life.Milliseconds()}
		}
		if i < len(slots) {
			turn.Slots = slots[i : i+1]
		}
		p.serving = true
		p.turn <- turn
	}
	l.serving, l.granted, l.refused, l.pause = len(group), 0, 0, 0
	return len(group)
}
