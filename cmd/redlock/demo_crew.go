package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/quorum/quorum/redlock"
)

// demoTurn is how long a worker holds the lock.
const demoTurn = 20 * time.Millisecond

var errCrewStopped = errors.New("the workers were stopped")

// A crew is the demo's workers. Each has a coordinator, as a process would.
type crew struct {
	ctx     context.Context // ends with the first failure as its cause
	cancel  context.CancelCauseFunc
	working sync.WaitGroup
	referee referee
	crashes chan turn // a holder crashes if anybody is receiving
}

func workerName(worker int) string { return fmt.Sprint("worker-", worker+1) }

func startCrew(ctx context.Context, name string, connect func(owner string) (*redlock.Coordinator, error)) (*crew, error) {
	c := &crew{crashes: make(chan turn)}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	for worker := range demoWorkers {
		locks, err := connect(workerName(worker))
		if err != nil {
			_, _ = c.stop()
			return nil, err
		}
		c.working.Go(func() {
			defer locks.Close()
			if err := c.work(locks, name, worker); !errors.Is(err, redlock.ErrClosed) {
				c.cancel(err)
			}
		})
	}
	return c, nil
}

// work takes turns until something other than a lost lease gets in the way.
func (c *crew) work(locks *redlock.Coordinator, name string, worker int) (err error) {
	for err == nil || errors.Is(err, redlock.ErrLost) {
		err = locks.Do(c.ctx, name, func(ctx context.Context) error {
			t := turn{worker, time.Now(), redlock.FromContext(ctx).Until()}
			if err := c.referee.begin(t); err != nil {
				c.cancel(err)
				return err
			}
			select {
			case c.crashes <- t:
				return locks.Close() // which leaves its keys to expire
			case <-time.After(demoTurn):
				c.referee.end(t)
				return nil
			}
		})
	}
	return err
}

// crashHolder returns the turn in which a worker crashed.
func (c *crew) crashHolder(ctx context.Context) (turn, error) {
	select {
	case t := <-c.crashes:
		return t, nil
	case <-ctx.Done():
		return turn{}, context.Cause(ctx)
	}
}

// stop returns the number of turns, and what ended the work if stop did not.
func (c *crew) stop() (turns int, err error) {
	c.cancel(errCrewStopped)
	c.working.Wait()
	for _, n := range c.referee.score() {
		turns += n
	}
	if cause := context.Cause(c.ctx); !errors.Is(cause, errCrewStopped) {
		return turns, cause
	}
	return turns, nil
}

// A turn lasts until its worker ends it or, after a crash, until its lease runs out.
type turn struct {
	worker      int
	from, until time.Time
}

// score is each worker's number of turns.
type score [demoWorkers]int

// A referee checks exclusion by a mutex of its own, apart from the lock.
type referee struct {
	mu      sync.Mutex
	current turn
	turns   score
}

func (r *referee) begin(t turn) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	switch {
	case !now.Before(t.until):
		// This process stood still for so long that the turn is over.
	case now.Before(r.current.until):
		return fmt.Errorf("exclusion failed: %s got the lock while %s held it", workerName(t.worker), workerName(r.current.worker))
	default:
		r.current = t
		r.turns[t.worker]++
	}
	return nil
}

func (r *referee) end(t turn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current.worker == t.worker {
		r.current.until = time.Now()
	}
}

func (r *referee) latest() turn {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.current
}

func (r *referee) score() score {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.turns
}
