package integration_test

import (
	"errors"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

func TestReadersShareAStringKeyThatKeepsOthersOut(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	c := connect(t, servers.URLs(), steady...)
	first, second := asReader.now(t, c), asReader.now(t, c, redlock.WithoutWait())
	awaitKey(t, servers, "name")
	if servers[0].Get("name") == "" || servers[0].Do("SET", "name", foreignToken, "NX") != nil {
		t.Error("another Redlock client would get in")
	}
	unlock(t, first)
	wantErr(t, asWriter.try(t, c), redlock.ErrHeld)
	wantErr(t, asOneOf(2).try(t, c), redlock.ErrHeld)
	unlock(t, second)
	must(t, asWriter.try(t, c))
	wantErr(t, asReader.try(t, c), redlock.ErrHeld)
}

func TestKeyLivesAsLongAsItsLongestReader(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 1)
	c := connect(t, servers.URLs(), steady...)
	left := func() time.Duration { return time.Duration(servers[0].Int("PTTL", "name")) * time.Millisecond }
	long := asReader.now(t, c)
	short := asReader.now(t, c, redlock.WithTTL(time.Minute))
	must(t, short.Extend(t.Context()))
	if left() <= time.Minute {
		t.Errorf("a short reader cut the key to %v", left())
	}
	unlock(t, long)
	if left() > time.Minute || left() <= 0 {
		t.Errorf("the key has %v left after the long reader has gone", left())
	}
}

func TestNewReadersWaitForAnEarlierWriterAndThenShare(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	a, b := connect(t, servers.URLs(), steady...), connect(t, servers.URLs(), steady...)
	reader := asReader.now(t, a)
	writer := asWriter.later(t, b)
	awaitWaiters(t, a, "name", 1)
	wantErr(t, asReader.try(t, a), redlock.ErrHeld)

	var readers []<-chan *redlock.Lease
	for i := range 20 {
		readers = append(readers, asReader.later(t, []*redlock.Coordinator{a, b}[i%2]))
	}
	awaitWaiters(t, a, "name", 21)
	unlock(t, reader)
	unlock(t, receive(t, writer))
	for _, reader := range readers {
		must(t, receive(t, reader).Context().Err())
	}
}

func TestReaderDoesNotComeBackAfterAWriterWasIn(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 1)
	c := connect(t, servers.URLs(), steady...)
	stale := asReader.now(t, c)
	servers.Do("DEL", "name")
	unlock(t, asWriter.now(t, c))
	asReader.now(t, c)
	wantErr(t, stale.Extend(t.Context()), redlock.ErrLost)
}

func TestReentryMayNarrowButNeverWiden(t *testing.T) {
	t.Parallel()
	c := connect(t, testbed.Start(t, 1).URLs(), redlock.WithReentry())
	for name, test := range map[string]struct {
		outer, inner taker
		allowed      bool
	}{
		"RLock under Lock":        {asWriter, asReader, true},
		"RLock under RLock":       {asReader, asReader, true},
		"Lock under LockAll":      {asBundle, asWriter, true},
		"LockAll under LockAll":   {asBundle, asBundle, true},
		"Acquire under Acquire":   {asOneOf(2), asOneOf(2), true},
		"Lock under RLock":        {asReader, asWriter, false},
		"LockAll under Lock":      {asWriter, asBundle, false},
		"Lock under Acquire":      {asOneOf(2), asWriter, false},
		"RLock under Acquire":     {asOneOf(2), asReader, false},
		"Acquire under a smaller": {asOneOf(1), asOneOf(2), false},
	} {
		outer := test.outer.now(t, c)
		inner, err := test.inner(outer.Context(), c, redlock.WithoutWait())
		if test.allowed && err != nil || !test.allowed && !errors.Is(err, redlock.ErrInvalid) {
			t.Fatalf("%s: got %v", name, err)
		}
		if test.allowed {
			unlock(t, inner)
		}
		unlock(t, outer)
	}
}
