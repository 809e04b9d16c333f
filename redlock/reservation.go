package redlock

import (
	"time"

	"github.com/quorum/quorum/internal/protocol"
)

// longestReservation bounds how long a caller of several names keeps others from
// a name that it does not hold.
const longestReservation = 30 * time.Second

// A reservation lets a caller of several names keep those that are free while
// it waits for the next. Without one it would starve while any two are always
// busy. It must lapse, because the holder of the next name may be waiting for a
// reserved one. Each lasts twice as long as the wait before it, so that one of
// them is long enough.
type reservation struct {
	id           string
	since, until time.Time
}

// next returns the reservation for a turn. The first turn has none.
func (r *reservation) next(now time.Time) (id string, left time.Duration) {
	switch {
	case r.since.IsZero():
		r.since = now
		return "", 0
	case r.id == "":
		r.id = protocol.NewWaiterID()
	}
	if !now.Before(r.until) {
		r.since, r.until = now, now.Add(min(max(2*now.Sub(r.since), protocol.MarkerLife), longestReservation))
	}
	return r.id, r.until.Sub(now)
}
