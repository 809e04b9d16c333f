package clock_test

import (
	"testing"
	"time"
	"unsafe"

	"github.com/quorum/quorum/clock"
)

// withMonotonicOf returns wall with the monotonic reading of other, which no
// exported function can do. It relies on the layout of time.Time.
func withMonotonicOf(t *testing.T, wall, other time.Time) time.Time {
	t.Helper()
	type layout struct {
		_         uint64
		monotonic int64
	}
	mixed := wall
	(*layout)(unsafe.Pointer(&mixed)).monotonic = (*layout)(unsafe.Pointer(&other)).monotonic
	if mixed.Sub(other) != 0 || mixed.UnixNano() != wall.UnixNano() {
		t.Fatal("the layout of time.Time has changed")
	}
	return mixed
}

func TestDeadlineIsReachedByEitherClock(t *testing.T) {
	start := time.Now()
	deadline, later := start.Add(time.Second), start.Add(time.Hour)
	for name, test := range map[string]struct {
		now  time.Time
		want bool
	}{
		"early":               {start, false},
		"exactly":             {deadline, true},
		"after a suspend":     {withMonotonicOf(t, later, start), true},
		"wall clock set back": {withMonotonicOf(t, start, later), true},
	} {
		if got := clock.Reached(test.now, deadline); got != test.want {
			t.Errorf("%s: Reached = %v, want %v", name, got, test.want)
		}
	}
}

func TestValidityIsTheTTLLessOnePercentAndTwoMilliseconds(t *testing.T) {
	start := time.Now()
	if got := clock.DefaultDriftFactor.ValidUntil(start, 10*time.Second).Sub(start); got != 9898*time.Millisecond {
		t.Errorf("validity = %v, want 9.898s", got)
	}
}
