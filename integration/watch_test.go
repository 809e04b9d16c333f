package integration_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
	"github.com/quorum/quorum/redlock/redlocktest"
)

// A sighting is one thing that WatchLeader yielded.
type sighting struct {
	leader redlock.Holder
	err    error
}

// watchLeader returns a channel that is closed when the watch of "name" ends.
func watchLeader(ctx context.Context, c *redlock.Coordinator) chan sighting {
	sightings := make(chan sighting, 100)
	go func() {
		defer close(sightings)
		for leader, err := range c.WatchLeader(ctx, "name") {
			sightings <- sighting{leader, err}
		}
	}()
	return sightings
}

// soleSighting lets a second of fake time pass, and demands one sighting in it.
func soleSighting(t *testing.T, sightings chan sighting) sighting {
	t.Helper()
	time.Sleep(time.Second)
	if len(sightings) != 1 {
		t.Fatalf("got %d sightings within a second, want 1", len(sightings))
	}
	return <-sightings
}

func wantSighted(t *testing.T, sightings chan sighting, owner string) {
	t.Helper()
	if got := soleSighting(t, sightings); got.err != nil || got.leader.Owner != owner || owner == "" && got.leader != (redlock.Holder{}) {
		t.Fatalf("got %+v, want the leader %q", got, owner)
	}
}

func TestWatchLeaderYieldsEachChangeOnceAndWithinASecond(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := redlocktest.New(t, redlock.WithTTL(3*time.Second))
		sightings := watchLeader(t.Context(), otherProcess(t, f))
		// No change may fall in the very instant of a poll, which would see the nodes disagree.
		time.Sleep(7 * time.Millisecond)
		wantSighted(t, sightings, "")
		lease := lock(t, f.Coordinator, "name", redlock.WithOwner("first"))
		wantSighted(t, sightings, "first")

		// Renewals are no change, but a new term of the same owner is one.
		time.Sleep(3 * time.Second)
		unlock(t, lease)
		lease = lock(t, f.Coordinator, "name", redlock.WithOwner("first"))
		wantSighted(t, sightings, "first")

		f.Node(0).Pause()
		unlock(t, lease)
		wantSighted(t, sightings, "")
		lock(t, f.Coordinator, "name", redlock.WithOwner("second"))
		wantSighted(t, sightings, "second")
		forceRelease(t, f.Coordinator, 1)
		wantSighted(t, sightings, "")
	})
}

func TestWatchLeaderReportsAnOutageOnceAndGoesOn(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := redlocktest.New(t)
		lock(t, f.Coordinator, "name", redlock.WithOwner("leader"))
		sightings := watchLeader(t.Context(), otherProcess(t, f))
		wantSighted(t, sightings, "leader")
		for i := range 3 {
			f.Node(i).Pause()
		}
		time.Sleep(2 * time.Second)
		wantErr(t, soleSighting(t, sightings).err, redlock.ErrNoQuorum)
		for i := range 3 {
			f.Node(i).Resume()
		}
		wantSighted(t, sightings, "leader")
	})
}

func TestWatchLeaderEnds(t *testing.T) {
	t.Parallel()
	c := connect(t, testbed.Start(t, 3).Addrs(), steady...)
	wantEnd := func(sightings chan sighting) {
		t.Helper()
		if extra := receive(t, background(func() bool { _, open := <-sightings; return open })); extra {
			t.Fatal("the watch goes on")
		}
	}
	for _, err := range c.WatchLeader(t.Context(), "name") {
		must(t, err)
		break
	}
	var errs []error
	for _, err := range c.WatchLeader(within(t, patience), "") {
		errs = append(errs, err)
	}
	if len(errs) != 1 {
		t.Fatalf("an empty name yields %v", errs)
	}
	wantErr(t, errs[0], redlock.ErrInvalid)

	ctx, cancel := context.WithCancel(t.Context())
	cancelled, closed := watchLeader(ctx, c), watchLeader(t.Context(), c)
	must(t, receive(t, cancelled).err, receive(t, closed).err)
	cancel()
	wantEnd(cancelled)
	must(t, c.Shutdown(within(t, patience)))
	wantErr(t, receive(t, closed).err, redlock.ErrClosed)
	wantEnd(closed)
}

func TestWatchLeaderFollowsLeadAndTakesNoReaderForALeader(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	c := connect(t, servers.Addrs(), steady...)
	reader := asReader.now(t, c)
	sightings := watchLeader(t.Context(), open(t, servers.Addrs(), append(steady, redlock.WithReadOnly())...))
	if got := receive(t, sightings); got != (sighting{}) {
		t.Fatalf("got %+v while a reader has the name", got)
	}
	unlock(t, reader)
	must(t, c.Lead(t.Context(), "name", func(context.Context) error {
		if got := receive(t, sightings); got.leader.Owner != "leader" {
			t.Errorf("got %+v", got)
		}
		return nil
	}, redlock.WithOwner("leader")))
	if got := receive(t, sightings); got != (sighting{}) {
		t.Errorf("got %+v after the leader resigned", got)
	}
}
