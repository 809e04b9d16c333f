package redlock

import (
	"time"

	"github.com/quorum/quorum/clock"
	"github.com/quorum/quorum/internal/claim"
)

// The range and the default of a TTL.
const (
	MinTTL     = 10 * time.Millisecond
	DefaultTTL = 10 * time.Second
	MaxTTL     = 365 * 24 * time.Hour
)

// A LockOption sets the terms of one call. Given to [Dial] or [New], it sets
// the default for all calls.
type LockOption func(*terms)

func (o LockOption) apply(c *config) { o(&c.terms) }

// terms are the settings of a lease.
type terms struct {
	ttl       time.Duration
	wireTTL   claim.TTL
	grace     time.Duration
	minHold   time.Duration
	maxHold   time.Duration
	noRenewal bool
	noWait    bool
	reentry   bool
	leading   bool // grace is still to be derived from the TTL
}

// WithTTL sets how long the keys outlive a holder that has crashed. It cannot
// exceed the restart guard. The defaults of the guard and of the node timeout
// follow the coordinator's TTL, not a call's.
func WithTTL(ttl time.Duration) LockOption {
	return func(t *terms) { t.ttl, t.wireTTL = ttl, nil }
}

// WithoutRenewal turns the watchdog off: the lease ends within its TTL unless
// [Lease.Extend] is called.
func WithoutRenewal() LockOption { return func(t *terms) { t.noRenewal = true } }

// WithoutWait makes a call fail with [ErrHeld] or [ErrNoQuorum] instead of waiting.
func WithoutWait() LockOption { return func(t *terms) { t.noWait = true } }

// WithReentry lets a call succeed, without I/O, under the context of a live
// lease that covers its names. The inner lease runs on the outer one's terms.
// It does not exclude the outer one, so take care with contexts that are handed
// to goroutines. The inner leases of one lease take turns, even for different
// names of a LockAll: to hold two at once, take the second under the first's context.
func WithReentry() LockOption { return func(t *terms) { t.reentry = true } }

// WithMaxHold ends the lease with [ErrLost] that long after the grant. Renewal
// stops, so the keys of a worker that hangs expire. 0 means no limit.
func WithMaxHold(d time.Duration) LockOption { return func(t *terms) { t.maxHold = d } }

// WithMinHold keeps the name held until that long after the grant, so that a
// short cron job runs once although hosts start it at different times. Unlock
// returns at once and leaves the keys to expire. The restart guard does not
// cover this time, and a holder that crashes frees the name after its TTL.
func WithMinHold(d time.Duration) LockOption { return func(t *terms) { t.minHold = d } }

// WithGracePeriod ends the context of a lease that cannot be renewed that long
// before its validity does, so that work has time to stop. It can be up to half
// of the TTL.
func WithGracePeriod(d time.Duration) LockOption {
	return func(t *terms) { t.grace, t.leading = d, false }
}

func (t *terms) validate(drift clock.DriftFactor) error {
	if t.leading {
		t.grace = t.ttl / 5
	}
	switch {
	case t.ttl < MinTTL || t.ttl > MaxTTL:
		return invalidf("TTL %v: it must be from %v to %v", t.ttl, MinTTL, MaxTTL)
	case t.grace < 0 || t.grace > t.ttl/2:
		return invalidf("grace period %v: it must be from 0 to half of the TTL of %v", t.grace, t.ttl)
	case t.ttl-drift.Drift(t.ttl)-t.grace <= t.ttl/renewalsPerTTL:
		return invalidf("TTL %v: drift and the grace period would end the lease before its first renewal", t.ttl)
	case t.minHold < 0:
		return invalidf("minimum hold %v: it is negative", t.minHold)
	case t.maxHold < 0:
		return invalidf("maximum hold %v: it is negative", t.maxHold)
	}
	if t.wireTTL == nil {
		t.wireTTL = claim.NewTTL(t.ttl)
	}
	return nil
}
