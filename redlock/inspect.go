package redlock

import (
	"context"
	"errors"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/internal/node"
	"github.com/quorum/quorum/internal/script"
	"github.com/quorum/quorum/internal/vote"
)

var errUnreadable = errors.New("its description of the name cannot be read")

// Inspect describes name as each node sees it, and writes nothing. Too few
// answers are no error: the state is then [StateUnknown].
func (c *Coordinator) Inspect(ctx context.Context, name string) (Status, error) {
	status, _, err := c.inspect(ctx, name)
	return status, err
}

func (c *Coordinator) inspect(ctx context.Context, name string) (Status, node.Result, error) {
	if err := c.checkName(name); err != nil {
		return Status{}, node.Result{}, err
	}
	result, r := c.poll(ctx, c.inspection(name), vote.Census)
	if r != nil {
		return Status{}, result, c.explain(ctx, r.err)
	}
	if result.Outcome == vote.Pending {
		return Status{}, result, c.explain(ctx, c.noQuorum("inspecting", result))
	}
	return c.readStatus(name, result), result, nil
}

func (c *Coordinator) inspection(name string) node.Command {
	return node.Command{Script: script.Inspect, Keys: []any{c.key(name)}}
}

func (c *Coordinator) readStatus(name string, result node.Result) Status {
	views := make([]NodeView, c.nodes.Size())
	for i, s := range c.nodes.Statuses() {
		views[i] = NodeView{Node: s.Name, WarmingUp: s.WarmingUp, Err: errUnreadable}
	}
	for _, reply := range result.Replies {
		view := &views[reply.Node]
		if view.Err = reply.Err; reply.Err == nil && view.read(reply) != nil {
			view.Err, view.Kind, view.Holders = errUnreadable, KindNone, nil
		}
	}
	return summarize(name, views)
}

// read takes in a reply of inspect.lua.
func (v *NodeView) read(reply node.Reply) error {
	var left int64
	var value string
	seats, err := redis.Scan(reply.Values, &left, &value, &v.Waiters)
	if err != nil {
		return err
	}
	if reply.Status == script.Data {
		v.Kind = KindData
		return nil
	}
	v.describe(value, time.Duration(left)*time.Millisecond)
	for len(seats) > 0 {
		var slot int
		if seats, err = redis.Scan(seats, &value, &left, &slot); err != nil {
			return err
		}
		holder, _ := readHolder(value, time.Duration(left)*time.Millisecond, slot)
		v.Holders = append(v.Holders, holder)
	}
	return nil
}
