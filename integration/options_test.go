package integration_test

import (
	"context"
	"crypto/tls"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

var badTerms = map[string][]redlock.LockOption{
	"TTL":          {redlock.WithTTL(0), redlock.WithTTL(-time.Second), redlock.WithTTL(redlock.MinTTL - 1), redlock.WithTTL(math.MaxInt64)},
	"grace period": {redlock.WithGracePeriod(-1), redlock.WithGracePeriod(redlock.DefaultTTL)},
	"minimum hold": {redlock.WithMinHold(-1)},
	"maximum hold": {redlock.WithMaxHold(-1)},
	"nil":          {nil},
}

func wantInvalid(t *testing.T, err error, cause string) {
	t.Helper()
	wantErr(t, err, redlock.ErrInvalid)
	wantText(t, err, cause)
}

func TestABadCallIsRefusedBeforeAnyIO(t *testing.T) {
	t.Parallel()
	proxies := testbed.Start(t, 1).Proxies()
	c := connect(t, proxies.Addrs())
	commands := wiretap(proxies[0])
	for cause, opts := range badTerms {
		for _, opt := range opts {
			wantInvalid(t, lockAtOnce(t, c, "job", opt), cause)
		}
	}
	for cause, name := range map[string]string{"empty": "", "reserved": "redlock:fence", "1024": strings.Repeat("n", redlock.MaxNameLength+1)} {
		wantInvalid(t, lockAtOnce(t, c, name), cause)
	}
	wantInvalid(t, c.Do(t.Context(), "job", nil), "nil")

	must(t, c.Ready(t.Context()))
	if got := commands.all(); len(got) != 1 {
		t.Errorf("the node got %q, want only Ready's question", got)
	}
}

func TestABadConfigurationIsRefusedBeforeAnyIO(t *testing.T) {
	t.Parallel()
	proxy := testbed.Start(t, 1).Proxies()[0]
	url := "redis://" + proxy.Addr()
	bad := map[string][]redlock.Option{
		"drift factor":    {redlock.WithDriftFactor(-0.1), redlock.WithDriftFactor(1), redlock.WithDriftFactor(math.NaN())},
		"restart guard":   {redlock.WithRestartGuard(-time.Second)},
		"node timeout":    {redlock.WithNodeTimeout(0), redlock.WithNodeTimeout(redlock.DefaultTTL)},
		"connect timeout": {redlock.WithConnectTimeout(0)},
		"retry delay":     {redlock.WithRetryDelay(0)},
		"owner":           {redlock.WithOwner(""), redlock.WithOwner(strings.Repeat("o", redlock.MaxOwnerLength+1))},
		"key prefix":      {redlock.WithKeyPrefix("redlock:app")},
		"TLS":             {redlock.WithTLSConfig(&tls.Config{})},
		"nil":             {nil, redlock.WithClock(nil), redlock.WithLogger(nil), redlock.WithObserver(nil)},
	}
	for cause, opts := range badTerms {
		for _, opt := range opts {
			bad[cause] = append(bad[cause], opt)
		}
	}
	pool := newPool(t, proxy.Addr, 0)
	for cause, opts := range bad {
		for _, opt := range opts {
			wantInvalid(t, errOf(redlock.Dial([]string{url}, opt)), cause)
			wantInvalid(t, errOf(redlock.New([]*redis.Pool{pool}, opt)), cause)
		}
	}
	for cause, urls := range map[string][]string{"none": {" "}, "twice": {url, " " + proxy.Addr()}, "node 2": {url, "http://" + proxy.Addr()}} {
		wantInvalid(t, errOf(redlock.Dial(urls)), cause)
	}
	for cause, pools := range map[string][]*redis.Pool{"none": nil, "same pool": {pool, pool}, "nil": {pool, nil}, "dial": {{}}} {
		wantInvalid(t, errOf(redlock.New(pools)), cause)
	}
	if n := proxy.Accepted(); n > 0 {
		t.Errorf("the node was dialled %d times", n)
	}
}

func TestACallsOptionsOverrideTheCoordinatorsForThatCallOnly(t *testing.T) {
	t.Parallel()
	s := newStage(t, 1, redlock.WithoutWait())
	lock(t, s.Coordinator, "short", redlock.WithTTL(time.Minute))
	s.lock(t)
	if short, usual := timeLeft(s.servers[0], "short"), timeLeft(s.servers[0], "job"); short > time.Minute || usual < longTTL-patience {
		t.Errorf("the keys have %v and %v left", short, usual)
	}
	wantErr(t, lockAtOnce(t, s.Coordinator, "job"), redlock.ErrHeld)
}

func TestTheDriftFactorShortensValidityAndLengthensTheGuard(t *testing.T) {
	t.Parallel()
	const drift = longTTL/4 + 2*time.Millisecond
	s := guardedStage(t, testbed.Start(t, 1), redlock.WithDriftFactor(0.25))
	if left := s.Nodes()[0].WarmingUp; left < longTTL+drift-patience {
		t.Errorf("the node votes in %v", left)
	}
	s.clock.advance(longTTL + drift)
	if valid := s.lock(t).Until().Sub(s.clock.Now()); valid != longTTL-drift {
		t.Errorf("valid for %v, want %v", valid, longTTL-drift)
	}
}

func TestTheRetryDelaySpacesAttemptsOut(t *testing.T) {
	t.Parallel()
	s := newStage(t, 1, redlock.WithoutQueue(), redlock.WithRetryDelay(longTTL))
	occupy(s.servers, "job")
	wantErr(t, errOf(s.Lock(within(t, 500*time.Millisecond), "job")), context.DeadlineExceeded)
	if n := len(s.seen.of(redlock.EventAttempt)); n > 1 {
		t.Errorf("made %d attempts", n)
	}
}

func TestAKeyPrefixKeepsApplicationsApart(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 1)
	for _, prefix := range []string{"a:", "b:"} {
		lock(t, connect(t, servers.Addrs(), redlock.WithKeyPrefix(prefix), redlock.WithOwner("team "+prefix)), "job", redlock.WithoutWait())
	}
	if keys := servers[0].Keys(); !slices.Equal(keys, []string{"a:job", "b:job"}) || !strings.HasSuffix(servers[0].Get("a:job"), "team a:") {
		t.Errorf("the keys are %q, and the first holds %q", keys, servers[0].Get("a:job"))
	}
}

