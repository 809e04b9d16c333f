package main

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/pool"
	"github.com/quorum/quorum/redlock"
	"github.com/quorum/quorum/redlock/redlocktest"
)

// demoNodes are the nodes of a demo, how to make them fail, and the words for it.
type demoNodes struct {
	pools         []*redis.Pool
	fail, recover func(node int)
	close         func()

	about, fails, recovers string
	notes                  []string
}

func embeddedNodes() (*demoNodes, error) {
	// The workers would adopt a longer guard from the fixture's own coordinator.
	fixture, err := redlocktest.Start(5, redlock.WithRestartGuard(demoTTL))
	if err != nil {
		return nil, err
	}
	return &demoNodes{
		pools:   fixture.Pools(),
		fail:    func(node int) { fixture.Node(node).Stop() },
		recover: func(node int) { fixture.Node(node).Restart() },
		close:   func() { _ = fixture.Close() },
		about:   "5 embedded nodes", fails: "dies", recovers: "comes back empty",
	}, nil
}

// realNodes fails a node for the demo alone: the servers are somebody's.
func realNodes(connection *connection) (*demoNodes, error) {
	urls, config, err := connection.load()
	if err != nil {
		return nil, err
	}
	cables := make([]cable, len(urls))
	nodes := &demoNodes{
		fail:    func(node int) { cables[node].setCut(true) },
		recover: func(node int) { cables[node].setCut(false) },
		close:   func() {},
		about:   "your " + plural(len(urls), "node"), fails: "is cut off", recovers: "is connected again, with its data",
		notes: []string{"No server is stopped or flushed: the demo only cuts its own connections."},
	}
	for i, url := range urls {
		address, err := pool.Parse(url)
		if err != nil {
			return nil, usagef("node %d: %w", i+1, err)
		}
		cables[i].pool = pool.New(address, config)
		nodes.pools = append(nodes.pools, &redis.Pool{DialContext: cables[i].dial})
		nodes.notes = append(nodes.notes, fmt.Sprintf("  node %d is %v", i+1, address))
	}
	return nodes, nil
}

// A cable carries all of the demo's connections to one node.
type cable struct {
	pool *redis.Pool

	mu    sync.Mutex
	cut   bool
	conns []redis.Conn
}

var errCutOff = errors.New("cut off by the demo")

func (c *cable) dial(ctx context.Context) (redis.Conn, error) {
	conn, err := c.pool.DialContext(ctx)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cut {
		_ = conn.Close()
		return nil, errCutOff
	}
	c.conns = append(c.conns, conn)
	return conn, nil
}

func (c *cable) setCut(cut bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cut = cut; cut {
		for _, conn := range c.conns {
			_ = conn.Close()
		}
		c.conns = nil
	}
}
