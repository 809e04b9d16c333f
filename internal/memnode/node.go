// Package memnode is a Redis master inside the process, for the simulation and
// for users' tests. miniredis keeps the data. This package adds what a lock
// depends on: an identity and an age, a clock of its own, and ways to fail.
//
// It opens no socket, so it works inside a [testing/synctest] bubble.
package memnode

import (
	"errors"
	"sync"
	"time"
)

// ErrStopped is what dialling a stopped node returns.
var ErrStopped = errors.New("connection refused: the node is stopped")

// Config describes a node. The zero value is one that has just started.
type Config struct {
	Now    func() time.Time // the node's clock; the default is time.Now
	Uptime time.Duration    // how long it claims to have run before New
}

// A Node is safe for concurrent use. Stop it to end its goroutines.
type Node struct {
	config Config

	mu      sync.Mutex
	resumed sync.Cond
	paused  bool
	process *process // nil while stopped
}

// New starts a node.
func New(config Config) *Node {
	if config.Now == nil {
		config.Now = time.Now
	}
	n := &Node{config: config, process: start(config, config.Uptime)}
	n.resumed.L = &n.mu
	return n
}

// Stop kills the node: its connections break and its data is gone.
func (n *Node) Stop() { n.replace(nil) }

// Restart brings the node back empty and young, whether it was running or not.
func (n *Node) Restart() { n.replace(start(n.config, 0)) }

func (n *Node) replace(next *process) {
	n.mu.Lock()
	old := n.process
	n.process, n.paused = next, false
	n.resumed.Broadcast()
	if old == nil {
		n.mu.Unlock()
		return
	}
	for s := range old.sessions {
		s.requests.close(ErrStopped)
	}
	n.mu.Unlock()
	old.serving.Wait()
	old.data.Close()
}

// Pause freezes the node as SIGSTOP would: it accepts connections and commands,
// and runs them when it is resumed. Its clock goes on.
func (n *Node) Pause() { n.setPaused(true) }

// Resume undoes Pause.
func (n *Node) Resume() { n.setPaused(false) }

func (n *Node) setPaused(paused bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.paused = paused
	n.resumed.Broadcast()
}

// Keys lists what the node stores, in order.
func (n *Node) Keys() (keys []string) {
	n.visit(func(p *process) { keys = p.data.Keys() })
	return keys
}

// Evict drops those keys with an expiry that pick chooses, and counts them in INFO.
func (n *Node) Evict(pick func(key string) bool) {
	n.visit(func(p *process) {
		for _, key := range p.data.Keys() {
			if p.data.TTL(key) > 0 && pick(key) {
				p.data.Del(key)
				p.stats.evicted++
			}
		}
	})
}

// Flush empties the node, as FLUSHALL does.
func (n *Node) Flush() { n.visit(func(p *process) { p.administer("FLUSHALL") }) }

// ResetStats zeroes the counts of commands and evictions, as CONFIG RESETSTAT does.
func (n *Node) ResetStats() { n.visit(func(p *process) { p.administer("CONFIG", "RESETSTAT") }) }

// visit calls f between two commands, unless the node is stopped.
func (n *Node) visit(f func(*process)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.process != nil {
		n.process.tick()
		f(n.process)
	}
}
