package redlock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
)

// Lead campaigns for name, and runs fn whenever this coordinator leads.
//
// The context of fn ends when the leadership does, a grace period before anybody
// else can lead: by default a fifth of the TTL. Once fn has returned, Lead
// campaigns again. When fn returns while still leading, or ctx ends, Lead resigns
// and returns fn's error or else ctx's. It also returns what waiting cannot cure.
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
		if !errors.Is(lease.check(), ErrLost) || ctx.Err() != nil {
			return cmp.Or(err, ctx.Err())
		}
		c.logger.WarnContext(ctx, "redlock: leadership lost, campaigning again", "name", name, "cause", err)
	}
}

// Leader returns the owner's label of whoever leads name, or "" if nobody does.
// It is [ErrNoQuorum] if the nodes that answer cannot tell.
func (c *Coordinator) Leader(ctx context.Context, name string) (owner string, err error) {
	status, result, err := c.inspect(ctx, name)
	switch {
	case err != nil:
		return "", err
	case status.State == StateUnknown && result.Abstained > 0:
		return "", c.noQuorum(fmt.Sprintf("finding the leader of %q", name), result)
	case status.State == StateHeld && status.Kind == KindExclusive && !status.Holders[0].Broken:
		return status.Holders[0].Owner, nil
	default:
		return "", nil
	}
}
