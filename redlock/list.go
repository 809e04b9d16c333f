package redlock

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/quorum/quorum/internal/node"
	"github.com/quorum/quorum/internal/protocol"
	"github.com/quorum/quorum/internal/vote"
)

// List describes, sorted by name, the locks that any node has and whose names
// match pattern, a Redis glob; "" matches all. It includes redsync's locks, and
// leaves out other data. It walks the keys by SCAN, and writes nothing.
func (c *Coordinator) List(ctx context.Context, pattern string) ([]Status, error) {
	if len(pattern) > MaxNameLength {
		return nil, invalidf("pattern: its %d bytes exceed the limit of %d", len(pattern), MaxNameLength)
	}
	names, err := c.scan(ctx, cmp.Or(pattern, "*"))
	if err != nil {
		return nil, c.explain(ctx, err)
	}

	var statuses []Status
	inspect := func(i int) protocol.Command { return protocol.Inspect(c.config.keyspace.Key(names[i])) }
	err = c.askEach(ctx, len(names), inspect, func(i int, result node.Result) error {
		if result.Outcome == vote.Pending || !result.Answered() {
			return c.explain(ctx, c.noQuorum("listing", nil, result))
		}
		// The lock may have gone since the scan, or have been data all along.
		if seen := c.readInspection(names[i], result); len(seen.occupants) > 0 {
			statuses = append(statuses, seen.status)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return statuses, nil
}

// scan returns the names that look like locks on any node. A majority must
// finish, so that every lock that is held is among them.
func (c *Coordinator) scan(ctx context.Context, pattern string) ([]string, error) {
	// Each node has one page at a time to answer, so one permit covers them all.
	permit, r := c.admit(ctx, node.NewWork, protocol.QuestionWeight)
	if r != nil {
		return nil, r.err
	}
	defer permit.Return()

	keys, replies := make([][]string, c.nodes.Size()), make([]node.Reply, c.nodes.Size())
	var scans sync.WaitGroup
	for i := range keys {
		scans.Go(func() { keys[i], replies[i].Err = c.scanNode(ctx, i, pattern) })
	}
	scans.Wait()

	result := node.Result{Tally: vote.Tally{Nodes: len(replies)}, Outcome: vote.NoQuorum, Replies: replies}
	for i := range replies {
		if replies[i].Node = i; replies[i].Err == nil {
			result.Yes++
		}
	}
	if result.Yes < result.Quorum() {
		return nil, c.noQuorum("listing", nil, result)
	}

	names := map[string]struct{}{}
	for _, key := range slices.Concat(keys...) {
		names[c.config.keyspace.Name(key)] = struct{}{}
	}
	return slices.Sorted(maps.Keys(names)), nil
}

func (c *Coordinator) scanNode(ctx context.Context, index int, pattern string) (keys []string, err error) {
	for cursor, more := "", true; more; more = cursor != "" {
		replies := c.nodes.AskOne(index, c.config.keyspace.Scan(pattern, cursor)).Wait(ctx).Replies
		if len(replies) == 0 {
			return nil, cmp.Or(ctx.Err(), protocol.ErrGarbage)
		}
		var page []string
		if page, cursor, err = replies[0].Page(); err != nil {
			return nil, err
		}
		keys = append(keys, page...)
	}
	return keys, nil
}
