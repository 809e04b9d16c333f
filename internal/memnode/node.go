// Package memnode is a Redis master inside the process, for the simulation and
// for users' tests. miniredis keeps the data. This package adds what a lock
// depends on: an identity and an age, a clock of its own, and ways to fail.
//
// It opens no socket, so it works inside a [testing/synctest] bubble.
package memnode

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
)

// ErrStopped is what dialling a stopped node returns.
var ErrStopped = errors.New("connection refused: the node is stopped")

// Config describes a node. The zero value is one that has just started.
type Config struct {
	Now    func() time.Time // the node's clock; the default is time.Now
	Uptime time.Duration    // how long it claims to have run before New
	Evicts bool             // it reports a policy that evicts
}

// A Node is safe for concurrent use. Stop it to end its goroutines.
type Node struct {
	config Config

	mu      sync.Mutex
	resumed sync.Cond
	paused  bool
	process *process // nil while stopped
}

// A process is a node from one start to the next stop. Node.mu guards it.
type process struct {
	config   Config
	runID    string
	started  time.Time
	evicted  int
	data     *miniredis.Miniredis
	scripts  *interpreter
	sessions map[*session]struct{}
	serving  sync.WaitGroup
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

func start(config Config, uptime time.Duration) *process {
	p := &process{
		config: config, runID: rand.Text(), started: config.Now().Add(-uptime),
		data: miniredis.NewMiniRedis(), sessions: map[*session]struct{}{},
	}
	p.scripts = newInterpreter(p.execute)
	p.tick()
	p.data.ClockTTL(true)
	// Dialling is the only way to start miniredis without a listener. It cannot fail.
	unused, _ := p.data.Dial()
	_ = unused.Close()
	return p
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
				p.evicted++
			}
		}
	})
}

func (n *Node) visit(f func(*process)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.process != nil {
		n.process.tick()
		f(n.process)
	}
}

// tick reads the clock, which then stands still for a whole command or script.
func (p *process) tick() { p.data.SetTime(p.config.Now()) }

// execute runs a command that a client or a script sent.
func (p *process) execute(peer *server.Peer, args []string) {
	switch name := strings.ToUpper(args[0]); {
	case name == "INFO":
		peer.WriteBulk(p.info())
	case name == "PUBLISH" && len(args) == 3:
		peer.WriteInt(p.publish(args[1], args[2]))
	default:
		p.data.Server().Dispatch(peer, args)
	}
}

func (p *process) info() string {
	policy := "noeviction"
	if p.config.Evicts {
		policy = "volatile-lru"
	}
	// Redis subtracts whole seconds, and so overstates its uptime by up to one.
	uptime := p.config.Now().Unix() - p.started.Unix()
	return fmt.Sprintf("redis_mode:standalone\r\nrun_id:%s\r\nuptime_in_seconds:%d\r\nmaxmemory_policy:%s\r\nevicted_keys:%d\r\nrole:master\r\n",
		p.runID, uptime, policy, p.evicted)
}

func (p *process) publish(channel, message string) (receivers int) {
	for s := range p.sessions {
		if s.channels[channel] {
			s.peer.WriteStrings([]string{"message", channel, message})
			s.peer.Flush()
			receivers++
		}
	}
	return receivers
}
