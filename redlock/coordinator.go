package redlock

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/internal/alarm"
	"github.com/quorum/quorum/internal/node"
	"github.com/quorum/quorum/internal/queue"
	"github.com/quorum/quorum/internal/vote"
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
	config
	nodes    *node.Cluster
	lines    *queue.Lines
	schedule *alarm.Schedule
	gate     gate
	renewals atomic.Int32 // that the watchdog has open

	warmUpLogged atomic.Pointer[time.Time] // the end of the last warm-up that was logged

	closing sync.Once
	closed  chan struct{}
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
		// Splitting a list with a trailing comma leaves an empty entry.
		if strings.TrimSpace(url) == "" {
			continue
		}
		address, err := pool.Parse(url)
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
	c := &Coordinator{config: config, schedule: alarm.NewSchedule(config.clock), closed: make(chan struct{})}
	c.gate = gate{inside: make(chan struct{}, maxPolls), closed: c.closed}
	var votingAge time.Duration
	if c.guard > 0 {
		votingAge = c.guard + c.drift.Drift(c.guard)
	}
	c.nodes = node.Connect(endpoints, node.Config{
		Clock: c.clock, Guard: votingAge, Timeout: c.nodeTimeout, ConnectTimeout: c.connectTimeout,
		SidePrefix: c.key(reservedPrefix), OnChange: c.nodeChanged,
	})
	c.lines = queue.New(c.nodes, queue.Config{Life: min(max(c.terms.ttl, minQueueLife), maxQueueLife), RetryDelay: c.retryDelay})
	return c, nil
}

// Close ends every wait and lease with [ErrClosed], and gives the releases that
// were already asked for a few node timeouts to arrive. It does not release the
// locks that are still held, as their work may still be running: those expire.
func (c *Coordinator) Close() error {
	c.closing.Do(func() {
		close(c.closed)
		c.schedule.Close()
		ctx, cancel := context.WithTimeout(context.Background(), 2*c.nodeTimeout)
		defer cancel()
		c.gate.drain(ctx)
		c.lines.Close()
		ctx, cancel = context.WithTimeout(context.Background(), c.nodeTimeout)
		defer cancel()
		c.nodes.Close(ctx)
	})
	return nil
}

func (c *Coordinator) isClosed() bool {
	select {
	case <-c.closed:
		return true
	default:
		return false
	}
}

// poll waits its turn at the gate, asks every node, and waits for the result.
func (c *Coordinator) poll(ctx context.Context, command node.Command, rule vote.Rule) (node.Result, *refusal) {
	if r := c.admit(ctx); r != nil {
		return node.Result{}, r
	}
	defer c.gate.leave()
	return c.nodes.Ask(command, rule).Wait(ctx), nil
}

func (c *Coordinator) misconfigured() error {
	if err := c.nodes.Duplicate(); err != nil {
		return invalidf("nodes: %w", err)
	}
	return nil
}
