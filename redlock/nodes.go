package redlock

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/quorum/quorum/internal/node"
	"github.com/quorum/quorum/internal/protocol"
	"github.com/quorum/quorum/internal/vote"
)

// A NodeState says whether a node can vote.
type NodeState string

// The states of a node.
const (
	NodeConnecting NodeState = NodeState(node.Connecting)
	NodeWarmingUp  NodeState = NodeState(node.WarmingUp)
	NodeVoting     NodeState = NodeState(node.Voting)
	NodeDown       NodeState = NodeState(node.Down)
)

// A NodeStatus is what the coordinator last learned of a node.
type NodeStatus struct {
	Node      string
	State     NodeState
	WarmingUp time.Duration // left until it votes
	Err       error         // why it cannot vote
}

func nodeStatus(s node.Status) NodeStatus {
	return NodeStatus{Node: s.Name, State: NodeState(s.State), WarmingUp: s.WarmingUp, Err: s.Err}
}

// Nodes returns the status of each node, in the configured order, without I/O.
func (c *Coordinator) Nodes() []NodeStatus {
	statuses := make([]NodeStatus, c.nodes.Size())
	for i, s := range c.nodes.Statuses() {
		statuses[i] = nodeStatus(s)
	}
	return statuses
}

// Ready returns nil once a majority of the nodes answer and can vote. It waits
// and fails as [Coordinator.Lock] does.
func (c *Coordinator) Ready(ctx context.Context) error {
	if c.config.readOnly {
		return errReadOnly
	}
	var last *refusal
	for {
		// Every node gets to answer, so that a server listed twice is found out here.
		result, r := c.census(ctx, protocol.Ping())
		if r == nil && result.Yes >= result.Quorum() {
			return c.misconfigured()
		}
		if r == nil {
			r = c.refuseQuorum("voting", nil, result)
		}
		if last = latest(ctx, last, r); c.endsWait(ctx, r) || !c.sleep(ctx, c.pollPause(r)) {
			return c.explain(ctx, last.err)
		}
	}
}

var errNotAsked = fmt.Errorf("%w: the nodes were not asked in time", ErrNoQuorum)

// unreached explains a call that ended before it could ask the nodes.
func (c *Coordinator) unreached() error {
	if c.nodes.Answering() >= c.nodes.Quorum() {
		return errNotAsked
	}
	result := node.Result{Tally: vote.Tally{Nodes: c.nodes.Size()}, Outcome: vote.NoQuorum}
	for i, status := range c.nodes.Statuses() {
		result.Replies = append(result.Replies, node.Reply{Node: i, Reply: protocol.Reply{Err: status.Err}})
	}
	return &roundError{kind: ErrNoQuorum, outcome: "the nodes were not asked in time", nodes: c.nodes, result: result}
}

func (c *Coordinator) nodeChanged(from node.State, to node.Status) {
	c.renewer.wake()
	// A connection that breaks and is made again at once is not worth a line.
	if to.State == node.Down {
		c.log(context.Background(), slog.LevelWarn, "redlock: node is down", "node", to.Name, "cause", to.Err)
	} else if from == node.Down {
		c.log(context.Background(), slog.LevelInfo, "redlock: node is back", "node", to.Name, "state", to.State)
	}
	if c.isObserved() {
		event := Event{Type: EventNode, Start: c.now(), Err: to.Err, Node: nodeStatus(to)}
		c.events.Offer(func() { c.tell(context.Background(), event) })
	}
}

const skipWarmUp = "on a development machine, skip the wait by WithRestartGuard(0), or REDLOCK_RESTART_GUARD=0 for the tool"

// logWarmUp logs once a warm-up, however many callers wait it out.
func (c *Coordinator) logWarmUp(ctx context.Context, r *refusal) {
	now := c.now()
	// The margin covers callers whose refusals came just before the end.
	end := now.Add(r.warmUp + c.config.nodeTimeout)
	if logged := c.warmUpLogged.Load(); (logged == nil || now.After(*logged)) && c.warmUpLogged.CompareAndSwap(logged, &end) {
		young, _ := errors.AsType[*node.YoungError](r.err)
		c.log(ctx, slog.LevelWarn, "redlock: waiting out the restart guard, as warming nodes may have forgotten a lock",
			"wait", r.warmUp.Round(time.Millisecond), "reason", young.Reason, "hint", skipWarmUp)
	}
}

// ACLRules returns the rules of ACL SETUSER that a coordinator with that key
// prefix needs for every feature.
func ACLRules(keyPrefix string) []string { return protocol.Keyspace(keyPrefix).ACLRules() }
