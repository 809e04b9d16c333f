package node

import "time"

// A client announces its guard in each witness, and renews that at each
// handshake. An announcement outlasts its client by more than the guard, and
// then lapses, so that one stray setting does not bind a fleet for good.
const (
	announcementLife  = 2*refreshInterval + 2*time.Second // beyond the guard itself
	announcementRenew = announcementLife / 2
	// adoptionLife is longer, because the nodes that carry an announcement can
	// lose it together with the locks.
	adoptionLife = announcementLife + announcementRenew
)

// An adoptedGuard is another client's, which is longer than this one's.
type adoptedGuard struct {
	guard time.Duration
	until time.Time
}

// Guard is the longest that this client knows of now, or 0 if its own is off.
func (c *Cluster) Guard() time.Duration { return c.guard(c.config.Clock.Now()) }

// guard is the longest that this client knows of.
func (c *Cluster) guard(now time.Time) time.Duration {
	if adopted := c.adopted.Load(); adopted != nil && now.Before(adopted.until) {
		return adopted.guard
	}
	return c.config.Guard
}

// adoptGuard takes in an announcement, and reports whether the guard has grown.
func (c *Cluster) adoptGuard(announced time.Duration) bool {
	// An announcement is rounded up to milliseconds.
	if c.config.Guard == 0 || announced < c.config.Guard+time.Millisecond {
		return false
	}
	now := c.config.Clock.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.guard(now)
	if announced >= before {
		c.adopted.Store(&adoptedGuard{announced, now.Add(announced + adoptionLife)})
	}
	return announced > before
}

// isGuarded reports whether the node's votes depend on its age.
func (l *link) isGuarded() bool {
	return l.cluster.config.Guard > 0 && !l.cluster.config.ReadOnly && l.barred == nil
}

func (l *link) young(sent time.Time) *YoungError {
	guard := l.cluster.guard(sent)
	if guard == 0 {
		return nil
	}
	return l.age.young(sent, guard+l.cluster.config.Drift.Drift(guard))
}
