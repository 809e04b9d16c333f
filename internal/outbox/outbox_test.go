package outbox

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// synctest also fails a test that leaves the outbox's goroutine behind.

func TestCallsRunInOrderWhateverPanics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var o Outbox
		var got []int
		for i := range 6 {
			o.Add(func() {
				got = append(got, i)
				panic("in a user's code")
			})
			if i%3 == 2 {
				o.Flush(t.Context())
			}
		}
		if !slices.Equal(got, []int{0, 1, 2, 3, 4, 5}) {
			t.Errorf("ran %v", got)
		}
	})
}

func TestABlockedCallCostsOnlyTheOffersBeyondCapacity(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var o Outbox
		var offered, added int
		start := time.Now()
		o.Add(func() { time.Sleep(time.Hour) })
		synctest.Wait()
		for range capacity + 10 {
			o.Offer(func() { offered++ })
		}
		o.Add(func() { added++ })

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if o.Flush(ctx); time.Since(start) != time.Second {
			t.Errorf("adding and a flush of a second took %v", time.Since(start))
		}
		if o.Flush(t.Context()); offered != capacity || added != 1 {
			t.Errorf("ran %d offered calls and %d added", offered, added)
		}
	})
}

func TestACallMayAddAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var o Outbox
		var ran bool
		o.Add(func() { o.Add(func() { ran = true }) })
		if o.Flush(t.Context()); !ran {
			t.Error("Flush returned before the second call")
		}
	})
}
