package node

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/clock"
	"github.com/quorum/quorum/internal/vote"
)

// An Endpoint is a node as it was configured.
type Endpoint struct {
	Name string
	Pool *redis.Pool
}

// Config is what all nodes of a cluster have in common.
type Config struct {
	Clock clock.Clock
	// Guard is the age from which a node votes; 0 lets every node vote.
	Guard time.Duration
	// Timeout is how long a node may owe replies without sending one.
	Timeout        time.Duration
	ConnectTimeout time.Duration
	// SidePrefix is every script's first argument.
	SidePrefix string
	// OnChange is told, in order, of each change in a node's state.
	OnChange func(from State, to Status)
}

// A Cluster is a fixed set of independent nodes.
type Cluster struct {
	Config
	links      []*link
	life       context.Context
	stop       context.CancelFunc
	goroutines sync.WaitGroup

	up        atomic.Int32 // links that are connected and answering
	duplicate atomic.Pointer[error]

	mu      sync.Mutex
	servers []identity // that each link last spoke for
	changed chan struct{}
}

// Connect starts to dial the endpoints, and does not wait for them.
func Connect(endpoints []Endpoint, config Config) *Cluster {
	c := &Cluster{Config: config, servers: make([]identity, len(endpoints)), changed: make(chan struct{})}
	c.life, c.stop = context.WithCancel(context.Background())
	for i, endpoint := range endpoints {
		c.links = append(c.links, newLink(c, i, endpoint))
	}
	for _, l := range c.links {
		c.goroutines.Go(l.run)
	}
	return c
}

// Size is the number of configured nodes.
func (c *Cluster) Size() int { return len(c.links) }

// Quorum is the smallest majority of the configured nodes.
func (c *Cluster) Quorum() int { return vote.Quorum(c.Size()) }

// Name is how errors and logs refer to a node.
func (c *Cluster) Name(node int) string { return c.links[node].Name }

// Send queues command for one node, and never blocks. to may be nil.
func (c *Cluster) Send(node int, command *Command, to Receiver) {
	if err := c.links[node].enqueue(command, to); err != nil && to != nil {
		to.Receive(Reply{Node: node, Err: err})
	}
}

// Broadcast is Send to every node.
func (c *Cluster) Broadcast(command *Command, to Receiver) {
	for node := range c.links {
		c.Send(node, command, to)
	}
}

// Hurry cuts short the backoff of the nodes that are down.
func (c *Cluster) Hurry() {
	for _, l := range c.links {
		select {
		case l.hurry <- struct{}{}:
		default:
		}
	}
}

// Await returns at once while a majority is connected. Otherwise it gives the
// other nodes one chance to connect, so that a call neither fails on old news
// nor spends its lock's validity on handshakes.
func (c *Cluster) Await(ctx context.Context) {
	if int(c.up.Load()) >= c.Quorum() {
		return
	}
	start, before := time.Now(), c.Statuses()
	c.Hurry()
	for {
		changed := c.nextChange()
		var up, connecting, retrying int
		for i, status := range c.Statuses() {
			switch {
			case status.State.connected():
				up++
			case status.dialing:
				connecting++
			case status.failures == before[i].failures:
				retrying++
			}
		}
		patience := c.Timeout
		if up >= c.Quorum() || up+connecting+retrying < c.Quorum() {
			return
		} else if up+connecting >= c.Quorum() {
			patience = c.ConnectTimeout + c.Timeout
		}
		select {
		case <-changed:
			continue
		case <-time.After(patience - time.Since(start)):
		case <-ctx.Done():
		case <-c.life.Done():
		}
		return
	}
}

// nextChange is closed when a node next connects, fails or catches up.
func (c *Cluster) nextChange() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.changed
}

func (c *Cluster) signalChange() {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.changed)
	c.changed = make(chan struct{})
}

// Close gives the nodes until ctx ends to answer what they were sent, and then
// stops every goroutine of the cluster.
func (c *Cluster) Close(ctx context.Context) {
	for _, l := range c.links {
		l.beginDrain()
	}
	for ctx.Err() == nil {
		changed := c.nextChange()
		if !slices.ContainsFunc(c.links, (*link).owesReplies) {
			break
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	c.stop()
	c.goroutines.Wait()
}