func TestTheLoggerHearsOfAnOutageOnceAndOfRoutineWorkNever(t *testing.T) {
	t.Parallel()
	var logged logs
	s := newStage(t, 1, logged.option(), patient)
	must(t, s.Do(t.Context(), "job", nothing))
	if lines := logged.all(); len(lines) > 0 {
		t.Errorf("logged %q", lines)
	}
	s.proxies[0].Refuse()
	testbed.Eventually(t, func() bool { return s.proxies[0].Accepted() > 4 }, "several dials to fail")
	s.proxies.Heal()
	testbed.Eventually(t, func() bool { return len(logged.mentioning("is back")) == 1 }, "the node's return to be logged")
	if lines := logged.mentioning(s.proxies[0].Addr()); len(lines) != 2 {
		t.Errorf("logged %q, want a line for the outage and one for its end", lines)
	}
}

func TestAnObserverHearsOfEachStepOnce(t *testing.T) {
	t.Parallel()
	s := newStage(t, 1)
	unlocked, lost := lock(t, s.Coordinator, "unlocked"), lock(t, s.Coordinator, "lost")
	lock(t, s.Coordinator, "closed")
	wantErr(t, errOf(s.TryLock(t.Context(), "lost")), redlock.ErrHeld)
	must(t, unlocked.Extend(t.Context()), unlocked.Unlock(t.Context()), unlocked.Unlock(t.Context()))
	s.servers.Do("DEL", "lost")
	wantErr(t, lost.Unlock(t.Context()), redlock.ErrLost)
	must(t, s.Close())

	for typ, want := range map[redlock.EventType][]error{
		redlock.EventAttempt: {nil, nil, nil, redlock.ErrHeld},
		redlock.EventWait:    {nil, nil, nil, redlock.ErrHeld},
		redlock.EventRenewal: {nil},
		redlock.EventLoss:    {redlock.ErrLost},
		redlock.EventHold:    {nil, redlock.ErrLost, redlock.ErrClosed},
	} {
		if got := s.seen.of(typ); !slices.EqualFunc(got, want, func(e redlock.Event, err error) bool { return errors.Is(e.Err, err) }) {
			t.Errorf("%s: got %+v, want the errors %v", typ, got, want)
		}
	}
}
