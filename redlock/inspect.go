package redlock

import (
	"context"

	"github.com/quorum/quorum/internal/node"
	"github.com/quorum/quorum/internal/protocol"
	"github.com/quorum/quorum/internal/vote"
)

// Inspect describes name as each node sees it, and writes nothing. Too few
// answers are no error: the state is then [StateUnknown].
func (c *Coordinator) Inspect(ctx context.Context, name string) (Status, error) {
	seen, err := c.inspect(ctx, name)
	return seen.status, err
}

// An inspection is a status together with what it was made from.
type inspection struct {
	status    Status
	result    node.Result
	occupants []protocol.Occupant // of all nodes
}

func (c *Coordinator) inspect(ctx context.Context, name string) (inspection, error) {
	if err := c.checkName(name); err != nil {
		return inspection{}, err
	}
	result, r := c.census(ctx, protocol.Inspect(c.config.keyspace.Key(name)))
	if r != nil {
		return inspection{}, c.explain(ctx, r.err)
	}
	if result.Outcome == vote.Pending {
		return inspection{}, c.explain(ctx, c.noQuorum("inspecting", nil, result))
	}
	return c.readInspection(name, result), nil
}

func (c *Coordinator) readInspection(name string, result node.Result) inspection {
	seen := inspection{result: result}
	views := make([]NodeView, c.nodes.Size())
	for i, s := range c.nodes.Statuses() {
		views[i] = NodeView{Node: s.Name, WarmingUp: s.WarmingUp, Err: protocol.ErrGarbage}
	}
	for _, reply := range result.Replies {
		view := &views[reply.Node]
		if view.Err = reply.Err; view.Err == nil {
			var description protocol.Description
			description, view.Err = reply.Description()
			view.describe(description)
			seen.occupants = append(seen.occupants, description.Occupants...)
		}
	}
	seen.status = summarize(name, views)
	return seen
}
