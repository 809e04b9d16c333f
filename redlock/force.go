package redlock

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/quorum/quorum/internal/backoff"
	"github.com/quorum/quorum/internal/node"
	"github.com/quorum/quorum/internal/protocol"
)

// tombstoneTries covers rivals' attempts, which occupy a node for a moment.
const tombstoneTries = 6

// A ReleaseOption changes whom [Coordinator.ForceRelease] releases, and how.
type ReleaseOption func(*forcedRelease)

type forcedRelease struct {
	immediate bool
	foreign   bool
	filters   []func(Holder) bool
}

// Immediately frees the name at once, with no tombstone. Use it only for a
// holder that is known to be dead: a live one would overlap its successor.
func Immediately() ReleaseOption { return func(f *forcedRelease) { f.immediate = true } }

// OnlyOwner spares the holders with any other label.
func OnlyOwner(owner string) ReleaseOption {
	return only(func(h Holder) bool { return h.Owner == owner && owner != "" })
}

// OnlyHolders spares all but these, so that a decision made on one [Status]
// cannot hit a later holder.
func OnlyHolders(holders ...Holder) ReleaseOption {
	ids := idsOf(holders)
	return only(func(h Holder) bool { return ids[h.ID] })
}

// IncludingForeign also releases a [KindForeign] value. Nothing tells another
// client's lock from data with an expiry, so the caller vouches that it is a lock.
func IncludingForeign() ReleaseOption { return func(f *forcedRelease) { f.foreign = true } }

func only(filter func(Holder) bool) ReleaseOption {
	return func(f *forcedRelease) { f.filters = append(f.filters, filter) }
}

func idsOf(holders []Holder) map[string]bool {
	ids := make(map[string]bool, len(holders))
	for _, holder := range holders {
		ids[holder.ID] = true
	}
	return ids
}

// ForceRelease takes name away from its holders, and returns them. Each one's
// token is swapped for a tombstone that keeps its TTL: the holder loses its lease
// at its next renewal, and the name is free once the holder must have noticed.
// It succeeds only once a majority of the nodes would refuse that renewal. A
// token that is seen on a minority may be a live holder's too, so it gets
// tombstones on the other nodes, which last for at least the restart guard.
//
// It never touches somebody's data: that is [ErrNotLock].
func (c *Coordinator) ForceRelease(ctx context.Context, name string, opts ...ReleaseOption) ([]Holder, error) {
	var f forcedRelease
	for _, opt := range opts {
		if opt == nil {
			return nil, errNilOption
		}
		opt(&f)
	}
	if c.config.readOnly {
		return nil, errReadOnly
	}
	seen, err := c.inspect(ctx, name)
	switch {
	case err != nil:
		return nil, err
	case !seen.result.Answered():
		return nil, c.noQuorum("releasing by force", []string{name}, seen.result)
	case seen.status.Kind == KindData:
		return nil, notLock(name)
	case seen.status.Kind == KindForeign && !f.foreign:
		return nil, fmt.Errorf("%w: %q holds a value that is another client's lock or somebody's data", ErrNotLock, name)
	}

	released, targets := f.plan(seen)
	pauses := backoff.Backoff{Min: time.Millisecond, Max: c.config.retryDelay}
	for try := 0; len(targets) > 0; try++ {
		var failed node.Result
		if targets, failed, err = c.force(ctx, &seen.status, targets, try > 0); err != nil {
			return nil, err
		}
		if len(targets) > 0 && (!failed.Answered() || try == tombstoneTries || !c.sleep(ctx, pauses.Next())) {
			return nil, c.explain(ctx, c.noQuorum("releasing by force", []string{name}, failed))
		}
	}
	return released, nil
}

// A target is a stored value that is to be deleted, or swapped for its tombstone.
type target struct {
	occupant protocol.Occupant
	remove   bool
	dead     bool          // the caller vouches that it will not renew
	mayHold  bool          // it could be on a majority
	left     time.Duration // on the node that keeps it longest
}

// plan picks the holders to release.
func (f *forcedRelease) plan(seen inspection) (released []Holder, targets []*target) {
	type value struct {
		id     string
		broken bool
	}
	holding := idsOf(seen.status.Holders)
	planned, reported := map[value]*target{}, map[string]bool{}
	for _, occupant := range seen.occupants {
		holder := holderOf(occupant)
		if occupant.Foreign && !f.foreign || slices.ContainsFunc(f.filters, func(filter func(Holder) bool) bool { return !filter(holder) }) {
			continue
		}
		// A token on a minority may be a live attempt whose vote is already
		// counted. It is deleted only if the caller has singled it out.
		remove := f.immediate && (holding[holder.ID] || len(f.filters) > 0)
		key := value{holder.ID, holder.Broken && remove}
		if planned[key] == nil {
			planned[key] = &target{occupant: occupant, remove: remove, dead: f.immediate, mayHold: holding[holder.ID]}
			targets = append(targets, planned[key])
		}
		planned[key].left = max(planned[key].left, holder.TimeLeft)
		if !reported[holder.ID] && (remove || !holder.Broken) {
			reported[holder.ID], released = true, append(released, holder)
		}
	}
	return released, targets
}

// force makes one round for each target. It returns those that could still
// renew, and the result for one of them.
//
// A holder puts its key back on the nodes that lack it, so tombstones on a
// minority would stop it only if it reached one of them. With everywhere, the
// nodes that lack its key get tombstones too. The first round leaves those
// alone, so that a holder which has just released does not block its name.
func (c *Coordinator) force(ctx context.Context, seen *Status, targets []*target, everywhere bool) (rest []*target, failed node.Result, err error) {
	key := c.config.keyspace.Key(seen.Name)
	fellSilent := func(reply node.Reply) bool { return reply.Err != nil && seen.Nodes[reply.Node].Err == nil }
	command := func(i int) protocol.Command {
		switch t := targets[i]; {
		case t.remove:
			return t.occupant.Delete(key)
		case everywhere:
			return t.occupant.BreakEverywhere(key, c.longestTrust(t))
		default:
			return t.occupant.Break(key, t.left)
		}
	}
	err = c.askEach(ctx, len(targets), command, func(i int, result node.Result) error {
		t, quorum := targets[i], result.Quorum()
		vanished := result.Yes == 0 && !slices.ContainsFunc(result.Replies, fellSilent)
		stopped := result.Yes >= quorum || result.No >= quorum && (everywhere || vanished)
		if !result.Answered() || !stopped && !t.dead {
			rest, failed = append(rest, t), result
		}
		return nil
	})
	return rest, failed, err
}

// longestTrust is for how long the holder of a target may go on without meeting a
// tombstone. The time left cannot tell, as its newest keys may be on silent nodes.
// Nor should it count for what looks like an orphan, whose name may well be free.
func (c *Coordinator) longestTrust(t *target) time.Duration {
	guard := c.nodes.Guard()
	if guard > 0 && !t.mayHold {
		return guard
	}
	return max(t.left, cmp.Or(guard, c.config.terms.ttl))
}
