package node

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestABudgetKeepsItsLimitAndLosesNoKeys(t *testing.T) {
	const most = 20
	for seed := range uint64(50) {
		synctest.Test(t, func(t *testing.T) {
			random, b := rand.New(rand.NewPCG(seed, 0)), new(budget)
			moment := func() time.Duration { return time.Duration(random.IntN(10)) * time.Millisecond }
			var used atomic.Int64
			var callers sync.WaitGroup
			for range 100 {
				keys, limit, start, patience, work := 1+random.IntN(2*most), 1+random.IntN(most), moment(), moment(), moment()
				callers.Go(func() {
					time.Sleep(start)
					b.resize(limit)
					ctx, cancel := context.WithCancel(t.Context())
					defer cancel()
					if patience > 0 {
						defer time.AfterFunc(patience, cancel).Stop()
					}
					if !b.tryAcquire(keys) && !b.acquire(ctx, keys, time.Time{}) {
						return
					}
					if all := int(used.Add(int64(keys))); all > most && all > keys {
						t.Errorf("seed %d: %d keys are in use", seed, all)
					}
					time.Sleep(work)
					used.Add(-int64(keys))
					b.release(keys)
				})
			}
			if callers.Wait(); b.used != 0 || b.waiters.Len() != 0 {
				t.Errorf("seed %d: %d keys are left in use, and %d waiting", seed, b.used, b.waiters.Len())
			}
		})
	}
}

func TestOnlyADelayBehindOurOwnWorkShrinksTheBudget(t *testing.T) {
	const timeout = 400 * time.Millisecond
	for name, row := range map[string]struct {
		backlog, ticks int
		trip           time.Duration
		shrinks        bool
	}{
		"a crowded node": {backlog: 1000, ticks: 3, trip: timeout * 3 / 4, shrinks: true},
		"a node that is farther away than it was": {backlog: 1, ticks: 3, trip: timeout * 3 / 4},
		"a pause of the client":                   {backlog: 1000, trip: time.Minute},
	} {
		c := Connect(nil, Config{Timeout: timeout})
		l := newLink(c, 0, Endpoint{})
		c.links, l.session = []*link{l}, &session{link: l, distance: time.Millisecond}
		l.flight, l.watch.ticks = []*batch{{backlog: row.backlog, limit: budgets[NewWork]}}, row.ticks
		l.session.gauge(l.flight[0], row.trip)
		c.adapt()
		if limit := int(c.admission.budgets[NewWork].limit.Load()); limit < budgets[NewWork]/4 != row.shrinks {
			t.Errorf("with %s the limit is %d", name, limit)
		}
	}
}

// The node of this model answers its keys one after another.
func TestNewWorkSettlesAtWhatANodeCanCarry(t *testing.T) {
	const timeout = 500 * time.Millisecond
	for _, perKey := range []time.Duration{time.Microsecond, 100 * time.Microsecond, time.Millisecond} {
		for _, limit := range []int{leastNewWork, budgets[NewWork]} {
			for range 50 {
				limit = nextLimit(limit, time.Duration(limit)*perKey, timeout)
			}
			if delay := time.Duration(limit) * perKey; delay > timeout/4 || delay < timeout/16 && limit < budgets[NewWork] {
				t.Errorf("at %v a key the limit is %d, which takes %v", perKey, limit, delay)
			}
		}
	}
}
