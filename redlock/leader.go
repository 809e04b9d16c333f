package redlock

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"log/slog"
	"time"
)

// Lead campaigns for name, and runs fn whenever this coordinator leads.
//
// The context of fn ends when the leadership does, a grace period before anybody
// else can lead: by default a fifth of the TTL or of the restart guard,
// whichever is less. Once fn has returned, Lead
// campaigns again. When fn returns while still leading, or ctx ends, Lead resigns
// and returns fn's error or else ctx's. It also returns an error that
// waiting cannot fix, such as [ErrInvalid].
func (c *Coordinator) Lead(ctx context.Context, name string, fn func(context.Context) error, opts ...LockOption) error {
	if fn == nil {
		return errNilFunction
	}
	opts = append([]LockOption{func(t *terms) { t.leading, t.noWait = t.grace == 0, false }}, opts...)
	for {
		lease, err := c.Lock(ctx, name, opts...)
		if err != nil {
			return err
		}
		err = lease.Run(ctx, fn)
		// Asked of the lease itself, since fn may have lost some other lock.
		switch cause := lease.check(); {
		case errors.Is(cause, ErrClosed):
			return cmp.Or(err, cause)
		case !errors.Is(cause, ErrLost) || ctx.Err() != nil:
			return cmp.Or(err, ctx.Err())
		}
		c.log(ctx, slog.LevelWarn, "redlock: leadership lost, campaigning again", "name", name, "cause", err)
	}
}

// Leader returns the owner's label of whoever leads name, or "" if nobody does.
// It is [ErrNoQuorum] if the nodes that answer cannot tell.
func (c *Coordinator) Leader(ctx context.Context, name string) (owner string, err error) {
	leader, err := c.leader(ctx, name)
	return leader.Owner, err
}

// A grant is a plain SET, which publishes nothing, so a watcher has to ask.
// leaderPollInterval leaves room within a second for a node that falls silent,
// which takes up to 625 ms to notice under the default node timeout.
const leaderPollInterval = 300 * time.Millisecond

// WatchLeader yields whoever leads name, and then each change, within a second
// of it. A zero Holder means that nobody leads. A term of less than half a
// second can go unseen.
//
// While the nodes cannot tell, it yields [ErrNoQuorum] once and goes on. It ends
// when ctx does, and after any other error.
func (c *Coordinator) WatchLeader(ctx context.Context, name string) iter.Seq2[Holder, error] {
	return func(yield func(Holder, error) bool) {
		var last Holder
		var known, failing bool
		for {
			leader, err := c.leader(ctx, name)
			switch {
			case ctx.Err() != nil:
				return
			case err != nil && !errors.Is(err, ErrNoQuorum):
				yield(Holder{}, err)
				return
			case err != nil && !failing, err == nil && (!known || leader.ID != last.ID):
				if !yield(leader, err) {
					return
				}
			}
			last, known, failing = leader, err == nil, err != nil
			c.sleep(ctx, leaderPollInterval)
		}
	}
}

func (c *Coordinator) leader(ctx context.Context, name string) (Holder, error) {
	seen, err := c.inspect(ctx, name)
	switch status := seen.status; {
	case err != nil:
		return Holder{}, err
	case status.State == StateUnknown && seen.result.Abstained > 0:
		return Holder{}, c.noQuorum("finding the leader of", []string{name}, seen.result)
	case status.State == StateHeld && status.Kind == KindExclusive && !status.Holders[0].Broken:
		return status.Holders[0], nil
	default:
		return Holder{}, nil
	}
}
