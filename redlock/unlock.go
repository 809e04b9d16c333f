package redlock

import (
	"context"
	"errors"
	"time"

	"github.com/quorum/quorum/clock"
	"github.com/quorum/quorum/internal/node"
	"github.com/quorum/quorum/internal/protocol"
	"github.com/quorum/quorum/internal/vote"
)

// Unlock ends the lease's context and then releases the lock, even if ctx has
// already ended. If the next caller in order is one of the same coordinator, it
// gets the lock with no I/O. Repeats return the first result:
//
//   - nil once a majority of the nodes has answered, or the lock was passed on;
//   - [ErrLost] if the lease had been lost, so the work may have overlapped another's;
//   - [ErrNoQuorum] if the work was protected but the keys may linger for a TTL;
//   - [ErrClosed] if the coordinator was closed, which leaves the keys to expire.
func (l *Lease) Unlock(ctx context.Context) error {
	if !l.isReal() {
		return errNoLease
	}
	e := l.end()
	if e.repeat {
		return l.awaitResult()
	}
	h, err := l.hold, e.lost
	switch {
	case !e.last:
	case e.lost != nil:
		// Even a hold that is lost may have keys left, and its work is over now.
		h.c.nodes.TellAll(h.releaseCommand())
	case h.pass(l.root(), e.now):
		defer l.observeHold(nil)
	default:
		// Observers come after the result is set, as one may call Unlock again.
		err = h.release(unlessEnded(ctx))
		defer l.observeHold(err)
	}
	return l.finish(err)
}

// An ending is what a lease's Unlock or Detach has found.
type ending struct {
	repeat bool  // it was not the first
	last   bool  // no other lease of the hold is left
	lost   error // why the hold had ended already
	now    time.Time
}

// end ends the lease and its contexts. If it is the last of a live hold, that is
// left vacant, and the caller must pass it on or let it go.
func (l *Lease) end() (e ending) {
	h := l.hold
	var contexts *leaseContext
	retire := func(now time.Time) {
		if e.now, e.repeat = now, l.unlocked; e.repeat {
			return
		}
		if l.cause == nil {
			l.cause, contexts = ErrUnlocked, l.contexts
		}
		e.last = l.retire()
	}
	var live bool
	ended := h.update(func(now time.Time) error {
		retire(now)
		live, h.vacant = true, h.vacant || e.last
		return nil
	})
	if !live {
		h.mu.Lock()
		retire(h.c.now())
		// Close ends a lease while it is valid, but the work may have run on since.
		if e.lost = ended; errors.Is(ended, ErrClosed) && clock.Reached(e.now, h.until) {
			e.lost = errors.Join(ErrClosed, h.lost("ran out of validity", nil))
		}
		h.mu.Unlock()
	}
	contexts.cancelAll(ErrUnlocked)
	if root := l.root(); e.last {
		h.c.observe(root.values, EventUnlock, root.req, root, root.granted, e.lost)
	}
	return e
}

func (l *Lease) finish(result error) error {
	l.hold.mu.Lock()
	defer l.hold.mu.Unlock()
	if l.finished, l.result = true, result; l.finishing != nil {
		close(l.finishing)
	}
	return result
}

func (l *Lease) awaitResult() error {
	l.hold.mu.Lock()
	if !l.finished && l.finishing == nil {
		l.finishing = make(chan struct{})
	}
	finishing := l.finishing
	l.hold.mu.Unlock()
	if finishing != nil {
		<-finishing
	}
	return l.result
}

// observeHold reports on a hold that was live when its work ended.
func (l *Lease) observeHold(err error) {
	root, c := l.root(), l.hold.c
	if err != nil && errors.Is(err, ErrLost) {
		c.observe(root.values, EventLoss, root.req, root, root.granted, err)
	} else {
		err = nil
	}
	c.observe(root.values, EventHold, root.req, root, root.granted, err)
}

// letGo ends a vacant hold, so that nothing more is sent to keep it.
func (h *hold) letGo() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ended == nil {
		h.ended = ErrUnlocked
		h.c.schedule.Cancel(&h.alarm)
	}
}

// unlessEnded returns ctx, or else one that never ends. Work often ends because
// its context has, and its keys must be settled all the same.
func unlessEnded(ctx context.Context) context.Context {
	if ctx.Err() != nil {
		return context.WithoutCancel(ctx)
	}
	return ctx
}

// lastRound lets go of a vacant hold, and sends the command that settles its keys.
// That goes out even if ctx ends before it is admitted.
func (h *hold) lastRound(ctx context.Context, command func() protocol.Command) node.Result {
	h.letGo()
	nodes := h.c.nodes
	nodes.Await(ctx, nil)
	permit, _ := nodes.Admit(ctx, node.HolderWork, h.first.req.weight())
	return nodes.Ask(command(), vote.Confirm, permit).Wait(ctx)
}

// release ends a vacant hold and frees its keys.
func (h *hold) release(ctx context.Context) error {
	c := h.c
	defer c.leave()
	result := h.lastRound(ctx, h.releaseCommand)
	switch {
	case result.Outcome == vote.Refused && !clock.Reached(c.now(), h.first.Until()):
		return h.disowned(vote.Refused)
	case result.Answered():
		// A majority of deletes would be too much to ask of a holder that won a
		// bare majority, one of whose nodes has died since. And keys that expired
		// while the release was on its way had outlasted the work.
		return nil
	case c.stage.Load() == stageClosed:
		return ErrClosed
	case ctx.Err() != nil:
		return gaveUp(ctx, c.noQuorum("releasing", h.names, result))
	default:
		return c.noQuorum("releasing", h.names, result)
	}
}

func (h *hold) releaseCommand() protocol.Command {
	if h.first.req.terms.minHold > 0 {
		return h.claim.ReleaseAfter(h.minHoldLeft(h.c.now()))
	}
	return h.claim.Release()
}
