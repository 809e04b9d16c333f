package workload

import (
	"context"
	"strconv"
	"time"

	"github.com/quorum/quorum/internal/history"
)

const (
	// briefHold lets a few holds in a row outlast the time for which a process
	// may pass one grant on.
	briefHold = 40 * time.Millisecond
	// floodCallers is the most that a flood has.
	floodCallers = 64
)

// crowd has several callers of this process take one name a few times each, so
// that holds are passed on inside the process.
func (w *worker) crowd(ctx context.Context) {
	name, turns := w.name(), 1+w.random.IntN(2)
	w.together(2+w.random.IntN(3), func(w *worker) {
		for range turns {
			w.takeBriefly(ctx, w.waitFor(history.Exclusive, name), w.patience())
		}
	})
}

// flood has many callers arrive at once, of whom most give up in mid-call. Their
// names are their own, so a flood must cost no other lease anything.
func (w *worker) flood(ctx context.Context) {
	// From less than a round trip to many.
	patience := time.Millisecond << w.random.IntN(8)
	kind := w.random.IntN(3)
	name := func(w *worker) string { return "flood:" + strconv.Itoa(w.random.IntN(floodCallers/2)) }
	w.together(floodCallers/2+w.random.IntN(floodCallers/2), func(w *worker) {
		call := w.waitFor(history.Exclusive, name(w))
		switch kind {
		case 0:
			call.Kind, call.Names = history.Read, []string{"flood"}
		case 1:
			call.Names = append(call.Names, name(w), name(w))
		}
		w.takeBriefly(ctx, call, w.upTo(patience))
	})
}

// takeBriefly is take with a hold that is short or empty. An empty one lasts a
// nanosecond, which keeps grants in order in fake time.
func (w *worker) takeBriefly(ctx context.Context, c history.Call, patience time.Duration) {
	call, lease := w.obtain(ctx, c, patience)
	if lease == nil {
		return
	}
	if c.Kind == history.Exclusive && w.oneIn(2) {
		w.fence(ctx, call, lease)
	}
	length := time.Nanosecond
	if w.oneIn(2) {
		length += w.upTo(briefHold)
	}
	w.keep(ctx, call, lease, length)
	w.finish(call, lease.Unlock(ctx))
}
