package integration_test

import (
	"context"
	"testing"
	"time"

	"github.com/quorum/quorum/redlock"
)

func reenter(t *testing.T, s stage, outer *redlock.Lease) *redlock.Lease {
	t.Helper()
	inner, err := s.Lock(outer.Context(), "job", redlock.WithReentry())
	must(t, err)
	return inner
}

func TestReentryNeedsNoIO(t *testing.T) {
	t.Parallel()
	s := newStage(t, 1, redlock.WithReentry())
	outer := s.lock(t)
	commands := wiretap(s.proxies[0])
	var descend func(ctx context.Context) error
	depth := 0
	descend = func(ctx context.Context) error {
		if depth++; depth > 5 {
			return nil
		}
		return s.Do(context.WithValue(ctx, requestID{}, depth), "job", descend, redlock.WithoutWait())
	}
	must(t, descend(outer.Context()))
	s.flush(t)
	if got := commands.all(); len(got) != 1 {
		t.Errorf("the node got %q, want only the flush", got)
	}
}

func TestReentryWithoutTheOptionFailsAtOnceAndNamesIt(t *testing.T) {
	t.Parallel()
	s := newStage(t, 1)
	// The lease of another name lies between the two.
	err := atOnce(t, func(ctx context.Context) error {
		return s.Do(ctx, "job", func(ctx context.Context) error {
			return s.Do(ctx, "other", func(ctx context.Context) error { return s.Do(ctx, "job", nothing) })
		})
	})
	wantErr(t, err, redlock.ErrInvalid)
	wantText(t, err, "WithReentry")
}

func TestOwnershipGoesByContextCoordinatorAndName(t *testing.T) {
	t.Parallel()
	s := newStage(t, 1, redlock.WithReentry())
	twin := connect(t, s.servers.Addrs(), redlock.WithReentry())
	occupy(s.servers, "other")
	ctx := s.lock(t).Context()
	wantErr(t, errOf(s.TryLock(t.Context(), "job")), redlock.ErrHeld)
	wantErr(t, errOf(twin.TryLock(ctx, "job")), redlock.ErrHeld)
	wantErr(t, errOf(s.TryLock(ctx, "other")), redlock.ErrHeld)
}

func TestALeaseThatHasEndedCannotBeReentered(t *testing.T) {
	t.Parallel()
	s := newStage(t, 1, redlock.WithReentry())
	unlocked, lost := lock(t, s.Coordinator, "unlocked"), lock(t, s.Coordinator, "lost")
	unlock(t, unlocked)
	s.clock.set(lost.Until())
	for name, lease := range map[string]*redlock.Lease{"unlocked": unlocked, "lost": lost} {
		occupy(s.servers, name)
		wantErr(t, errOf(s.TryLock(context.WithoutCancel(lease.Context()), name)), redlock.ErrHeld)
	}
}

func TestInnerLeasesOfOneParentTakeTurns(t *testing.T) {
	t.Parallel()
	s := newStage(t, 1, redlock.WithReentry())
	outer := s.lock(t)
	first := reenter(t, s, outer)
	wantErr(t, errOf(s.TryLock(outer.Context(), "job")), redlock.ErrHeld)
	ctx, cancel := context.WithTimeout(outer.Context(), 10*time.Millisecond)
	defer cancel()
	wantErr(t, errOf(s.Lock(ctx, "job")), context.DeadlineExceeded, redlock.ErrHeld)
	unlock(t, first)

	var work section
	must(t, together(20, func(int) error { return s.Do(outer.Context(), "job", work.work(time.Millisecond)) })...)
}

func TestTheKeyAndItsRenewalLastUntilTheLastLeaseIsUnlocked(t *testing.T) {
	t.Parallel()
	for name, order := range map[string][3]int{"outer first": {0, 1, 2}, "inner first": {2, 1, 0}, "middle first": {1, 0, 2}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStage(t, 1)
			leases := []*redlock.Lease{s.lock(t)}
			for i := range 2 {
				leases = append(leases, reenter(t, s, leases[i]))
			}
			for round, i := range order[:2] {
				unlock(t, leases[i])
				unlock(t, leases[i]) // a repeat must not count for another lease
				wantErr(t, context.Cause(leases[i].Context()), redlock.ErrUnlocked)
				wantLive(t, leases[order[2]])
				s.clock.advance(longTTL / 3)
				must(t, s.seen.await(t, redlock.EventRenewal, round+1).Err)
			}
			unlock(t, leases[order[2]])
			awaitNoKey(t, s.servers, "job")
		})
	}
}

func TestInnerLeasesAreLostWithTheirParent(t *testing.T) {
	t.Parallel()
	s := newStage(t, 1)
	outer := s.lock(t)
	inner := reenter(t, s, outer)
	done := inner.Context().Done()
	s.clock.advance(longTTL)
	receive(t, done)
	for _, err := range []error{context.Cause(inner.Context()), inner.Unlock(t.Context()), outer.Unlock(t.Context())} {
		wantErr(t, err, redlock.ErrLost)
	}
}

func TestReentryNeverWidensALease(t *testing.T) {
	t.Parallel()
	s := newStage(t, 1, redlock.WithReentry(), redlock.WithoutWait())
	writer := s.lock(t)
	wantErr(t, errOf(s.LockAll(writer.Context(), []string{"job", "other"})), redlock.ErrInvalid)
	reader, err := s.RLock(writer.Context(), "job")
	must(t, err)
	wantErr(t, errOf(s.Lock(reader.Context(), "job")), redlock.ErrInvalid)

	reader, err = s.RLock(t.Context(), "shared")
	must(t, err)
	wantErr(t, errOf(s.Lock(reader.Context(), "shared")), redlock.ErrInvalid)
}
