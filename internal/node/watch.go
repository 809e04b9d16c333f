package node

import (
	"fmt"
	"time"
)

// Lateness is counted in ticks, not read off the clock, so that a pause of this
// process is not blamed on the node.
const (
	ticksPerTimeout = 4
	// ticksToRedial leaves a new connection time to save the calls that wait.
	ticksToRedial = ticksPerTimeout / 2
)

// A watch times all of a link's calls with one timer, which runs while the node
// owes something. It is guarded by link.mu.
type watch struct {
	timer   *time.Timer
	running bool
	ticks   int
	// unconnected is the tick since which calls have waited for a connection.
	unconnected int
	heard       uint64 // link.heard at the last tick
	heardAt     int
}

func (l *link) tickLength() time.Duration { return l.cluster.config.Timeout / ticksPerTimeout }

func (l *link) startWatch() {
	w := &l.watch
	if w.running || !l.owes() {
		return
	}
	w.running, w.unconnected = true, w.ticks
	if w.timer == nil {
		w.timer = time.AfterFunc(l.tickLength(), l.tick)
	} else {
		w.timer.Reset(l.tickLength())
	}
}

// owes reports whether the node should be heard from soon.
func (l *link) owes() bool {
	if l.session == nil {
		return l.fault == nil && len(l.queue) > 0
	}
	return len(l.queue) > 0 || len(l.flight) > 0 || l.session.checkDue
}

// lag is the age, in ticks, of the oldest call that the node owes. A node that
// trickles replies is as late as one that sends none.
func (l *link) lag() int {
	switch {
	case l.session == nil:
		return l.watch.ticks - l.watch.unconnected
	case len(l.flight) > 0:
		return l.watch.ticks - l.flight[0].tick
	default:
		return 0
	}
}

func (l *link) tick() {
	l.mu.Lock()
	w := &l.watch
	if w.running = l.owes(); !w.running {
		l.mu.Unlock()
		return
	}
	w.timer.Reset(l.tickLength())
	w.ticks++
	if heard := l.heard.Load(); heard != w.heard {
		w.heard, w.heardAt = heard, w.ticks
	}

	// A silent connection may be dead while the node is well.
	silence := min(l.lag(), w.ticks-w.heardAt)
	if l.session != nil && silence > ticksToRedial && l.isUnusual(time.Duration(silence-1)*l.tickLength()) {
		signal(l.redial)
	}
	if l.lag() <= ticksPerTimeout || l.fault != nil {
		l.mu.Unlock()
		return
	}
	err := fmt.Errorf("no answer within the node timeout of %v (WithNodeTimeout)", l.cluster.config.Timeout)
	owed := l.setFault(err)
	l.mu.Unlock()
	l.abstain(owed, err)
}

// isUnusual keeps a distant node from being redialled at every call.
func (l *link) isUnusual(silence time.Duration) bool {
	return silence > min(2*time.Duration(l.roundTrip.Load()), l.cluster.config.Timeout)
}

// Suspect tries a new connection to each node that has owed an answer for that
// long. It is for a lease that would run out before the node timeout does.
func (c *Cluster) Suspect(after time.Duration) {
	for _, l := range c.links {
		l.mu.Lock()
		if len(l.flight) > 0 {
			if owed := time.Since(l.flight[0].started); owed >= after && l.isUnusual(owed) {
				signal(l.redial)
			}
		}
		l.mu.Unlock()
	}
}
