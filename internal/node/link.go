package node

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorum/quorum/clock"
	"github.com/quorum/quorum/internal/protocol"
)

// maxBacklog bounds the keys that a node has yet to answer for. Admission paces
// callers by the majority, so only a node that lags behind it gets there.
// Clean-ups may go twice as far.
const maxBacklog = 1 << 15

// A call is a command on its way to one node.
type call struct {
	command *protocol.Command
	round   *Round // nil if nobody needs the reply
	late    bool   // the round has had this node's abstention
	alone   bool   // goes unmerged, with its whole script
}

func (c *call) isWithdrawn() bool { return c.round != nil && c.round.withdrawn.Load() }

// A load is calls that travel together.
type load struct {
	calls []call
	keys  int
	votes bool // some of the calls are votes
}

func (ld *load) add(c call) {
	ld.calls, ld.keys, ld.votes = append(ld.calls, c), ld.keys+c.command.Size(), ld.votes || c.command.Votes
}

// A batch is the calls that go out in one write.
type batch struct {
	wire  protocol.Batch
	check protocol.Check
	load
	sent    time.Time // by the configured clock, for the node's age
	started time.Time // by the real one, for its round trip
	tick    int
	// What the node owed when it was sent, and the budget for new work then.
	backlog, limit int
}

// A link holds one node's calls, from when they are queued until they are
// answered or given up, across any number of connections.
type link struct {
	endpoint  Endpoint
	cluster   *Cluster
	index     int
	hurry     chan struct{} // ends the backoff of a node that is down
	redial    chan struct{} // asks for a new connection beside the present one
	heard     atomic.Uint64 // counts the values that have arrived
	roundTrip atomic.Int64  // of the last batch
	room      atomic.Int64  // the budget for new work that would suit the node; 0 while it is down

	mu         sync.Mutex
	work       sync.Cond // wakes the writer
	session    *session  // nil between connections
	queue      []call
	flight     []*batch // written and unanswered, oldest first
	spare      []*batch
	backlog    int       // the keys in the queue and in flight
	fault      error     // while set, the node abstains at once
	faultSince time.Time // no attempt that was made later has reached the node
	barred     error     // why the node, which answers, may not vote
	dialing    bool      // no dial has failed since it last worked
	failures   int
	age        age
	counter    counter
	watch      watch

	publishing sync.Mutex
	published  Status
	maturity   clock.Timer
}

func newLink(c *Cluster, index int, endpoint Endpoint) *link {
	l := &link{endpoint: endpoint, cluster: c, index: index, hurry: make(chan struct{}, 1), redial: make(chan struct{}, 1), dialing: true}
	l.work.L = &l.mu
	l.published.State = Connecting
	return l
}

// An absence is a round from which a node abstains at once.
type absence struct {
	round *Round
	cause error
}

func (l *link) excuse(absences []absence) {
	for _, a := range absences {
		a.round.count(new(l.abstention(a.cause)))
	}
}

// accept takes the posts that are for this node. shared, unless it is nil, is all
// of them as the packer has them.
func (l *link) accept(posts []post, shared *load, packer *protocol.Packer) (absences []absence) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if shared != nil && l.session != nil && l.session.launchShared(shared, packer) {
		return nil
	}
	for _, p := range posts {
		if p.node != everyNode && p.node != l.index {
			continue
		}
		if err := l.enqueue(p.command, p.round); err != nil && p.round != nil {
			absences = append(absences, absence{p.round, err})
		}
	}
	return absences
}

// enqueue returns an error if the node abstains at once. It may get the command
// all the same.
func (l *link) enqueue(command *protocol.Command, round *Round) error {
	room := maxBacklog
	if command.Undoes != nil {
		room *= 2
	}
	switch {
	case l.barred != nil && command.Votes:
		return l.barred
	case l.backlog >= room && l.fault == nil:
		return errBacklog
	case l.backlog >= room:
	case l.fault == nil:
		l.push(call{command: command, round: round})
	case command.CountsLate && l.session != nil:
		// A client that is short of CPU sees every node as late. Its renewals still count.
		l.push(call{command: command, round: round, late: true})
	case command.Undoes != nil && !command.Undoes.After(l.faultSince):
		l.push(call{command: command})
	}
	return l.fault
}

func (l *link) push(c call) {
	l.queue = append(l.queue, c)
	l.backlog += c.command.Size()
	if len(l.queue) == 1 {
		l.wakeWriter()
	}
}

func (l *link) wakeWriter() {
	l.work.Broadcast()
	l.startWatch()
}

func (l *link) abstention(err error) Reply {
	return Reply{Reply: protocol.Reply{Err: err}, Node: l.index}
}

// giveUp returns the round that is still owed this node's reply, or nil. From
// then on the call has a round only if a late reply counts.
func (c *call) giveUp() (owed *Round) {
	if !c.late {
		owed = c.round
	}
	if c.late = true; !c.command.CountsLate {
		c.round = nil
	}
	return owed
}

// keep gives up the calls, and returns those that are still worth sending and
// the rounds that are owed an abstention.
func keep(calls []call, connected bool) (kept []call, owed []*Round) {
	for _, c := range calls {
		if round := c.giveUp(); round != nil {
			owed = append(owed, round)
		}
		if c.command.Undoes != nil || c.command.CountsLate && connected {
			kept = append(kept, c)
		}
	}
	return kept, owed
}

// setFault makes the node abstain from all that it owes, and returns those rounds.
func (l *link) setFault(err error) (owed []*Round) {
	if l.fault == nil {
		l.faultSince = l.cluster.config.Clock.Now()
	}
	l.fault = err
	l.queue, owed = keep(l.queue, l.session != nil)
	for _, b := range l.flight {
		for i := range b.calls {
			if round := b.calls[i].giveUp(); round != nil {
				owed = append(owed, round)
			}
		}
	}
	l.countBacklog()
	return owed
}

// dropFlight is for a connection that is gone. Clean-ups that may not have
// arrived go first on the next one.
func (l *link) dropFlight() (owed []*Round) {
	var calls []call
	for _, b := range l.flight {
		calls = append(calls, b.calls...)
	}
	calls, owed = keep(calls, false)
	l.flight, l.queue = nil, append(calls, l.queue...)
	l.countBacklog()
	return owed
}

func (l *link) countBacklog() {
	l.backlog = size(l.queue)
	for _, b := range l.flight {
		l.backlog += b.keys
	}
}

func size(calls []call) (keys int) {
	for i := range calls {
		keys += calls[i].command.Size()
	}
	return keys
}

// abstain publishes the link's state first, so that those who wake up can see it.
func (l *link) abstain(rounds []*Round, err error) {
	l.publish()
	for _, round := range rounds {
		round.count(new(l.abstention(err)))
	}
}

// isWorthWaitingFor reports whether waiting would get more commands to the node.
func (l *link) isWorthWaitingFor() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.backlog > 0 && (l.fault == nil || l.session != nil && len(l.queue) > 0)
}
