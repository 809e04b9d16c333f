// Package node talks to the Redis masters. Each has one pipelined connection, on
// which commands are batched and timed, and each is denied its vote while it may
// have forgotten a lock.
//
// Mutexes are taken in this order: link.publishing, then link.mu, then Round.mu.
// Cluster.mu, dispatcher.mu and budget.mu are taken last. No listener or callback
// runs under any of these but link.publishing.
package node

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/clock"
	"github.com/quorum/quorum/internal/protocol"
	"github.com/quorum/quorum/internal/vote"
)

// An Endpoint is a node as it was configured.
type Endpoint struct {
	Name string
	Pool *redis.Pool
}

// Config is what all nodes of a cluster have in common.
type Config struct {
	Clock    clock.Clock
	Drift    clock.DriftFactor
	Keyspace protocol.Keyspace
	// Guard is how long a node must have kept its data to vote; 0 lets every node vote.
	Guard time.Duration
	// ReadOnly keeps the cluster from writing the witness and the fence counter.
	ReadOnly bool
	// Timeout is how long a node may take to answer.
	Timeout        time.Duration
	ConnectTimeout time.Duration
	// OnChange is told, in order, of each change in a node's state. It must not block.
	OnChange func(from State, to Status)
}

// A Cluster is a fixed set of independent nodes.
type Cluster struct {
	config     Config
	links      []*link
	admission  admission
	dispatcher dispatcher
	life       context.Context
	stop       context.CancelFunc
	goroutines sync.WaitGroup

	answering atomic.Int32 // links that are connected and on time
	closing   atomic.Bool
	duplicate atomic.Pointer[error]
	adopted   atomic.Pointer[adoptedGuard]

	mu      sync.Mutex
	servers []identity // that each link last spoke for
	counter int64      // the highest fence counter that a node has shown
	changed chan struct{}
}

// Connect starts to dial the endpoints, and does not wait for them.
func Connect(endpoints []Endpoint, config Config) *Cluster {
	c := newCluster(config)
	c.servers = make([]identity, len(endpoints))
	for i, endpoint := range endpoints {
		c.links = append(c.links, newLink(c, i, endpoint))
	}
	for _, l := range c.links {
		c.goroutines.Go(l.keepConnected)
	}
	return c
}

func newCluster(config Config) *Cluster {
	c := &Cluster{config: config, changed: make(chan struct{})}
	c.life, c.stop = context.WithCancel(context.Background())
	c.dispatcher.cluster, c.dispatcher.packer = c, protocol.NewPacker(config.Keyspace)
	for class, keys := range budgets {
		c.admission.budgets[class].resize(keys)
	}
	return c
}

// Size is the number of configured nodes.
func (c *Cluster) Size() int { return len(c.links) }

// Quorum is the smallest majority of the configured nodes.
func (c *Cluster) Quorum() int { return vote.Quorum(c.Size()) }

// Answering counts the nodes that are connected and on time.
func (c *Cluster) Answering() int { return int(c.answering.Load()) }

// Name is how errors and logs refer to a node.
func (c *Cluster) Name(node int) string { return c.links[node].endpoint.Name }

// RoundTrip is how long the quickest majority took over its last answers.
func (c *Cluster) RoundTrip() time.Duration {
	if trips := c.sorted(func(l *link) int64 { return l.roundTrip.Load() }); len(trips) >= c.Quorum() {
		return time.Duration(trips[c.Quorum()-1])
	}
	return 0
}

// sorted returns a figure of each link in rising order. It leaves out each 0,
// which a node gives that is no part of a majority.
func (c *Cluster) sorted(figure func(*link) int64) []int64 {
	figures := make([]int64, 0, len(c.links))
	for _, l := range c.links {
		if f := figure(l); f > 0 {
			figures = append(figures, f)
		}
	}
	slices.Sort(figures)
	return figures
}

// Await returns at once while a majority answers. Otherwise it gives the other
// nodes one chance to connect, so that a call neither fails on old news nor
// spends its lock's validity on handshakes. It also returns when stop is closed.
func (c *Cluster) Await(ctx context.Context, stop <-chan struct{}) {
	if c.Answering() >= c.Quorum() {
		return
	}
	start, before := time.Now(), c.Statuses()
	c.Hurry()
	for {
		changed := c.nextChange()
		var answering, connecting, retrying int
		for i, status := range c.Statuses() {
			switch {
			case status.answering:
				answering++
			case status.dialing:
				connecting++
			case status.failures == before[i].failures:
				retrying++
			}
		}
		patience := c.config.Timeout
		if answering >= c.Quorum() || answering+connecting+retrying < c.Quorum() {
			return
		} else if answering+connecting >= c.Quorum() {
			patience += c.config.ConnectTimeout
		}
		select {
		case <-changed:
			continue
		case <-time.After(patience - time.Since(start)):
		case <-ctx.Done():
		case <-stop:
		case <-c.life.Done():
		}
		return
	}
}

// Hurry cuts short the backoff of the nodes that are down.
func (c *Cluster) Hurry() {
	for _, l := range c.links {
		signal(l.hurry)
	}
}

func signal(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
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
	c.closing.Store(true)
	for ctx.Err() == nil {
		changed := c.nextChange()
		if c.dispatcher.isIdle() && !slices.ContainsFunc(c.links, (*link).isWorthWaitingFor) {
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
