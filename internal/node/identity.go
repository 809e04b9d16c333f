package node

import "fmt"

// An identity is the server behind a link.
type identity struct {
	runID     string
	connected bool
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
	for i, other := range c.servers {
		if runID == "" || other.runID != runID || i == l.index {
			continue
		}
		if other.connected {
			return false, fmt.Errorf("%s and %s are the same server, and %w", c.Name(i), l.Name, errDuplicate)
		}
		c.servers[i], moved = identity{}, true
	}
	c.servers[l.index] = identity{runID: runID, connected: true}
	return moved, nil
}

func (c *Cluster) disown(l *link) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.servers[l.index].connected = false
}
