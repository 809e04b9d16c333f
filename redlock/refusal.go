package redlock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quorum/quorum/internal/node"
	"github.com/quorum/quorum/internal/protocol"
	"github.com/quorum/quorum/internal/vote"
)

// A refusal says why an attempt failed, and what is worth trying next.
type refusal struct {
	err     error
	held    bool
	final   bool          // waiting cannot cure it
	late    bool          // it won, but too slowly for this call's TTL
	warmUp  time.Duration // until enough nodes can vote
	blocker int           // the index of a name that is held
	slots   []int         // a semaphore's slots that look free
	took    time.Duration

	take, release *node.Round // nil if no attempt was sent
}

func finalRefusal(err error) *refusal { return &refusal{err: err, final: true} }

// refuse reads the votes of an attempt that did not win.
func (c *Coordinator) refuse(req *request, result node.Result) *refusal {
	if result.Outcome != vote.Refused {
		return c.refuseQuorum("locking", req.names, result)
	}
	r := &refusal{held: true}
	var offers []protocol.Offer
	blocked := map[int]int{}
	for i := range result.Replies {
		if said, ok := result.Replies[i].Refusal(); ok && 0 <= said.Blocker && said.Blocker < len(req.names) {
			offers = append(offers, said.Offer)
			if blocked[said.Blocker]++; blocked[said.Blocker] > blocked[r.blocker] {
				r.blocker = said.Blocker
			}
		}
	}
	if limit := req.mode.Limit(); limit > 0 {
		// A node that granted the slot has said nothing of the others.
		r.slots = protocol.LikelySlots(offers, result.Yes+result.Missing(), limit, result.Quorum())
	}
	r.err = &roundError{kind: ErrHeld, names: req.names[r.blocker:][:1], refusal: "held", nodes: c.nodes, result: result}
	r.diagnose(req, result)
	return r
}

// diagnose makes the refusal final if the replies show that it will never pass.
func (r *refusal) diagnose(req *request, result node.Result) {
	blockedBy := func(status protocol.Status) bool {
		return blocking(result, func(reply node.Reply) bool { return reply.Status == status })
	}
	switch name := req.names[r.blocker]; {
	case blockedBy(protocol.Data):
		*r = *finalRefusal(notLock(name))
	case blockedBy(protocol.OtherLimit):
		*r = *finalRefusal(invalidf("limit %d: semaphore %q is in use with another limit", req.mode.Limit(), name))
	case blockedBy(protocol.Gone):
		*r = *finalRefusal(&lostError{names: req.names, how: "is no longer kept for this handle, which was used or has lapsed"})
	}
}

// blocking reports whether so many replies match that the rest are no majority.
func blocking(result node.Result, match func(node.Reply) bool) bool {
	var matches int
	for _, reply := range result.Replies {
		if match(reply) {
			matches++
		}
	}
	return result.Blocks(matches)
}

// refuseQuorum reads a round in which too few nodes voted.
func (c *Coordinator) refuseQuorum(action string, names []string, result node.Result) *refusal {
	if err := c.misconfigured(); err != nil {
		return finalRefusal(err)
	}
	err := c.noQuorum(action, names, result)
	err.refusal = "held"

	var waits []time.Duration
	for _, reply := range result.Replies {
		if young, ok := errors.AsType[*node.YoungError](reply.Err); ok {
			waits = append(waits, young.Left)
		}
	}
	slices.Sort(waits)
	if needed := result.Quorum() - result.Yes - result.No; 0 < needed && needed <= len(waits) && result.Missing() == 0 {
		left := waits[needed-1]
		err.kind, err.outcome = ErrWarmingUp, fmt.Sprintf("a majority can vote in %v; %s", left.Round(time.Millisecond), skipWarmUp)
		return &refusal{err: err, warmUp: left}
	}
	incurable := blocking(result, func(reply node.Reply) bool { return node.Incurable(reply.Err) })
	return &refusal{err: err, final: incurable}
}

// settle waits until a majority has taken the failed attempt back. A plain SET
// refuses a data key like a lock, and only the release tells them apart.
func (r *refusal) settle(ctx context.Context, req *request) {
	if r.held && r.release != nil {
		r.diagnose(req, r.release.Wait(ctx))
	}
}

// split reports whether the attempt got some of the nodes, in which case its
// rivals may all have failed too.
func (r *refusal) split() bool { return r.held && r.take != nil && r.take.Result().Yes > 0 }

// broken reports whether the attempt lost a reply with its connection, or has
// just found its connections silent. New ones may well work.
func (r *refusal) broken(nodeTimeout time.Duration) bool {
	return !r.held && !r.late && (r.took > nodeTimeout/2 && r.warmUp == 0 || errors.Is(r.err, node.ErrBroken))
}

// hopeless reports whether a wait under ctx cannot outlast the refusal.
func (r *refusal) hopeless(ctx context.Context) bool {
	deadline, limited := ctx.Deadline()
	return r.final || r.warmUp > 0 && limited && time.Until(deadline) < r.warmUp
}
