package redlock

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/quorum/quorum/clock"
	"github.com/quorum/quorum/internal/protocol"
	"github.com/quorum/quorum/internal/queue"
)

func termsOf(opts ...LockOption) *terms {
	t := &terms{ttl: DefaultTTL, owner: "owner"}
	for _, opt := range opts {
		opt(t)
	}
	return t
}

func TestVotesAreTrustedNoLongerThanTheGuard(t *testing.T) {
	for _, row := range []struct{ ttl, guard, trust time.Duration }{
		{time.Second, DefaultRestartGuard, time.Second},
		{MaxTTL, DefaultRestartGuard, DefaultRestartGuard},
		{MinTTL, MinTTL, MinTTL},
		{time.Hour, 0, time.Hour},
	} {
		got := termsOf(WithTTL(row.ttl), WithGracePeriod(row.ttl/4))
		if err := got.validate(clock.DefaultDriftFactor, row.guard); err != nil || got.trust != row.trust || got.graceOfTrust() > row.trust/2 {
			t.Errorf("%+v gives %+v, %v", row, got, err)
		}
	}
}

func TestBadTermsAreRefusedByName(t *testing.T) {
	for want, bad := range map[string]*terms{
		"TTL 0s":                   termsOf(WithTTL(0)),
		"TTL 9ms":                  termsOf(WithTTL(9 * time.Millisecond)),
		"TTL 8760h0m1s":            termsOf(WithTTL(MaxTTL + time.Second)),
		"grace period -1s":         termsOf(WithGracePeriod(-time.Second)),
		"grace period 6s":          termsOf(WithGracePeriod(6 * time.Second)),
		"before its first renewal": termsOf(WithTTL(MinTTL), WithGracePeriod(MinTTL/2)),
		"minimum hold -1s":         termsOf(WithMinHold(-time.Second)),
		"maximum hold -1s":         termsOf(WithMaxHold(-time.Second)),
		"bytes, not 0":             termsOf(WithOwner("")),
		"bytes, not 257":           termsOf(WithOwner(strings.Repeat("x", MaxOwnerLength+1))),
	} {
		if err := bad.validate(clock.DefaultDriftFactor, DefaultRestartGuard); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an ErrInvalid with %q", err, want)
		}
	}
}

func TestOnlyAPlainLockOfOneNameCanBePassed(t *testing.T) {
	one := []string{"a"}
	plain := request{terms: termsOf(WithMaxHold(time.Second)), names: one}
	if got := plain.passTerms(); got.TTL != DefaultTTL || got.Owner != "owner" {
		t.Errorf("a plain lock has the terms %+v", got)
	}
	for name, req := range map[string]*request{
		"a reader":       {terms: termsOf(), names: one, mode: protocol.Read},
		"a semaphore":    {terms: termsOf(), names: one, mode: protocol.Semaphore(1)},
		"two names":      {terms: termsOf(), names: []string{"a", "b"}},
		"a minimum hold": {terms: termsOf(WithMinHold(time.Second)), names: one},
	} {
		if req.passTerms() != (queue.Terms{}) {
			t.Errorf("%s can be passed", name)
		}
	}
}

func TestReservationsDoubleUpToABoundAndNoTurnExtendsOne(t *testing.T) {
	var r reservation
	now := time.Now()
	if id, left := r.next(now); id != "" || left != 0 {
		t.Fatalf("the first turn reserves %q for %v", id, left)
	}
	for want, i := protocol.MarkerLife, 0; i < 10; want, i = min(2*want, longestReservation), i+1 {
		id, left := r.next(now)
		again, rest := r.next(now.Add(left - 1))
		if id == "" || left != want || again != id || rest != 1 {
			t.Fatalf("reservation %d is %q for %v, and at its end %q for %v; want %v", i, id, left, again, rest, want)
		}
		now = now.Add(left)
	}
}
