package node

import "time"

// This file fits the budget for new work to what the nodes and the links to them
// can carry. On slow ones the full budget would make a majority late, and then
// nothing is granted and renewals queue behind the clean-ups.

const (
	// leastNewWork is the floor of that budget, in keys.
	leastNewWork = 32
	// maxGrowth is the most by which it grows in a round trip.
	maxGrowth = 1.25
	// delaysPerTimeout sets how long a batch may wait behind others.
	delaysPerTimeout = 8
)

// gauge takes in the round trip of the oldest batch in flight, under link.mu. It
// reports whether the budget that would suit this node has changed.
func (s *session) gauge(b *batch, trip time.Duration) bool {
	l := s.link
	l.roundTrip.Store(int64(trip))

	// Ticks leave out a pause of this process.
	trip = min(trip, time.Duration(l.lag()+1)*l.tickLength())
	if b.backlog <= leastNewWork || trip < s.distance {
		s.distance = trip
	}
	room := int64(nextLimit(b.limit, trip-s.distance, l.cluster.config.Timeout))
	return l.room.Swap(room) != room
}

// nextLimit follows a batch that was sent under limit, and waited that long behind others.
func nextLimit(limit int, delay, timeout time.Duration) int {
	factor := min(float64(timeout/delaysPerTimeout+1)/float64(delay+1), maxGrowth)
	return min(max(int(float64(limit)*factor), leastNewWork), budgets[NewWork])
}

// adapt sets the budget to the most that suits a majority.
func (c *Cluster) adapt() {
	if rooms := c.sorted(func(l *link) int64 { return l.room.Load() }); len(rooms) >= c.Quorum() {
		c.admission.budgets[NewWork].resize(int(rooms[len(rooms)-c.Quorum()]))
	}
}
