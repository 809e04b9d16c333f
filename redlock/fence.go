package redlock

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/internal/node"
	"github.com/quorum/quorum/internal/token"
	"github.com/quorum/quorum/internal/vote"
)

// fenceTries covers nodes that fail between the two rounds.
const fenceTries = 3

// fence is a hold's fencing token.
type fence struct {
	busy  chan struct{} // a mutex whose wait can end with a context
	token uint64        // 0 until agreed
}

// Fence returns the lease's fencing token, which is below 2^63 and higher than
// that of every earlier holder of its names. A store that rejects a write whose
// token is lower than one it has seen is safe even from a holder that was paused.
//
// The first call takes two round trips. Inner leases share the token. Read
// leases and semaphores have none.
func (l *Lease) Fence(ctx context.Context) (uint64, error) {
	if l.mode != token.Exclusive {
		return 0, invalidf("call: a %s lease has no fencing token, as it has no single holder", kindOf(l.mode))
	}
	h := l.hold
	h.mu.Lock()
	if h.fence == nil {
		h.fence = &fence{busy: make(chan struct{}, 1)}
	}
	f := h.fence
	h.mu.Unlock()

	if err := l.gone(); err != nil {
		return 0, err
	}
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	select {
	case f.busy <- struct{}{}:
		defer func() { <-f.busy }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	var err error
	start, known := h.c.clock.Now(), f.token != 0
	for try := 0; f.token == 0 && try < fenceTries && l.gone() == nil; try++ {
		f.token, err = h.agreeOnFence(ctx)
	}
	if gone := l.gone(); gone != nil {
		return 0, gone
	}
	if err != nil {
		return 0, h.c.explain(ctx, err)
	}
	if !known {
		h.c.emit(ctx, h.request, Event{Type: EventFence, Lease: &h.root, Start: start, Fence: f.token})
	}
	return f.token, nil
}

// agreeOnFence reads a majority's counters and raises them. Any two majorities
// share a node, on which each holder reads and writes while it has the key, so
// the later holder reads what the earlier one wrote.
func (h *hold) agreeOnFence(ctx context.Context) (uint64, error) {
	h.setFencing(true)
	defer h.setFencing(false)

	read, err := h.fenceRound(ctx, h.claim.ReadFence(), nil)
	if err != nil {
		return 0, err
	}
	var highest int64
	for _, reply := range read {
		var counter, seconds, micros int64
		if _, err := redis.Scan(reply.Values, &counter, &seconds, &micros); err != nil || counter == math.MaxInt64 {
			return 0, fmt.Errorf("%w: the fence counter on %s is not a number below 2^63-1", ErrNoQuorum, h.c.nodes.Name(reply.Node))
		}
		// The node's time keeps tokens rising after the counters were lost.
		highest = max(highest, counter, time.Unix(seconds, micros*1000).UnixMicro())
	}
	next := uint64(highest) + 1
	if _, err := h.fenceRound(ctx, h.claim.RaiseFence(next), read); err != nil {
		return 0, err
	}
	return next, nil
}

func (h *hold) setFencing(fencing bool) {
	h.wire.Lock()
	defer h.wire.Unlock()
	h.fencing = fencing
}

// fenceRound returns a majority's yeses, by node. In the second round only those
// count that continue one of the first: on any other node or connection, another
// holder may have raised the counter in between.
func (h *hold) fenceRound(ctx context.Context, command node.Command, first map[int]node.Reply) (map[int]node.Reply, error) {
	if r := h.c.admit(ctx); r != nil {
		return nil, r.err
	}
	defer h.c.gate.leave()
	poll := &continuation{first: first}
	poll.Open(h.c.nodes, vote.Confirm)
	h.c.nodes.Broadcast(&command, poll)

	result := poll.Wait(ctx)
	if result.Outcome == vote.Refused {
		return nil, h.update(func(time.Time) error { return h.disowned() })
	}
	if result.Outcome != vote.Won {
		return nil, h.c.noQuorum("fencing "+h.describe(), result)
	}
	yeses := map[int]node.Reply{}
	for _, reply := range result.Replies {
		if reply.Vote == vote.Yes {
			yeses[reply.Node] = reply
		}
	}
	return yeses, nil
}

// A continuation is a poll that counts a yes only from the connections that
// said yes in a first one, if there was one.
type continuation struct {
	node.Poll
	first map[int]node.Reply
}

var errNotInFirstRound = errors.New("had no part in the first round")

func (p *continuation) Receive(reply node.Reply) {
	if earlier, ok := p.first[reply.Node]; p.first != nil && reply.Vote == vote.Yes && (!ok || earlier.Session != reply.Session) {
		reply.Vote, reply.Err = vote.Abstain, errNotInFirstRound
	}
	p.Poll.Receive(reply)
}
