package redlock

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/quorum/quorum/internal/node"
	"github.com/quorum/quorum/internal/script"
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
	var last *refusal
	for {
		// Every node gets to answer, so that a server listed twice is found out here.
		result, r := c.poll(ctx, node.Command{Script: script.Ping, Votes: true}, vote.Census)
		if r == nil && result.Yes >= result.Quorum() {
			return c.misconfigured()
		}
		if r == nil {
			r = c.refuseQuorum("voting", result)
		}
		if last = latest(ctx, last, r); !c.pauseAfter(ctx, r) {
			return c.explain(ctx, last.err)
		}
	}
}

// unreached explains a call that ended before it could ask the nodes.
func (c *Coordinator) unreached() error {
	result := node.Result{Tally: vote.Tally{Nodes: c.nodes.Size()}, Outcome: vote.NoQuorum}
	for i, status := range c.nodes.Statuses() {
		result.Replies = append(result.Replies, node.Reply{Node: i, Err: status.Err})
	}
	return &pollError{kind: ErrNoQuorum, subject: "the nodes were not asked in time", nodes: c.nodes, result: result}
}

func (c *Coordinator) nodeChanged(from node.State, to node.Status) {
	// A connection that breaks and is made again at once is not worth a line.
	if to.State == node.Down {
		c.logger.Warn("redlock: node is down", "node", to.Name, "cause", to.Err)
	} else if from == node.Down {
		c.logger.Info("redlock: node is back", "node", to.Name, "state", to.State)
	}
	for _, observer := range c.observers {
		observer(context.Background(), Event{Type: EventNode, Start: c.clock.Now(), Err: to.Err, Node: nodeStatus(to)})
	}
}

// logWarmUp logs once a warm-up, however many callers wait it out.
func (c *Coordinator) logWarmUp(ctx context.Context, r *refusal) {
	now := c.clock.Now()
	// The margin covers callers whose refusals came just before the end.
	end := now.Add(r.warmUp + c.nodeTimeout)
	if logged := c.warmUpLogged.Load(); (logged == nil || now.After(*logged)) && c.warmUpLogged.CompareAndSwap(logged, &end) {
		young, _ := errors.AsType[*node.YoungError](r.err)
		c.logger.WarnContext(ctx, "redlock: waiting out the restart guard, as warming nodes may have forgotten a lock",
			"wait", r.warmUp.Round(time.Millisecond), "reason", young.Reason)
	}
}

// ACLRules returns the rules of ACL SETUSER that a coordinator with that key
// prefix needs for every feature.
func ACLRules(keyPrefix string) []string {
	pattern := escapeGlob(keyPrefix)
	rules := []string{"~" + pattern + "*", "&" + pattern + reservedPrefix + "*"}
	for _, command := range script.Commands("set", "eval", "evalsha", "info", "hello", "select", "subscribe", "ping") {
		rules = append(rules, "+"+command)
	}
	return rules
}

var escapeGlob = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`).Replace
