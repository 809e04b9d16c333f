package redlock

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/internal/node"
	"github.com/quorum/quorum/internal/script"
	"github.com/quorum/quorum/internal/vote"
)

// inspectionsAtOnce keeps a long listing from crowding out locks.
const inspectionsAtOnce = 256

// List describes, sorted by name, the locks that any node has and whose names
// match pattern, a Redis glob; "" matches all. It includes redsync's locks, and
// leaves out other data. It walks the keys by SCAN, and writes nothing.
func (c *Coordinator) List(ctx context.Context, pattern string) ([]Status, error) {
	if len(pattern) > MaxNameLength {
		return nil, invalidf("pattern: its %d bytes exceed the limit of %d", len(pattern), MaxNameLength)
	}
	if r := c.admit(ctx); r != nil {
		return nil, c.explain(ctx, r.err)
	}
	c.gate.leave()
	names, err := c.scan(ctx, escapeGlob(c.keyPrefix)+cmp.Or(pattern, "*"))
	if err != nil {
		return nil, c.explain(ctx, err)
	}

	var statuses []Status
	for chunk := range slices.Chunk(names, inspectionsAtOnce) {
		polls := make([]*node.Poll, len(chunk))
		for i, name := range chunk {
			polls[i] = c.nodes.Ask(c.inspection(name), vote.Census)
		}
		for i, poll := range polls {
			result := poll.Wait(ctx)
			if result.Outcome == vote.Pending || !result.Answered() {
				return nil, c.explain(ctx, c.noQuorum("listing", result))
			}
			// The lock may have gone since the scan, or have been data all along.
			if status := c.readStatus(chunk[i], result); slices.ContainsFunc(status.Nodes, NodeView.hasHolders) {
				statuses = append(statuses, status)
			}
		}
	}
	return statuses, nil
}

func (v NodeView) hasHolders() bool { return len(v.Holders) > 0 }

// scan returns the names that look like locks on any node. A majority must
// finish, so that every lock that is held is among them.
func (c *Coordinator) scan(ctx context.Context, pattern string) ([]string, error) {
	var census node.Poll
	census.Open(c.nodes, vote.Census)
	keys := make([][]string, c.nodes.Size())
	var scans sync.WaitGroup
	for i := range keys {
		scans.Go(func() {
			reply := node.Reply{Node: i, Vote: vote.Yes}
			if keys[i], reply.Err = c.scanNode(ctx, i, pattern); reply.Err != nil {
				reply.Vote = vote.Abstain
			}
			census.Receive(reply)
		})
	}
	scans.Wait()
	if result := census.Result(); result.Outcome != vote.Won {
		return nil, c.noQuorum("listing", result)
	}

	names := map[string]struct{}{}
	for _, key := range slices.Concat(keys...) {
		names[strings.TrimPrefix(key, c.keyPrefix)] = struct{}{}
	}
	return slices.Sorted(maps.Keys(names)), nil
}

func (c *Coordinator) scanNode(ctx context.Context, index int, pattern string) (keys []string, err error) {
	replies := make(mailbox, 1)
	for cursor, more := "0", true; more; more = cursor != "0" {
		c.nodes.Send(index, &node.Command{Script: script.Scan, Args: []any{cursor, pattern}}, replies)
		select {
		case reply := <-replies:
			page, err := redis.Strings(reply.Values, reply.Err)
			if err != nil || len(page) == 0 {
				return nil, cmp.Or(err, errUnreadable)
			}
			cursor, keys = page[0], append(keys, page[1:]...)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return keys, nil
}

// A mailbox receives one reply at a time.
type mailbox chan node.Reply

func (m mailbox) Receive(reply node.Reply) { m <- reply }
