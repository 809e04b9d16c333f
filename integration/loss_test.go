package integration_test

import (
	"context"
	"testing"
	"time"
	"unsafe"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

func TestAHolderThatIsCutOffIsToldBeforeAnybodyElseIsGranted(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 5)
	proxies := servers.Proxies()
	holder, rival := connect(t, proxies.Addrs(), redlock.WithTTL(shortTTL)), connect(t, servers.Addrs())
	lease := lockEverywhere(t, holder, servers, "job")
	for _, p := range proxies[:3] {
		p.Silence(testbed.BothWays)
	}
	next := lock(t, rival, "job")
	wantErr(t, context.Cause(lease.Context()), redlock.ErrLost)
	wantText(t, context.Cause(lease.Context()), proxies[0].Addr())

	// After the loss, the holder's next lease renews as usual.
	unlock(t, next)
	proxies.Heal()
	lease = lock(t, holder, "job")
	until := lease.Until()
	testbed.Eventually(t, func() bool { return lease.Until().After(until) }, "a renewal")
	unlock(t, lease)
}

func TestALocalTimerEndsTheContextWhateverTheNetworkDoes(t *testing.T) {
	t.Parallel()
	s := newStage(t, 1, patient)
	lease := s.lock(t)
	done := lease.Context().Done()
	s.proxies[0].Hold(testbed.BothWays)
	s.clock.advance(lease.Until().Sub(s.clock.Now()) - time.Millisecond)
	wantLive(t, lease)
	s.clock.advance(time.Millisecond)
	receive(t, done)
	wantErr(t, context.Cause(lease.Context()), redlock.ErrLost)
}

func TestAMajorityThatDisownsALeaseEndsItEarly(t *testing.T) {
	t.Parallel()
	s := newStage(t, 5)
	lease := s.lock(t)
	s.servers[0].Do("DEL", "job")
	occupy(s.servers[1:3], "job")
	s.clock.advance(longTTL / 3)
	receive(t, lease.Context().Done())
	wantErr(t, context.Cause(lease.Context()), redlock.ErrLost)
	wantErr(t, s.seen.await(t, redlock.EventLoss, 1).Err, redlock.ErrLost)
}

func TestALostLeaseStaysLost(t *testing.T) {
	t.Parallel()
	s := newStage(t, 1, patient)
	lease := s.lock(t, redlock.WithoutRenewal())
	until := lease.Until()

	// The node confirms a renewal in time, but the news comes after the validity has ended.
	s.clock.advance(longTTL / 2)
	sent := s.proxies[0].Once("EVAL", testbed.Stall)
	extended := background(func() error { return lease.Extend(t.Context()) })
	receive(t, sent)
	s.clock.set(until)
	s.proxies.Heal()

	wantErr(t, receive(t, extended), redlock.ErrLost)
	wantErr(t, lease.Extend(t.Context()), redlock.ErrLost)
	wantErr(t, context.Cause(lease.Context()), redlock.ErrLost)
	wantErr(t, lease.Unlock(t.Context()), redlock.ErrLost)
}

func TestAPausedProcessSeesTheLossAtItsFirstLook(t *testing.T) {
	t.Parallel()
	s := newStage(t, 1)
	pause := func() { s.clock.set(s.clock.Now().Add(longTTL)) }

	ctx := lock(t, s.Coordinator, "own").Context()
	pause()
	wantErr(t, ctx.Err(), context.Canceled)

	ctx = lock(t, s.Coordinator, "cause").Context()
	pause()
	wantErr(t, context.Cause(ctx), redlock.ErrLost)

	wantErr(t, s.Do(t.Context(), "do", func(ctx context.Context) error {
		pause()
		return ctx.Err()
	}), redlock.ErrLost, context.Canceled)
}

func TestAMachineThatWasSuspendedSeesTheLoss(t *testing.T) {
	t.Parallel()
	s := newStage(t, 1)
	ctx, before := s.lock(t).Context(), s.clock.Now()

	// Package time has no way to move the wall clock alone.
	after := before.Add(longTTL)
	(*struct {
		wall      uint64
		monotonic time.Duration
	})(unsafe.Pointer(&after)).monotonic -= longTTL
	if after.Sub(before) != 0 || after.Round(0).Sub(before) != longTTL {
		t.Fatal("the layout of time.Time has changed")
	}
	s.clock.set(after)
	wantErr(t, context.Cause(ctx), redlock.ErrLost)
}

func TestAGracePeriodEndsTheContextBeforeTheValidity(t *testing.T) {
	t.Parallel()
	s := newStage(t, 1)
	lease := s.lock(t, redlock.WithGracePeriod(time.Minute))
	s.proxies[0].Refuse()
	s.clock.advance(lease.Until().Sub(s.clock.Now()) - time.Minute - time.Millisecond)
	wantLive(t, lease)
	s.clock.advance(time.Millisecond)
	wantErr(t, context.Cause(lease.Context()), redlock.ErrLost)
}

func TestAMaximumHoldCancelsAWorkerThatHangsAndLetsItsKeyExpire(t *testing.T) {
	t.Parallel()
	const maxHold = shortTTL + time.Second
	addrs := testbed.Start(t, 3).Addrs()
	c, rival := connect(t, addrs), connect(t, addrs)
	start := time.Now()
	err := c.Do(t.Context(), "job", func(ctx context.Context) error {
		receive(t, ctx.Done())
		if held := time.Since(start); held < maxHold {
			t.Errorf("cancelled after %v: %v", held, context.Cause(ctx))
		}
		// The worker hangs on. It may be working still, so the key is not deleted.
		wantErr(t, errOf(rival.TryLock(t.Context(), "job")), redlock.ErrHeld)
		unlock(t, lock(t, rival, "job"))
		return nil
	}, redlock.WithTTL(shortTTL), redlock.WithMaxHold(maxHold))
	wantErr(t, err, redlock.ErrLost)
	wantText(t, err, "maximum hold")
}
