package integration_test

import (
	"context"
	"errors"
	"testing"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

// campaign sends the context of each term that c wins, and then Lead's result.
func campaign(ctx context.Context, c *redlock.Coordinator) (<-chan context.Context, <-chan error) {
	terms := make(chan context.Context, 8)
	return terms, background(func() error {
		return c.Lead(ctx, "name", func(term context.Context) error {
			terms <- term
			<-term.Done()
			return nil
		})
	})
}

func wantLeader(t *testing.T, c *redlock.Coordinator, want string) {
	t.Helper()
	if got, err := c.Leader(t.Context(), "name"); got != want || err != nil {
		t.Fatalf("Leader = %q, %v, want %q", got, err, want)
	}
}

func TestLeaderResignsOnShutdownAndTheNextTakesOver(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	a := connect(t, servers.URLs(), append(steady, redlock.WithOwner("a"))...)
	b := connect(t, servers.URLs(), append(steady, redlock.WithOwner("b"))...)
	wantLeader(t, b, "")
	ctx, shutDown := context.WithCancel(t.Context())
	termsOfA, resultOfA := campaign(ctx, a)
	receive(t, termsOfA)
	termsOfB, resultOfB := campaign(t.Context(), b)
	awaitWaiters(t, a, "name", 1)
	wantLeader(t, b, "a")

	shutDown()
	wantErr(t, receive(t, resultOfA), context.Canceled)
	receive(t, termsOfB)
	wantLeader(t, a, "b")
	must(t, b.Close())
	wantErr(t, receive(t, resultOfB), redlock.ErrClosed)

	servers[:2].Kill()
	wantErr(t, errOf(a.Leader(t.Context(), "name")), redlock.ErrNoQuorum)
}

func TestLeaderStepsDownAGracePeriodEarlyAndCampaignsAgain(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	source := new(shiftedClock)
	terms, _ := campaign(t.Context(), connect(t, servers.URLs(), append(steady, redlock.WithoutRenewal(), redlock.WithClock(source))...))
	term := receive(t, terms)
	source.shift.Store(int64(longTTL * 85 / 100))
	wantErr(t, context.Cause(term), redlock.ErrLost)
	if until := redlock.FromContext(term).Until(); !source.Now().Before(until) {
		t.Errorf("the term ended only with its validity, at %v", until)
	}
	must(t, receive(t, terms).Err())
}

func TestLeaderThatReturnsResignsWithItsError(t *testing.T) {
	t.Parallel()
	c := connect(t, testbed.Start(t, 1).URLs(), steady...)
	// Another lock's loss is not the loss of the leadership.
	failure := errors.Join(errors.New("an inner job failed"), redlock.ErrLost)
	wantErr(t, c.Lead(within(t, patience), "name", func(context.Context) error { return failure }), failure)
	wantLeader(t, c, "")
}
