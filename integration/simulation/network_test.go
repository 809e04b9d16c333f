package simulation

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/internal/memnode"
)

// A route is the network between one client and one node.
type route struct {
	client *client
	node   int
	faults []fault // those that hit it

	mu          sync.Mutex
	dice        dice
	latency     time.Duration
	connections []connection
}

type connection struct {
	conn              *memnode.Conn
	requests, replies *lane
}

func newRoute(c *client, node int) *route {
	w := c.world
	r := &route{client: c, node: node, dice: newDice(w.seed, w.dice.Uint64()), latency: w.latency/10 + w.dice.upTo(w.latency*9/10)}
	r.faults = slices.DeleteFunc(slices.Clone(w.faults), func(f fault) bool { return !r.hitBy(f) })
	return r
}

// transit is how long something that is sent now takes, in the direction that
// faults of the given kind hold back. Like TCP, the network loses nothing on a
// connection that lasts: it delivers late, be it after the sender has hung up.
func (r *route) transit(direction *faultKind) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	w := r.client.world
	now := w.elapsed()
	arrival := now + r.latency/2 + r.dice.upTo(r.latency/2)
	for _, f := range r.faults {
		if arrival < f.from || arrival >= f.to {
			continue
		}
		switch f.kind {
		case partition, direction:
			arrival = f.to
		case slow:
			arrival = min(f.to, arrival+r.dice.upTo(w.nodeTimeout()*3/2))
		}
	}
	return arrival - now
}

// squeeze is when the last of size bytes arrives, if the first does at start.
func (r *route) squeeze(start time.Duration, size int) time.Duration {
	for _, f := range r.faults {
		if f.kind == narrow && f.from <= start && start < f.to {
			return min(f.to, start+time.Duration(size)*time.Second/time.Duration(f.bandwidth))
		}
	}
	return start
}

func (r *route) hitBy(f fault) bool {
	return (f.host == everyHost || f.host == r.client.host) && slices.Contains(f.nodes, r.node)
}

func (r *route) dial(ctx context.Context) (redis.Conn, error) {
	for _, direction := range []*faultKind{holdRequests, holdReplies} {
		select {
		case <-time.After(r.transit(direction)):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	if r.client.dead.Load() {
		return nil, errors.New("the client is dead")
	}
	requests, replies := &lane{route: r, direction: holdRequests}, &lane{route: r, direction: holdReplies}
	conn, err := r.client.world.server(r.node).Dial(requests.send, replies.send)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.connections = append(r.connections, connection{conn, requests, replies})
	return redis.NewConn(conn, 0, 0), nil
}

// reset breaks the connections. The node gets all that was under way, or only a
// part, in which case it never learns that the client has gone.
func (r *route) reset(d dice) {
	for _, c := range r.opened() {
		if d.oneIn(2) {
			c.requests.sever(d)
		}
		c.conn.Close()
	}
}

// forget loses the connections as a NAT does: neither end is told, and nothing
// more gets through.
func (r *route) forget(d dice) {
	for _, c := range r.opened() {
		c.requests.sever(d)
		c.replies.sever(d)
	}
}

func (r *route) opened() []connection {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.connections)
}

// A lane is one direction of one connection.
type lane struct {
	route     *route
	direction *faultKind

	mu       sync.Mutex
	underway []func()
	last     time.Duration // the arrival of the newest
	severed  bool
}

func (l *lane) send(size int, deliver func()) {
	now := l.route.client.world.elapsed()
	arrival := now + l.route.transit(l.direction)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.severed || l.route.client.dead.Load() {
		return
	}
	l.last = l.route.squeeze(max(l.last, arrival), size)
	l.underway = append(l.underway, deliver)
	time.AfterFunc(l.last-now, l.deliverOldest)
}

// deliverOldest keeps the order, which timers that are due together do not.
func (l *lane) deliverOldest() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.underway) > 0 {
		l.underway[0]()
		l.underway = l.underway[1:]
	}
}

func (l *lane) sever(d dice) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.severed, l.underway = true, l.underway[:d.IntN(len(l.underway)+1)]
}
