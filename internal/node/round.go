package node

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/quorum/quorum/internal/protocol"
	"github.com/quorum/quorum/internal/vote"
)

// A Reply is one node's answer in a round. If the node abstains, Err says why.
type Reply struct {
	protocol.Reply
	Node int
	// Session tells a node's successive connections apart.
	Session int32
	Vote    vote.Vote
	// late says that the node has abstained already, for taking too long.
	late bool
}

// Lacks reports whether the node said no, even if it is too young for that to count.
func (r *Reply) Lacks() bool {
	_, young := r.Err.(*YoungError) //nolint:errorlint // The reader never wraps it.
	return r.Status != protocol.Done && (r.Err == nil || young)
}

// A Result is the state of a round.
type Result struct {
	vote.Tally
	Outcome vote.Outcome
	// Replies leaves out each plain yes, so that success allocates nothing.
	Replies []Reply
}

// A Listener acts on a round that no goroutine waits for. Its methods run on a
// goroutine of the node that replied, under no mutex, and must not block.
type Listener interface {
	// Decided gets the outcome before Wait returns. If the command counts late
	// answers, it is called a second time when those win a round that had failed.
	Decided(Result)
	// Trailed gets each reply after the outcome, except for a plain yes.
	Trailed(Reply)
}

// A Round is one command and the count of its replies. The nodes' readers do the
// counting, and the vote that decides the round wakes whoever waits for it.
// The exported fields must not change once the round is posted.
type Round struct {
	Command  protocol.Command
	Rule     vote.Rule
	Listener Listener
	// Permit is returned when the round is decided, whether or not anybody still waits.
	Permit Permit
	// Sessions, if set, gives the only connection of each node whose yes counts.
	Sessions []int32

	dispatcher *dispatcher
	withdrawn  atomic.Bool

	mu        sync.Mutex
	announced bool
	awaited   bool // a goroutine has gone to sleep in Wait
	result    Result
	// A caller that cannot be cancelled waits on woken, which allocates nothing.
	woken   sync.Cond
	waiting chan struct{}
}

var errOtherSession = errors.New("had no part in the round before")

func (r *Round) count(reply *Reply) {
	if r.Sessions != nil && reply.Vote == vote.Yes && r.Sessions[reply.Node] != reply.Session {
		reply.Vote, reply.Err = vote.Abstain, errOtherSession
	}
	plain := reply.IsPlainYes()

	r.mu.Lock()
	result := &r.result
	if result.Add(reply.Vote); reply.late {
		result.Abstained--
	}
	if !plain {
		if result.Replies == nil {
			room := result.Missing() + 1
			if reply.Vote == vote.Abstain {
				// While a minority is down, every round gets here.
				room = max(result.Nodes-result.Quorum(), 1)
			}
			result.Replies = make([]Reply, 0, room)
		}
		result.Replies = append(result.Replies, *reply)
	}
	before := result.Outcome
	if before == vote.Pending || reply.late && result.Yes >= result.Quorum() {
		result.Outcome = r.Rule(result.Tally)
	}
	if before == result.Outcome {
		r.mu.Unlock()
		if r.Listener != nil && before != vote.Pending && !plain {
			r.Listener.Trailed(*reply)
		}
		return
	}

	if r.Listener != nil {
		decided := r.snapshot()
		r.mu.Unlock()
		r.Listener.Decided(decided)
		r.mu.Lock()
	}
	if r.awaited && !r.announced {
		r.dispatcher.beginWaking()
	}
	waiting := r.waiting
	r.announced, r.waiting = true, nil
	r.mu.Unlock()
	if before == vote.Pending {
		r.Permit.Return()
	}
	if r.woken.Broadcast(); waiting != nil {
		close(waiting)
	}
}

// Wait returns the result once it is certain, or as it stands when ctx ends.
// Node timeouts bound the wait. One goroutine at a time may call it.
func (r *Round) Wait(ctx context.Context) Result {
	done := ctx.Done()
	r.mu.Lock()
	r.awaited = r.awaited || !r.announced
	switch {
	case r.announced:
	case done == nil:
		r.woken.L = &r.mu
		r.woken.Wait()
	default:
		waiting := make(chan struct{})
		r.waiting = waiting
		r.mu.Unlock()
		select {
		case <-waiting:
		case <-done:
		}
		r.mu.Lock()
	}
	result, wasWoken := r.snapshot(), r.awaited && r.announced
	r.awaited = false
	r.mu.Unlock()
	if wasWoken {
		r.dispatcher.endWaking()
	}
	return result
}

// Result returns the votes so far, which go on arriving after the outcome.
func (r *Round) Result() Result {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.snapshot()
}

func (r *Round) snapshot() Result {
	result := r.result
	result.Replies = slices.Clip(result.Replies)
	return result
}

// Withdraw keeps the command from the nodes to which it has not been written yet.
func (r *Round) Withdraw() { r.withdrawn.Store(true) }

// Post sends r's command to every node. It neither blocks nor calls the
// listener, so the caller may hold a mutex.
func (c *Cluster) Post(r *Round) {
	r.result.Nodes, r.dispatcher = c.Size(), &c.dispatcher
	c.dispatcher.add(post{&r.Command, r, everyNode})
}

// Ask sends command to every node at once.
func (c *Cluster) Ask(command protocol.Command, rule vote.Rule, permit Permit) *Round {
	r := &Round{Command: command, Rule: rule, Permit: permit}
	c.Post(r)
	return r
}

// AskOne sends command to one node. The round's majority is that node.
func (c *Cluster) AskOne(node int, command protocol.Command) *Round {
	r := &Round{Command: command, Rule: vote.Census, dispatcher: &c.dispatcher}
	r.result.Nodes = 1
	c.dispatcher.add(post{&r.Command, r, node})
	return r
}

// Tell sends one node a command whose reply nobody needs. It never blocks.
func (c *Cluster) Tell(node int, command *protocol.Command) {
	c.dispatcher.add(post{command, nil, node})
}

// TellAll is Tell for every node.
func (c *Cluster) TellAll(command protocol.Command) { c.Tell(everyNode, &command) }
