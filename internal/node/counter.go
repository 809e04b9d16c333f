package node

import (
	"time"

	"github.com/quorum/quorum/internal/protocol"
)

// A counter is what is known of a node's fence counter. It is guarded by link.mu.
type counter struct {
	known int64
	// A node that may have lost its counter is given the others' until then,
	// which is long enough for each of them to be checked again.
	restoreUntil time.Time
}

// shareCounter takes in a node's fence counter, and raises those that may have
// been lost to the highest one seen. Without this, a rolling restart would
// forget counters that are ahead of the clocks. A higher counter never does harm.
func (c *Cluster) shareCounter(seen int64) {
	c.mu.Lock()
	c.counter = max(c.counter, seen)
	highest := c.counter
	c.mu.Unlock()
	if c.config.ReadOnly {
		return
	}
	for i, l := range c.links {
		l.mu.Lock()
		behind := l.counter.known < highest && time.Now().Before(l.counter.restoreUntil)
		if behind {
			l.counter.known = highest
		}
		l.mu.Unlock()
		if behind {
			c.Tell(i, new(protocol.RestoreCounter(highest)))
		}
	}
}
