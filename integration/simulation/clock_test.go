package simulation

import (
	"math"
	"time"

	"github.com/quorum/quorum/clock"
)

// skew is how a machine's clock differs from true time.
type skew struct {
	offset time.Duration
	rate   float64 // at least 1, so that no TTL lasts longer than it says
}

func (s skew) now(start time.Time) time.Time {
	return start.Add(s.offset + time.Duration(s.rate*float64(time.Since(start))))
}

// trueLength rounds up, so that a timer is never early by its own clock.
func (s skew) trueLength(d time.Duration) time.Duration {
	return time.Duration(math.Ceil(float64(d) / s.rate))
}

// hostClock is the clock of a client's machine.
type hostClock struct {
	world *world
	host  int
}

func (c hostClock) skew() skew     { return c.world.hosts[c.host] }
func (c hostClock) Now() time.Time { return c.skew().now(c.world.start) }

func (c hostClock) remaining(until time.Time) time.Duration {
	return c.skew().trueLength(until.Sub(c.Now()))
}

func (c hostClock) AfterFunc(d time.Duration, f func()) clock.Timer {
	return hostTimer{time.AfterFunc(c.delay(d), f), c}
}

// delay is the true time until a timer fires. One that falls due while the
// host's timers stand still fires afterwards, as in a process that was paused.
func (c hostClock) delay(d time.Duration) time.Duration {
	now := c.world.elapsed()
	due := now + c.skew().trueLength(d)
	for _, f := range c.world.faults {
		if f.kind == lateTimers && f.host == c.host && f.from <= due {
			due = max(due, f.to)
		}
	}
	return due - now
}

type hostTimer struct {
	*time.Timer
	clock hostClock
}

func (t hostTimer) Reset(d time.Duration) bool { return t.Timer.Reset(t.clock.delay(d)) }
