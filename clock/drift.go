package clock

import "time"

// A DriftFactor is the share by which the rates of two clocks may differ.
type DriftFactor float64

// DefaultDriftFactor allows for clocks whose rates differ by 1%.
const DefaultDriftFactor DriftFactor = 0.01

// expiryPrecision covers the rounding of a TTL and of a node's clock to
// milliseconds.
const expiryPrecision = 2 * time.Millisecond

// Drift is how far two clocks may disagree about a span of length d.
func (f DriftFactor) Drift(d time.Duration) time.Duration {
	return time.Duration(float64(d)*float64(f)) + expiryPrecision
}

// ValidUntil is the time up to which a key that was requested at start is
// sure to exist. Counting from the request charges the holder for all the
// time that the nodes took to answer.
func (f DriftFactor) ValidUntil(start time.Time, ttl time.Duration) time.Time {
	return start.Add(ttl - f.Drift(ttl))
}
