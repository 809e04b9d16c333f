// Package backoff spaces out retries.
package backoff

import (
	"math/rand/v2"
	"time"
)

// A Backoff yields pauses that double from Min up to Max.
type Backoff struct {
	Min, Max time.Duration
	ceiling  time.Duration
}

// Next returns the next pause, with jitter.
func (b *Backoff) Next() time.Duration {
	b.ceiling = min(max(2*b.ceiling, b.Min), b.Max)
	return Jitter(b.ceiling)
}

// Reset starts again from Min.
func (b *Backoff) Reset() { b.ceiling = 0 }

// Jitter returns between half of d and all of it, so that contenders which
// collided once drift apart.
func Jitter(d time.Duration) time.Duration {
	return d - rand.N(d/2+1)
}

// Sleep waits for d. It reports false if stop was closed first.
func Sleep(stop <-chan struct{}, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-stop:
		return false
	}
}
