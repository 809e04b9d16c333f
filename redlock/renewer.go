package redlock

import (
	"container/heap"
	"context"
	"sync"
	"time"

	"github.com/quorum/quorum/internal/node"
)

// outagePoll is how often the renewer looks whether a majority can vote again,
// in case that has come about without a change in any node's state.
const outagePoll = 100 * time.Millisecond

// The renewer is the one goroutine that starts the watchdog's renewals, as fast
// as the nodes admit them, and those first whose holds end soonest.
type renewer struct {
	life  context.Context
	stop  context.CancelFunc
	woken chan struct{}
	done  chan struct{}

	mu  sync.Mutex
	due dueHolds
	// retries wait while no majority can vote. Any number of leases can so sit
	// out an outage at no cost, which leaves the processor to ending them in time.
	retries dueHolds
}

type dueHold struct {
	hold *hold
	ends time.Time
	// behind is when the renewer is so far behind that new leases must wait.
	behind time.Time
}

func newRenewer() *renewer {
	r := &renewer{woken: make(chan struct{}, 1), done: make(chan struct{})}
	r.life, r.stop = context.WithCancel(context.Background())
	return r
}

func (r *renewer) add(due dueHold, retry bool) {
	r.mu.Lock()
	if retry {
		heap.Push(&r.retries, due)
	} else {
		heap.Push(&r.due, due)
	}
	r.mu.Unlock()
	r.wake()
}

func (r *renewer) wake() {
	select {
	case r.woken <- struct{}{}:
	default:
	}
}

func (r *renewer) run(c *Coordinator) {
	defer close(r.done)
	defer c.nodes.Brake(false)
	for r.life.Err() == nil {
		due, isRetry, parked := r.next(c.nodes)
		c.nodes.Brake(due.hold != nil && !isRetry && c.now().After(due.behind))
		if due.hold == nil {
			r.sleep(parked)
		} else if permit, admitted := c.nodes.Admit(r.life, node.Renewals, due.hold.first.req.weight()); admitted {
			due.hold.renew(permit, true)
		}
	}
}

// next returns no hold if none can be renewed now. parked says that some wait
// for a majority.
func (r *renewer) next(nodes *node.Cluster) (due dueHold, isRetry, parked bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	from := &r.due
	if len(r.retries) > 0 && (len(r.due) == 0 || r.retries[0].ends.Before(r.due[0].ends)) && nodes.CanVote() {
		from, isRetry = &r.retries, true
	}
	if len(*from) > 0 {
		due, _ = heap.Pop(from).(dueHold)
	}
	return due, isRetry, len(r.retries) > 0
}

func (r *renewer) sleep(parked bool) {
	var poll <-chan time.Time
	if parked {
		poll = time.After(outagePoll)
	}
	select {
	case <-r.woken:
	case <-poll:
	case <-r.life.Done():
	}
}

func (r *renewer) close() {
	r.stop()
	<-r.done
}

// dueHolds is a heap with the hold that ends soonest on top.
type dueHolds []dueHold

func (h *dueHolds) Len() int           { return len(*h) }
func (h *dueHolds) Less(i, j int) bool { return (*h)[i].ends.Before((*h)[j].ends) }
func (h *dueHolds) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }

func (h *dueHolds) Push(x any) {
	due, _ := x.(dueHold)
	*h = append(*h, due)
}

func (h *dueHolds) Pop() any {
	last := len(*h) - 1
	due := (*h)[last]
	(*h)[last], *h = dueHold{}, (*h)[:last]
	return due
}
