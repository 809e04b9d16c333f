package node

import (
	"sync"
	"time"
)

// leastNewWork is the floor of the budget for new work, in keys.
const leastNewWork = 32

// congestion fits the budget for new work to what the nodes and the links to
// them can carry. On slow ones the full budget would make a majority late, and
// then nothing is granted and renewals queue behind the clean-ups.
type congestion struct {
	mu      sync.Mutex
	limit   int
	changed time.Time
}

// adapt follows the time that a majority's last batches spent waiting behind
// others. The distance to the nodes is no part of that.
func (c *Cluster) adapt() {
	delay, trip := c.ofMajority(func(l *link) int64 { return l.delay.Load() }), c.RoundTrip()
	g := &c.admission.congestion
	g.mu.Lock()
	defer g.mu.Unlock()
	// A change shows in the delay only a round trip later.
	if limit := nextLimit(g.limit, delay, c.config.Timeout); limit != g.limit && time.Since(g.changed) >= trip {
		g.limit, g.changed = limit, time.Now()
		c.admission.budgets[NewWork].resize(limit)
	}
}

// nextLimit keeps the delay at about a quarter of the node timeout.
func nextLimit(limit int, delay, timeout time.Duration) int {
	if tolerated := timeout / 4; delay > tolerated {
		return max(int(float64(limit)*tolerated.Seconds()/delay.Seconds()), leastNewWork)
	}
	return min(limit+limit/4, budgets[NewWork])
}
