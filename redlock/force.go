package redlock

import (
	"context"
	"fmt"
	"slices"

	"github.com/quorum/quorum/internal/claim"
	"github.com/quorum/quorum/internal/node"
	"github.com/quorum/quorum/internal/script"
	"github.com/quorum/quorum/internal/vote"
)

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
	action := fmt.Sprintf("releasing %q by force", name)
	status, seen, err := c.inspect(ctx, name)
	switch {
	case err != nil:
		return nil, err
	case !seen.Answered():
		return nil, c.noQuorum(action, seen)
	case status.Kind == KindData:
		return nil, notLock(name)
	case status.Kind == KindForeign && !f.foreign:
		return nil, fmt.Errorf("%w: %q holds a value that is another client's lock or somebody's data", ErrNotLock, name)
	}

	released, args := f.plan(status)
	if len(released) == 0 {
		return nil, nil
	}
	result, r := c.poll(ctx, node.Command{Script: script.Break, Keys: []any{c.key(name)}, Args: args}, vote.Census)
	if r != nil {
		return nil, c.explain(ctx, r.err)
	}
	if result.Yes < result.Quorum() {
		return nil, c.explain(ctx, c.noQuorum(action, result))
	}
	return released, nil
}

// plan picks the holders to release, and the arguments of break.lua.
func (f *forcedRelease) plan(status Status) (released []Holder, args []any) {
	holding := idsOf(status.Holders)
	planned, reported := map[string]bool{}, map[string]bool{}
	for _, view := range status.Nodes {
		for _, holder := range view.Holders {
			// A token on a minority may be a live attempt whose vote is already
			// counted. It is deleted only if the caller has singled it out.
			remove := f.immediate && (holding[holder.ID] || len(f.filters) > 0)
			spared := slices.ContainsFunc(f.filters, func(filter func(Holder) bool) bool { return !filter(holder) })
			if spared || planned[*holder.stored] || view.Kind == KindForeign && !f.foreign || holder.Broken && !remove {
				continue
			}
			planned[*holder.stored] = true
			how := "bury"
			if remove {
				how = "delete"
			}
			args = append(args, *holder.stored, claim.SlotText(holder.Slot), how)
			if !reported[holder.ID] {
				reported[holder.ID], released = true, append(released, holder)
			}
		}
	}
	return released, args
}
