package node

import (
	"fmt"
	"time"
)

// swapTime is how long two addresses may lead to one server before that is a
// mistake. When servers swap addresses, one link finds out before the other.
const swapTime = 2 * time.Second

// An identity is the server behind a link.
type identity struct {
	runID     string
	connected bool
	contested time.Time // since when its address has led to another link's server
}

// Duplicate returns an error while two endpoints lead to one server.
func (c *Cluster) Duplicate() error {
	if err := c.duplicate.Load(); err != nil {
		return *err
	}
	return nil
}

// identify lets one link at a time speak for a server, until it calls disown.
// moved says that another link did before, whose vote may still be in a tally.
func (c *Cluster) identify(l *link, runID string) (moved bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	own := &c.servers[l.index]
	for i, other := range c.servers {
		if runID == "" || other.runID != runID || i == l.index {
			continue
		}
		if !other.connected {
			c.servers[i].runID, moved = "", true
			continue
		}
		if own.contested.IsZero() {
			own.contested = time.Now()
		}
		if own.runID != "" && time.Since(own.contested) < swapTime {
			signal(c.links[i].redial)
			return false, errMoving
		}
		return false, fmt.Errorf("%s and %s are the same server, and %w", c.Name(i), l.endpoint.Name, errDuplicate)
	}
	*own = identity{runID: runID, connected: true}
	return moved, nil
}

func (c *Cluster) disown(l *link) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.servers[l.index].connected = false
}

func (c *Cluster) runID(l *link) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.servers[l.index].runID
}
