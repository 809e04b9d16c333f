package redlock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/internal/alarm"
	"github.com/quorum/quorum/internal/node"
	"github.com/quorum/quorum/internal/outbox"
	"github.com/quorum/quorum/internal/queue"
	"github.com/quorum/quorum/pool"
)

// A waiter's entry on the nodes lasts one TTL, within these bounds: often
// enough refreshed to cover a lost message, rarely enough to cost nothing.
const (
	minQueueLife = 1500 * time.Millisecond
	maxQueueLife = 6 * time.Second
)

// A Coordinator takes locks on one set of nodes. It is safe for concurrent use,
// and fastest when the whole process shares it.
type Coordinator struct {
	config   config
	nodes    *node.Cluster
	lines    *queue.Lines[*hold]
	schedule *alarm.Schedule
	renewer  *renewer
	events   outbox.Outbox
	logs     outbox.Outbox

	lastFence    atomic.Int64              // the highest counter, time or token that fencing has met
	warmUpLogged atomic.Pointer[time.Time] // the end of the last warm-up that was logged

	stage   atomic.Int32
	busy    atomic.Int64  // attempts and holds that have not ended
	closing chan struct{} // closed when the stage leaves open
	idle    chan struct{} // closed when, after that, nothing is busy
	closed  chan struct{} // closed when Close has finished
	idling  sync.Once
}

// Dial returns a coordinator for the independent masters at urls, in any form
// that [pool.Parse] reads. It does not wait for the network: see [Coordinator.Ready].
func Dial(urls []string, opts ...Option) (*Coordinator, error) {
	config, err := newConfig(opts)
	if err != nil {
		return nil, err
	}
	var endpoints []node.Endpoint
	var usesTLS bool
	for i, url := range urls {
		address, err := pool.Parse(url)
		// Splitting a list with a trailing comma leaves an empty entry.
		if errors.Is(err, pool.ErrEmpty) {
			continue
		}
		if err != nil {
			return nil, invalidf("node %d: %w", i+1, err)
		}
		if slices.ContainsFunc(endpoints, func(e node.Endpoint) bool { return e.Name == address.String() }) {
			return nil, invalidf("nodes: %s is listed twice, and a server votes only once", address)
		}
		usesTLS = usesTLS || address.UsesTLS(config.dialing)
		endpoints = append(endpoints, node.Endpoint{Name: address.String(), Pool: pool.New(address, config.dialing)})
	}
	if config.dialing.TLS != nil && len(endpoints) > 0 && !usesTLS {
		return nil, invalidf("TLS config: no node would use it; write rediss:// for redis://")
	}
	return start(endpoints, config)
}

// New returns a coordinator that connects by the dial function of each pool,
// and names them "node 1" and so on. It keeps up to two connections a node
// outside the pool's count, so that an exhausted pool cannot stop renewals. It
// never closes the pools, and does not wait for the network.
func New(pools []*redis.Pool, opts ...Option) (*Coordinator, error) {
	config, err := newConfig(opts)
	if err != nil {
		return nil, err
	}
	if config.dialing.TLS != nil || config.dialing.Credentials != nil {
		return nil, invalidf("option: WithTLSConfig and WithCredentials are for Dial; with New, set them in the pools")
	}
	endpoints := make([]node.Endpoint, len(pools))
	for i, p := range pools {
		if p == nil || p.Dial == nil && p.DialContext == nil {
			return nil, invalidf("node %d: its pool is nil or has no dial function", i+1)
		}
		if first := slices.Index(pools, p); first < i {
			return nil, invalidf("nodes: %d and %d are the same pool, and a server votes only once", first+1, i+1)
		}
		endpoints[i] = node.Endpoint{Name: fmt.Sprintf("node %d", i+1), Pool: p}
	}
	return start(endpoints, config)
}

func start(endpoints []node.Endpoint, config config) (*Coordinator, error) {
	if len(endpoints) == 0 {
		return nil, invalidf("nodes: there are none")
	}
	c := &Coordinator{
		config: config, schedule: alarm.NewSchedule(config.clock), renewer: newRenewer(),
		closing: make(chan struct{}), idle: make(chan struct{}), closed: make(chan struct{}),
	}
	c.nodes = node.Connect(endpoints, node.Config{
		Clock: config.clock, Drift: config.drift, Keyspace: config.keyspace, Guard: config.guard, ReadOnly: config.readOnly,
		Timeout: config.nodeTimeout, ConnectTimeout: config.connectTimeout, OnChange: c.nodeChanged,
	})
	c.lines = queue.New[*hold](c.nodes, queue.Config{
		Keyspace: config.keyspace, Life: min(max(config.terms.ttl, minQueueLife), maxQueueLife), RetryDelay: config.retryDelay,
	})
	go c.renewer.run(c)
	return c, nil
}

func (c *Coordinator) now() time.Time { return c.config.clock.Now() }

func (c *Coordinator) misconfigured() error {
	if err := c.nodes.Duplicate(); err != nil {
		return invalidf("nodes: %w", err)
	}
	return nil
}

// explain adds to reason that the caller's context or the coordinator has ended.
func (c *Coordinator) explain(ctx context.Context, reason error) error {
	switch {
	case c.isClosing():
		return ErrClosed
	case ctx.Err() != nil:
		return gaveUp(ctx, reason)
	default:
		return reason
	}
}

// sleep reports false if ctx or the coordinator ended first.
func (c *Coordinator) sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
	case <-c.closing:
	}
	return false
}
