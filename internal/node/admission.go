package node

import (
	"context"
	"sync/atomic"
	"time"
)

// A Class is a kind of work with a budget of its own, so that no amount of one
// can keep another from the nodes.
type Class uint8

// The classes.
const (
	NewWork    Class = iota // attempts, and questions about names
	HolderWork              // what holders ask for: releases, fencing tokens and Extend
	Renewals                // the watchdog's
)

// budgets bound, in keys, the work that a majority of the nodes has yet to
// answer. Healthy nodes work them all off well within a node timeout, so a burst
// waits here instead of making them late. For slower nodes, see congestion.go.
var budgets = [...]int{NewWork: 2048, HolderWork: 2048, Renewals: 4096}

// longestLeeway bounds how much of its time a caller can forfeit under overload.
const longestLeeway = 100 * time.Millisecond

type admission struct {
	budgets [len(budgets)]budget
	brake   atomic.Pointer[chan struct{}] // closed when new work may go on
}

// A Permit is a share of a budget. The zero Permit is none.
type Permit struct {
	budget *budget
	keys   int
}

// Return gives the share back.
func (p Permit) Return() {
	if p.budget != nil {
		p.budget.release(p.keys)
	}
}

// TryAdmit is Admit for a caller that cannot wait.
func (c *Cluster) TryAdmit(class Class, keys int) (Permit, bool) {
	p := Permit{&c.admission.budgets[class], keys}
	if class == NewWork && c.admission.brake.Load() != nil || !p.budget.tryAcquire(keys) {
		return Permit{}, false
	}
	return p, true
}

// Admit waits, in order of arrival, until the nodes have room for that many more
// keys. It reports false if ctx ends first.
func (c *Cluster) Admit(ctx context.Context, class Class, keys int) (Permit, bool) {
	if p, admitted := c.TryAdmit(class, keys); admitted {
		return p, true
	}
	var latest time.Time
	if class == NewWork {
		latest = latestAdmission(ctx)
		if brake := c.admission.brake.Load(); brake != nil {
			select {
			case <-*brake:
			case <-ctx.Done():
			}
		}
	}
	if budget := &c.admission.budgets[class]; budget.acquire(ctx, keys, latest) {
		return Permit{budget, keys}, true
	}
	return Permit{}, false
}

// latestAdmission leaves a caller time to get its answer, and is zero for one
// without a deadline. Under overload the first in line is always about to give
// up, and serving such callers would keep the nodes busy and grant nothing.
func latestAdmission(ctx context.Context) time.Time {
	deadline, limited := ctx.Deadline()
	if !limited {
		return time.Time{}
	}
	return deadline.Add(-min(time.Until(deadline)/3, longestLeeway))
}

// Brake keeps new work waiting while on is set. One goroutine at a time may call it.
func (c *Cluster) Brake(on bool) {
	switch brake := c.admission.brake.Load(); {
	case on && brake == nil:
		c.admission.brake.Store(new(make(chan struct{})))
	case !on && brake != nil:
		c.admission.brake.Store(nil)
		close(*brake)
	}
}
