package redlock

import (
	"context"
	"fmt"
	"time"

	"github.com/quorum/quorum/internal/node"
	"github.com/quorum/quorum/internal/protocol"
	"github.com/quorum/quorum/internal/vote"
)

const (
	// fenceTries covers nodes that fail between the two rounds.
	fenceTries = 3
	// longestFenceLag is how far a token may be behind the nodes' clocks. It comes
	// out of the guard, by which those clocks may differ.
	longestFenceLag = 20 * time.Millisecond
)

// fence is a lease's fencing token.
type fence struct {
	token int64         // 0 until agreed
	busy  chan struct{} // set while one call asks the nodes, and closed when it is done
}

// Fence returns the lease's fencing token, which is below 2^63 and higher than
// that of every earlier holder of its names. A store that rejects a write whose
// token is lower than one it has seen is safe even from a holder that was paused.
//
// The first call takes two round trips, or one if the coordinator has just drawn
// another token. Inner leases share the token. Read leases and semaphores have none.
func (l *Lease) Fence(ctx context.Context) (uint64, error) {
	if l.isReal() && l.req.mode != protocol.Exclusive {
		return 0, invalidf("call: a %s lease has no fencing token, as it has no single holder", kindOf(l.req.mode))
	}
	for {
		if err := l.gone(); err != nil {
			return 0, err
		}
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		switch f, mine := l.claimFence(); {
		case mine:
			return l.drawFence(ctx)
		case f.token != 0:
			return uint64(f.token), nil
		default:
			select {
			case <-f.busy:
			case <-ctx.Done():
			}
		}
	}
}

// claimFence returns the state of the fence. If mine, the caller must draw it.
func (l *Lease) claimFence() (f fence, mine bool) {
	h, state := l.hold, &l.root().fence
	h.mu.Lock()
	defer h.mu.Unlock()
	if mine = state.token == 0 && state.busy == nil; mine {
		state.busy = make(chan struct{})
		h.fencing++
	}
	return *state, mine
}

func (l *Lease) drawFence(ctx context.Context) (uint64, error) {
	h, root := l.hold, l.root()
	var start time.Time
	if h.c.isObserved() {
		start = h.c.now()
	}
	token, err := h.agreeOnFence(ctx)
	for try := 1; err != nil && try < fenceTries && l.gone() == nil; try++ {
		token, err = h.agreeOnFence(ctx)
	}
	// A token that came after the lease's end could be higher than a successor's.
	if gone := l.gone(); gone != nil {
		token, err = 0, gone
	} else if err != nil {
		err = h.c.explain(ctx, err)
	}

	h.mu.Lock()
	close(root.fence.busy)
	root.fence = fence{token: token}
	h.fencing--
	h.mu.Unlock()

	if err == nil && h.c.isObserved() {
		event := h.c.event(EventFence, root.req, root, start, nil)
		event.Fence = uint64(token)
		h.c.tell(ctx, event)
	}
	return uint64(token), err
}

// agreeOnFence reads a majority's counters and raises them. Any two majorities
// share a node, on which each holder reads and writes while it has the key, so
// the later holder reads what the earlier one wrote.
//
// The first round also proposes a token. If that proves higher than all that the
// round reads, it has been stored as well, and no second round is needed.
func (h *hold) agreeOnFence(ctx context.Context) (int64, error) {
	c := h.c
	proposal, read, err := h.fenceRound(ctx, nil, func() int64 { return c.lastFence.Add(1) })
	if err != nil {
		return 0, err
	}
	var counter, clock int64
	sessions := make([]int32, read.Nodes)
	for i := range read.Replies {
		if reply := &read.Replies[i]; reply.Vote == vote.Yes {
			reading, ok := reply.FenceReading()
			if !ok {
				return 0, fmt.Errorf("%w: the fence counter on %s is not a number below 2^63-1", ErrNoQuorum, c.nodes.Name(reply.Node))
			}
			counter, clock, sessions[reply.Node] = max(counter, reading.Counter), max(clock, reading.Time), reply.Session
		}
	}

	// The nodes' time keeps tokens rising after the counters were lost.
	highest := max(counter, clock)
	if proposal > counter && clock-proposal < longestFenceLag.Microseconds() {
		c.raiseLastFence(highest)
		return proposal, nil
	}
	// Only the connections that were read count in the second round. On any other,
	// another holder may have raised the counter in between, and get the same token.
	c.raiseLastFence(highest + 1)
	token, _, err := h.fenceRound(ctx, sessions, func() int64 { return highest + 1 })
	return token, err
}

// fenceRound stores a token on a majority. The token is drawn at the last moment,
// so that the coordinator's proposals reach the nodes in order.
func (h *hold) fenceRound(ctx context.Context, sessions []int32, draw func() int64) (int64, node.Result, error) {
	c := h.c
	permit, r := c.admit(ctx, node.HolderWork, len(h.names))
	if r != nil {
		return 0, node.Result{}, r.err
	}
	token := draw()
	round := &node.Round{Command: h.claim.Fence(token), Rule: vote.Confirm, Permit: permit, Sessions: sessions}
	c.nodes.Post(round)

	result := round.Wait(ctx)
	if lost := h.disowned(result.Outcome, result.Replies...); lost != nil {
		return 0, result, h.update(func(time.Time) error { return lost })
	}
	if result.Outcome != vote.Won {
		return 0, result, c.noQuorum("fencing", h.names, result)
	}
	return token, result, nil
}

func (c *Coordinator) raiseLastFence(to int64) {
	for last := c.lastFence.Load(); last < to && !c.lastFence.CompareAndSwap(last, to); {
		last = c.lastFence.Load()
	}
}
