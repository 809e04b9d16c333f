package node

import (
	"sync"
	"sync/atomic"
	"time"
)

// leastNewWork is the floor of the budget for new work, in keys.
const leastNewWork = 32

// congestion fits the budget for new work to what the nodes and the links to
// them can carry. On slow ones the full budget would make a majority late, and
// then nothing is granted and renewals queue behind the clean-ups.
type congestion struct {
	limit   atomic.Int64 // is written under mu
	mu      sync.Mutex
	changed time.Time
}

// adapt follows the time that a majority's last batches spent waiting behind
// others. The distance to the nodes is no part of that. l has just answered.
func (c *Cluster) adapt(l *link) {
	g := &c.admission.congestion
	next := func(delay time.Duration) (limit int, differs bool) {
		present := int(g.limit.Load())
		limit = nextLimit(present, delay, c.config.Timeout)
		return limit, limit != present
	}
	// On healthy nodes the readers get no further, and so share no mutex.
	if _, differs := next(time.Duration(l.delay.Load())); !differs {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	// A change shows in the delay only a round trip later.
	limit, differs := next(c.ofMajority(func(l *link) int64 { return l.delay.Load() }))
	if differs && time.Since(g.changed) >= c.RoundTrip() {
		g.limit.Store(int64(limit))
		g.changed = time.Now()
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
