package node

import (
	"errors"
	"time"
)

// A State says whether a node can vote.
type State string

// The states.
const (
	Connecting State = "connecting"
	WarmingUp  State = "warming up"
	Voting     State = "voting"
	Down       State = "down"
)

func (s State) connected() bool { return s == WarmingUp || s == Voting }

// A Status is what is known of a node without asking it.
type Status struct {
	Name      string
	State     State
	WarmingUp time.Duration // left until it votes
	Err       error         // why it cannot vote

	dialing  bool // no dial has failed since it last worked
	failures int
}

// Statuses returns the status of each node.
func (c *Cluster) Statuses() []Status {
	statuses := make([]Status, len(c.links))
	for i, l := range c.links {
		statuses[i] = l.status()
	}
	return statuses
}

func (l *link) status() Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	status := Status{Name: l.Name, State: Voting, dialing: l.dialing, failures: l.failures}
	switch {
	case l.fault != nil:
		status.State, status.Err = Down, l.fault
	case l.conn == nil:
		status.State, status.Err = Connecting, errNoAnswerYet
	default:
		if young := l.age.young(l.cluster.Clock.Now(), l.cluster.Guard); young != nil {
			status.State, status.WarmingUp, status.Err = WarmingUp, young.Left, young
		}
	}
	return status
}

// publish makes the link's present status known. It is called without l.mu.
func (l *link) publish() {
	l.publishing.Lock()
	defer l.publishing.Unlock()
	c, from, to := l.cluster, l.published, l.status()
	l.published = to

	if to.State.connected() && !from.State.connected() {
		c.up.Add(1)
	} else if from.State.connected() && !to.State.connected() {
		c.up.Add(-1)
	}
	if errors.Is(to.Err, errDuplicate) {
		c.duplicate.Store(&to.Err)
	} else if errors.Is(from.Err, errDuplicate) {
		c.duplicate.Store(nil)
	}
	c.signalChange()

	if l.maturity != nil {
		l.maturity.Stop()
	}
	if c.life.Err() != nil {
		return
	}
	if to.State == WarmingUp {
		l.maturity = c.Clock.AfterFunc(to.WarmingUp, l.publish)
	}
	if to.State != from.State {
		c.OnChange(from.State, to)
	}
}
