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

	mu          sync.Mutex
	dice        dice
	latency     time.Duration
	connections []connection
}

type connection struct {
	conn     *memnode.Conn
	requests *lane
}

// transit is how long something that is sent now takes, in the direction that
// faults of the given kind hold back. Like TCP, the network loses nothing on a
// connection that lasts: it delivers late, be it after the sender has hung up.
func (r *route) transit(direction faultKind) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	w := r.client.world
	now := w.elapsed()
	arrival := now + r.latency/2 + r.dice.upTo(r.latency/2)
	for _, f := range w.faults {
		if arrival < f.from || arrival >= f.to || !r.hitBy(f) {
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

func (r *route) hitBy(f fault) bool {
	return (f.host == everyHost || f.host == r.client.host) && slices.Contains(f.nodes, r.node)
}

func (r *route) dial(ctx context.Context) (redis.Conn, error) {
	for _, direction := range []faultKind{holdRequests, holdReplies} {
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
	conn, err := r.client.world.servers[r.node].Dial(requests.send, replies.send)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.connections = append(r.connections, connection{conn, requests})
	return redis.NewConn(conn, 0, 0), nil
}

// reset breaks the connections. The node gets all that was under way, or only a
// part, in which case it never learns that the client has gone.
func (r *route) reset(d dice) {
	r.mu.Lock()
	connections := r.connections
	r.connections = nil
	r.mu.Unlock()
	for _, c := range connections {
		if d.oneIn(2) {
			c.requests.sever(d)
		}
		c.conn.Close()
	}
}

// A lane is one direction of one connection.
type lane struct {
	route     *route
	direction faultKind

	mu       sync.Mutex
	underway []func()
	last     time.Time // the arrival of the newest
	severed  bool
}

func (l *lane) send(deliver func()) {
	arrival := time.Now().Add(l.route.transit(l.direction))
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.severed || l.route.client.dead.Load() {
		return
	}
	if arrival.After(l.last) {
		l.last = arrival
	}
	l.underway = append(l.underway, deliver)
	time.AfterFunc(time.Until(l.last), l.deliverOldest)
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
