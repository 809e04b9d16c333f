package node

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/clock"
)

const (
	// maxBacklog bounds the calls that a node has yet to answer. Callers pace
	// themselves by the majority, so only a node that lags behind it gets there.
	// Clean-ups may go twice as far.
	maxBacklog = 1 << 15

	// Silence is counted in ticks, not read off the clock, so that a pause of
	// this process is not blamed on the node.
	ticksPerTimeout = 4
	// A silent connection is kept for a while: it may recover, and the releases
	// of the attempts that timed out must follow their SETs on it.
	ticksToHangUp = 3 * ticksPerTimeout
)

// A link holds one node's calls, from when they are queued until they are
// answered or given up, across any number of connections.
type link struct {
	Endpoint
	cluster *Cluster
	index   int
	hurry   chan struct{}
	replied atomic.Bool // since the last tick

	mu         sync.Mutex
	work       sync.Cond  // wakes the writer
	conn       redis.Conn // nil between connections
	queue      []call
	flight     []*batch // written and unanswered, oldest first
	spare      []*batch
	backlog    int
	fault      error     // while set, calls fail at once
	faultSince time.Time // nothing that was sent later has reached the node
	dialing    bool
	failures   int
	draining   bool
	probeDue   bool
	age        age
	ticker     *time.Timer // nil while the node owes nothing
	silence    int

	publishing sync.Mutex
	published  Status
	maturity   clock.Timer
}

func newLink(c *Cluster, index int, endpoint Endpoint) *link {
	l := &link{Endpoint: endpoint, cluster: c, index: index, hurry: make(chan struct{}, 1), dialing: true}
	l.work.L = &l.mu
	l.published.State = Connecting
	return l
}

// enqueue returns an error if to will get no reply.
func (l *link) enqueue(command *Command, to Receiver) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.fault == nil && l.backlog < maxBacklog:
		l.push(call{command: command, to: to})
		return nil
	case command.Undoes == nil || l.backlog >= 2*maxBacklog:
	case l.fault == nil:
		l.push(call{command: command, to: to})
		return nil
	case !command.Undoes.After(l.faultSince):
		l.push(call{command: command})
	}
	if l.fault != nil {
		return l.fault
	}
	return errBacklog
}

func (l *link) push(c call) {
	l.queue = append(l.queue, c)
	l.backlog++
	if len(l.queue) == 1 {
		l.wakeWriter()
	}
}

func (l *link) wakeWriter() {
	l.work.Signal()
	if l.ticker == nil && l.awaited() {
		l.silence = 0
		l.ticker = time.AfterFunc(l.cluster.Timeout/ticksPerTimeout, l.tick)
	}
}

// awaited reports whether the node should be heard from soon.
func (l *link) awaited() bool {
	return (l.conn != nil || l.fault == nil) && (l.backlog > 0 || len(l.flight) > 0 || l.probeDue)
}

// tick watches for silence. One timer serves all calls, and a long pipeline is
// not timed out for as long as replies keep coming.
func (l *link) tick() {
	l.mu.Lock()
	if !l.awaited() {
		l.ticker = nil
		l.mu.Unlock()
		return
	}
	l.ticker.Reset(l.cluster.Timeout / ticksPerTimeout)
	l.silence++
	if l.replied.Swap(false) {
		l.silence = 0
	}
	conn, silence, stalled := l.conn, l.silence, l.fault != nil
	if silence < ticksPerTimeout || stalled {
		l.mu.Unlock()
		if silence >= ticksToHangUp && conn != nil {
			_ = conn.Close()
		}
		return
	}
	err := fmt.Errorf("no answer within the node timeout of %v (WithNodeTimeout)", l.cluster.Timeout)
	waiting := append(l.abandonFlight(), l.setFault(err)...)
	l.mu.Unlock()
	l.fail(waiting, err)
}

// setFault empties the queue of all but clean-ups, and returns who waited.
func (l *link) setFault(err error) (waiting []Receiver) {
	if l.fault == nil {
		l.faultSince = l.cluster.Clock.Now()
	}
	l.fault = err
	var owed []call
	for _, c := range l.queue {
		if c.to != nil {
			waiting = append(waiting, c.to)
		}
		if c.command.Undoes != nil {
			owed = append(owed, call{command: c.command})
		}
	}
	l.backlog -= len(l.queue) - len(owed)
	l.queue = owed
	return waiting
}

// abandonFlight gives up on the replies to what was written, and returns who waited.
func (l *link) abandonFlight() (waiting []Receiver) {
	for _, b := range l.flight {
		for i := range b.calls {
			if c := &b.calls[i]; c.to != nil {
				waiting, c.to = append(waiting, c.to), nil
			}
		}
	}
	return waiting
}

// dropFlight is abandonFlight for a connection that is gone. Clean-ups that
// may not have arrived go first on the next one.
func (l *link) dropFlight() (waiting []Receiver) {
	waiting = l.abandonFlight()
	var owed []call
	for _, b := range l.flight {
		for _, c := range b.calls {
			if c.command.Undoes != nil {
				owed = append(owed, call{command: c.command})
			}
		}
	}
	l.flight, l.queue = nil, append(owed, l.queue...)
	l.backlog = len(l.queue)
	return waiting
}

// fail publishes the link's state first, so that those who wake up can see it.
func (l *link) fail(waiting []Receiver, err error) {
	l.publish()
	for _, to := range waiting {
		to.Receive(Reply{Node: l.index, Err: err})
	}
}

func (l *link) beginDrain() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.draining = true
}

// owesReplies reports whether waiting would get more commands to the node.
func (l *link) owesReplies() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.backlog > 0 && (l.fault == nil || l.conn != nil && len(l.queue) > 0)
}
