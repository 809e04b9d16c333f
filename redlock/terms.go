package redlock

import (
	"time"

	"github.com/quorum/quorum/clock"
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
	owner     string
	grace     time.Duration
	minHold   time.Duration
	maxHold   time.Duration
	noRenewal bool
	noWait    bool
	reentry   bool
	leading   bool // grace is still to be derived from the TTL

	// trust is for how long a round of votes counts: the TTL, or the guard if that
	// is shorter. A vote from before a loss of data has so run out by the time
	// that its node votes again, whatever TTLs the other clients use.
	trust time.Duration
}

// WithTTL sets how long the keys outlive a holder that has crashed. The default
// node timeout follows the coordinator's TTL, not a call's.
func WithTTL(ttl time.Duration) LockOption { return func(t *terms) { t.ttl = ttl } }

// WithOwner labels locks for whoever inspects them. The label gives no rights.
// The default is made of the host, the program and its pid.
func WithOwner(owner string) LockOption { return func(t *terms) { t.owner = owner } }

// WithoutRenewal makes the lease end within its TTL unless [Lease.Extend] is
// called. If the TTL is longer than the restart guard, the lease is still
// confirmed with the nodes until then, and is lost if they cannot be reached.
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
// returns at once and leaves the keys to expire. The time is stored with the
// grant, so it holds although the holder crashes, but nothing puts it back after
// Unlock, so a restart of the nodes, even one by one, can end it early. Allow
// for the retries of a late host's call, which can take some tenths of a second
// even with [WithoutWait].
func WithMinHold(d time.Duration) LockOption { return func(t *terms) { t.minHold = d } }

// WithGracePeriod ends the context of a lease that cannot be renewed that long
// before its validity does, so that work has time to stop. It can be up to half
// of the TTL. If the nodes lose their data, work gets at most half of the restart
// guard to stop, as the rest is needed for renewal.
func WithGracePeriod(d time.Duration) LockOption {
	return func(t *terms) { t.grace, t.leading = d, false }
}

func (t *terms) validate(drift clock.DriftFactor, guard time.Duration) error {
	if t.trust = t.ttl; guard > 0 {
		t.trust = min(t.ttl, guard)
	}
	if t.leading {
		t.grace = t.trust / 5
	}
	switch {
	case t.ttl < MinTTL || t.ttl > MaxTTL:
		return invalidf("TTL %v: it must be from %v to %v", t.ttl, MinTTL, MaxTTL)
	case t.grace < 0 || t.grace > t.ttl/2:
		return invalidf("grace period %v: it must be from 0 to half of the TTL of %v", t.grace, t.ttl)
	case t.trust-drift.Drift(t.trust)-t.graceOfTrust() <= t.trust/renewalsPerTrust:
		return invalidf("TTL %v: drift and the grace period would end the lease before its first renewal", t.ttl)
	case t.minHold < 0:
		return invalidf("minimum hold %v: it is negative", t.minHold)
	case t.maxHold < 0:
		return invalidf("maximum hold %v: it is negative", t.maxHold)
	case t.owner == "" || len(t.owner) > MaxOwnerLength:
		return invalidf("owner: it must have from 1 to %d bytes, not %d", MaxOwnerLength, len(t.owner))
	}
	return nil
}

// graceOfTrust is the part of the grace period that leaves time for a renewal.
func (t *terms) graceOfTrust() time.Duration { return min(t.grace, t.trust/2) }
