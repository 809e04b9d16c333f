// Package clock is the time source of a coordinator, and the arithmetic that
// turns a key's TTL into the time for which its holder may trust it.
package clock

import "time"

// A Clock governs leases' validity, their renewal and the age of nodes.
// Network timeouts always follow package time.
type Clock interface {
	Now() time.Time
	// AfterFunc calls f once d has passed, as [time.AfterFunc] does.
	AfterFunc(d time.Duration, f func()) Timer
}

// A Timer is the pending call of an AfterFunc. [time.Timer] is one.
type Timer interface {
	Stop() bool
	Reset(d time.Duration) bool
}

// System is the machine's clock.
type System struct{}

// Now returns [time.Now].
func (System) Now() time.Time { return time.Now() }

// AfterFunc returns [time.AfterFunc].
func (System) AfterFunc(d time.Duration, f func()) Timer { return time.AfterFunc(d, f) }

// Reached reports whether deadline has come by the monotonic clock or by the
// wall clock. The first stands still while the machine is suspended and the
// second can be set back, so neither is enough alone.
func Reached(now, deadline time.Time) bool {
	return !now.Before(deadline) || !now.Round(0).Before(deadline.Round(0))
}
