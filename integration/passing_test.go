package integration_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

// A relay is the callers of one process that take "name" in turn on one node.
type relay struct {
	callers, turns int
	options        func(caller int) []redlock.LockOption // may be nil
	work           func(ctx context.Context, caller int) error
}

type callerKey struct{}

// run returns the token that the node had during each hold. Holds that were
// passed on have the same one.
func (r relay) run(t *testing.T, server *testbed.Server, opts ...redlock.Option) []string {
	t.Helper()
	c := connect(t, []string{server.Addr()}, append(opts, redlock.WithTTL(longTTL), redlock.WithNodeTimeout(patience/2))...)
	conn, err := redis.Dial("tcp", server.Addr())
	must(t, err)
	defer conn.Close()
	var tokens journal[string]
	var alone sync.Mutex
	ctx := within(t, patience)
	must(t, together(r.callers, func(caller int) (err error) {
		var options []redlock.LockOption
		if r.options != nil {
			options = r.options(caller)
		}
		for turn := 0; turn < r.turns && err == nil; turn++ {
			err = c.Do(context.WithValue(ctx, callerKey{}, caller), "name", func(ctx context.Context) error {
				if !alone.TryLock() {
					return errors.New("two holders at once")
				}
				defer alone.Unlock()
				token, err := redis.String(conn.Do("GET", "name"))
				tokens.add(token)
				return errors.Join(err, r.work(ctx, caller))
			}, options...)
		}
		return err
	})...)
	return tokens.all()
}

func passes(tokens []string) int { return len(tokens) - len(slices.Compact(slices.Clone(tokens))) }

func wantPasses(t *testing.T, tokens []string) {
	t.Helper()
	if passes(tokens) == 0 {
		t.Errorf("none of %d holds was passed on", len(tokens))
	}
}

func TestAPassedHoldHasItsOwnContextAndBeginsAfterTheOldOneHasEnded(t *testing.T) {
	t.Parallel()
	var previous *redlock.Lease
	wantPasses(t, relay{callers: 8, turns: 10, work: func(ctx context.Context, caller int) error {
		lease := redlock.FromContext(ctx)
		defer func() { previous = lease }()
		if previous != nil && !errors.Is(context.Cause(previous.Context()), redlock.ErrUnlocked) {
			return fmt.Errorf("the previous lease's cause is %w", context.Cause(previous.Context()))
		}
		if value := lease.Context().Value(callerKey{}); value != caller {
			return fmt.Errorf("caller %d has the context of caller %v", caller, value)
		}
		if previous != nil {
			// A repeated Unlock must not touch the hold that it has passed on.
			_ = previous.Unlock(ctx)
		}
		return context.Cause(lease.Context())
	}}.run(t, testbed.Start(t, 1)[0]))
}

func TestAPassedHoldHasAHigherFencingToken(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, 1)[0]
	server.Do("SET", fenceKey, farAhead)
	last := farAhead
	wantPasses(t, relay{callers: 8, turns: 10, work: func(ctx context.Context, _ int) error {
		fence, err := redlock.FromContext(ctx).Fence(ctx)
		if err == nil && fence <= last {
			err = fmt.Errorf("fencing token %d follows %d", fence, last)
		}
		last = fence
		return err
	}}.run(t, server))
	if next := fenceOf(t, lock(t, connect(t, []string{server.Addr()}), "name")); next <= last {
		t.Errorf("another process got fencing token %d after %d", next, last)
	}
}

func TestAPassedHoldIsOnItsOwnTerms(t *testing.T) {
	t.Parallel()
	terms := [][]redlock.LockOption{
		{redlock.WithTTL(patience)},
		{redlock.WithTTL(longTTL), redlock.WithGracePeriod(2 * patience)}, // more than the first kind has left
		{redlock.WithTTL(longTTL)},
	}
	wantPasses(t, relay{
		callers: 9, turns: 10,
		options: func(caller int) []redlock.LockOption { return terms[caller%len(terms)] },
		work:    func(ctx context.Context, _ int) error { return context.Cause(ctx) },
	}.run(t, testbed.Start(t, 1)[0]))
}

func sleeping(d time.Duration) func(context.Context, int) error {
	return func(context.Context, int) error {
		time.Sleep(d)
		return nil
	}
}

func TestATokenIsPassedOnForATenthOfASecondAtMost(t *testing.T) {
	const hold, holdsThatCanBegin = 30 * time.Millisecond, 4
	t.Parallel()
	tokens := relay{callers: 16, turns: 2, work: sleeping(hold)}.run(t, testbed.Start(t, 1)[0])
	wantPasses(t, tokens)
	for i := range tokens[holdsThatCanBegin:] {
		if tokens[i] == tokens[i+holdsThatCanBegin] {
			t.Fatalf("one token served more than %d holds of %v", holdsThatCanBegin, hold)
		}
	}
}

func TestNothingIsPassedWithoutTheQueueOrUnderAMinimumHold(t *testing.T) {
	t.Parallel()
	for name, option := range map[string]redlock.Option{
		"WithoutQueue": redlock.WithoutQueue(),
		"WithMinHold":  redlock.WithMinHold(50 * time.Millisecond),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tokens := relay{callers: 8, turns: 4, work: sleeping(0)}.run(t, testbed.Start(t, 1)[0], option)
			if n := passes(tokens); n > 0 {
				t.Errorf("%d of %d holds were passed on", n, len(tokens))
			}
		})
	}
}

func TestASlowGrantIsNotPassedToACallerThatItWouldLeaveNoValidity(t *testing.T) {
	t.Parallel()
	s := newStage(t, 1)
	takes(s.proxies[0], s.clock, longTTL*6/10)
	holder := s.lock(t)
	s.proxies[0].Heal()
	next := background(func() *redlock.Lease {
		lease, _ := s.Lock(t.Context(), "job", redlock.WithGracePeriod(longTTL/2))
		return lease
	})
	awaitWaiters(t, s.Coordinator, "job", 1)
	inspect(t, s.Coordinator, "job") // by now the line has heard that it is first
	unlock(t, holder)
	wantLive(t, receive(t, next))
}
