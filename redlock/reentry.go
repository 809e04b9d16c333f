package redlock

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/quorum/quorum/internal/protocol"
)

// reenter handles a request under the context of a live lease for one of its
// names. For any other request it returns neither a lease nor an error.
func (c *Coordinator) reenter(ctx context.Context, req *request) (*Lease, error) {
	if FromContext(ctx) == nil || req.handle != nil {
		return nil, nil
	}
	for {
		outer := c.enclosing(ctx, req.names)
		if outer == nil {
			return nil, nil
		}
		if err := outer.admits(req); err != nil {
			return nil, err
		}
		// With neither, the outer lease has ended in the meantime.
		if inner, err := outer.openInner(ctx, req); inner != nil || err != nil {
			return inner, err
		}
		if ctx.Err() != nil {
			return nil, c.explain(ctx, nil)
		}
	}
}

func (c *Coordinator) enclosing(ctx context.Context, names []string) *Lease {
	for _, name := range names {
		if lease, ok := ctx.Value(holderKey{c, name}).(*Lease); ok {
			return lease
		}
	}
	return nil
}

func (h *hold) covers(name string) bool {
	_, found := slices.BinarySearch(h.names, name)
	return found
}

// admits refuses the requests that would wait for l itself.
func (l *Lease) admits(req *request) error {
	switch {
	case slices.ContainsFunc(req.names, func(name string) bool { return !l.hold.covers(name) }):
		return invalidf("re-entry: an enclosing lease holds only part of %s; take them together in one LockAll", describe(req.names))
	case req.mode != l.req.mode && (req.mode != protocol.Read || l.req.mode != protocol.Exclusive):
		return invalidf("re-entry: %s is held by an enclosing %s lease, which cannot change its kind or limit",
			describe(req.names), kindOf(l.req.mode))
	case !req.terms.reentry:
		return invalidf("re-entry: %s is held by an enclosing lease, so waiting for it would deadlock; allow it by WithReentry",
			describe(req.names))
	}
	return nil
}

// openInner waits until l has no other inner lease, and gives it one.
func (l *Lease) openInner(ctx context.Context, req *request) (inner *Lease, err error) {
	h := l.hold
	h.mu.Lock()
	if l.turn == nil {
		l.turn = make(chan struct{}, 1)
	}
	h.mu.Unlock()

	select {
	case l.turn <- struct{}{}:
	default:
		held := fmt.Errorf("%w: %s, by another inner lease", ErrHeld, describe(req.names))
		if req.terms.noWait {
			return nil, held
		}
		select {
		case l.turn <- struct{}{}:
		case <-ctx.Done():
			return nil, h.c.explain(ctx, held)
		case <-h.c.closing:
			return nil, ErrClosed
		}
	}

	_ = h.update(func(time.Time) error {
		if l.cause == nil {
			inner = &Lease{hold: h, req: req, values: ctx, outer: l}
			l.inner = inner
		}
		return nil
	})
	if inner == nil {
		<-l.turn
	}
	return inner, nil
}

// retire takes an unlocked lease out of its hold, and reports whether it was
// the last. A lease keeps its turn until those inside it are unlocked too. The
// caller holds the hold's mutex.
func (l *Lease) retire() (last bool) {
	for l.unlocked = true; l.unlocked && l.inner == nil; l = l.outer {
		if l.outer == nil {
			return true
		}
		l.outer.inner = nil
		<-l.outer.turn
	}
	return false
}
