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

// A Status is what is known of a node without asking it.
type Status struct {
	Name      string
	State     State
	WarmingUp time.Duration // left until it votes
	Err       error         // why it cannot vote

	answering bool // it is connected and on time, even if it may not vote
	dialing   bool
	failures  int
}

// Statuses returns the status of each node.
func (c *Cluster) Statuses() []Status {
	statuses := make([]Status, len(c.links))
	for i, l := range c.links {
		statuses[i] = l.status()
	}
	return statuses
}

// CanVote reports whether a majority of the nodes is voting.
func (c *Cluster) CanVote() bool {
	var voting int
	for _, l := range c.links {
		if l.status().State == Voting {
			voting++
		}
	}
	return voting >= c.Quorum()
}

func (l *link) status() Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	status := Status{Name: l.endpoint.Name, State: Voting, answering: l.session != nil && l.fault == nil, dialing: l.dialing, failures: l.failures}
	switch {
	case l.fault != nil:
		status.State, status.Err = Down, l.fault
	case l.session == nil:
		status.State, status.Err = Connecting, errNoAnswerYet
	case l.barred != nil:
		status.State, status.Err = Down, l.barred
	default:
		if young := l.young(l.cluster.config.Clock.Now()); young != nil {
			status.State, status.WarmingUp, status.Err = WarmingUp, young.Left, young
		}
	}
	return status
}

// publish is for news that can concern every node, such as a longer guard.
func (c *Cluster) publish() {
	for _, l := range c.links {
		l.publish()
	}
}

// publish makes the link's present status known. It is called without l.mu.
func (l *link) publish() {
	l.publishing.Lock()
	defer l.publishing.Unlock()
	c, from, to := l.cluster, l.published, l.status()
	l.published = to

	if to.answering && !from.answering {
		c.answering.Add(1)
	} else if from.answering && !to.answering {
		c.answering.Add(-1)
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
		l.maturity = c.config.Clock.AfterFunc(to.WarmingUp, l.publish)
	}
	if to.State != from.State {
		c.config.OnChange(from.State, to)
	}
}
