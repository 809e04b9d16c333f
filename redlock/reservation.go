package redlock

import (
	"context"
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

// markerLife is how long the markers of a reservation with that much time left
// are made to last. If its caller crashes, the names are so free within a TTL.
func (w *waiter) markerLife(left time.Duration) time.Duration {
	return min(left, max(w.req.terms.ttl, protocol.MarkerLife), maxQueueLife)
}

// reserve lets a turn leave a reservation if it is refused. From then on, a
// coordinator that closes waits for the caller to cancel it.
func (w *waiter) reserve(t *protocol.Turn) {
	hadOne := w.reservation.id != ""
	id, left := w.reservation.next(time.Now())
	if t.Reservation, t.ReserveFor = id, w.markerLife(left); id != "" && !hadOne {
		w.c.enter()
	}
}

func (w *waiter) awaitKeepingReservation(ctx context.Context) (turn, bool) {
	for life := w.markerLife(longestReservation); time.Now().Before(w.reservation.until); {
		spell, cancel := context.WithTimeout(ctx, life/renewalsPerTrust)
		t, ok := w.place.Await(spell)
		if cancel(); ok || ctx.Err() != nil || w.c.isClosing() {
			return t, ok
		}
		keys := w.c.config.keyspace.Keys(w.req.names[:w.blocker])
		if left := time.Until(w.reservation.until); left > 0 && len(keys) > 0 {
			w.c.nodes.TellAll(protocol.KeepReservation(w.reservation.id, keys, w.markerLife(left)))
		}
	}
	return w.place.Await(ctx)
}

func (w *waiter) cancelReservation() {
	if id := w.reservation.id; id != "" {
		w.c.nodes.TellAll(protocol.Leave(id, w.c.config.keyspace.Keys(w.req.names)...))
		w.c.leave()
	}
}
