package chaos

import (
	"errors"
	"sync"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/internal/proxy"
)

// A Node is one server that was started for a run. The harness calls each method
// only in a state in which it makes sense.
type Node interface {
	// Addr returns the server's host:port, which Start may change.
	Addr() string
	// Do runs a command on a new connection.
	Do(command string, args ...any) (any, error)
	Kill() error
	// Start brings a killed server back empty, and returns once it answers.
	Start() error
	Pause() error
	Resume() error
}

// A member is a node with its state, so that faults may overlap in any order.
type member struct {
	mu             sync.Mutex
	node           Node
	killed, paused bool
}

func (m *member) current() Node {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.node
}

func (m *member) setKilled(killed bool) error {
	if err := m.setPaused(false); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return toggle(&m.killed, killed, m.node.Kill, m.node.Start)
}

func (m *member) setPaused(paused bool) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return toggle(&m.paused, paused && !m.killed, m.node.Pause, m.node.Resume)
}

func toggle(state *bool, to bool, on, off func() error) error {
	if *state == to {
		return nil
	}
	if *state = to; to {
		return on()
	}
	return off()
}

func (m *member) flush() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.killed || m.paused {
		return errors.New("it is killed or paused")
	}
	_, err := m.node.Do("FLUSHALL")
	return err
}

// Nodes returns how many nodes there are.
func (h *Harness) Nodes() int { return len(h.members) }

// Node returns the server that a node's address leads to.
func (h *Harness) Node(node int) Node { return h.members[node].current() }

// Move makes a node's address lead to another running server. The connections
// that are open stay with the old one.
func (h *Harness) Move(node int, to Node) {
	m := h.members[node]
	m.mu.Lock()
	m.node, m.killed, m.paused = to, false, false
	m.mu.Unlock()
	h.EachProxy(node, func(p *proxy.Proxy) { p.Retarget(to.Addr()) })
}

// revive starts a node if it is killed, and follows it to its new address.
func (h *Harness) revive(node int) error {
	err := h.members[node].setKilled(false)
	h.EachProxy(node, func(p *proxy.Proxy) { p.Retarget(h.Node(node).Addr()) })
	return err
}

// EachProxy visits the proxies before a node, on every route.
func (h *Harness) EachProxy(node int, do func(*proxy.Proxy)) {
	for _, route := range snapshot(h, &h.routes) {
		do(route[node])
	}
}

func do(addr string, opts []redis.DialOption, command string, args ...any) (any, error) {
	conn, err := redis.Dial("tcp", addr, append([]redis.DialOption{redis.DialReadTimeout(patience)}, opts...)...)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.Do(command, args...)
}
