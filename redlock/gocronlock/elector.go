package gocronlock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/quorum/quorum/redlock"
)

// An Elector lets one host run all of a scheduler's jobs. Pass it to
// [github.com/go-co-op/gocron/v2.WithDistributedElector].
//
// A host stands for election at a tick, so the first tick finds a leader too.
// The winner leads until it loses its lease or is shut down.
type Elector struct {
	locks    *redlock.Coordinator
	name     string
	maxSkew  time.Duration
	opts     []redlock.LockOption
	election singleflight.Group // one attempt serves all the jobs of a tick

	stopping chan struct{}  // closed by Shutdown, under mu
	terms    sync.WaitGroup // elections under way, and terms that are not yet unlocked

	mu      sync.Mutex
	current *term // nil while this host does not lead
}

// A term is one spell as the leader. Its jobs and lastTick grow only under
// Elector.mu and while it is current.
type term struct {
	lease    *redlock.Lease
	jobs     sync.WaitGroup
	lastTick time.Time
}

var errShutDown = fmt.Errorf("%w: the elector was shut down", redlock.ErrClosed)

// NewElector returns an elector whose leader holds the lock name.
//
// maxSkew is the most by which the hosts' clocks differ. A leader that steps
// down keeps the name for that long after its last tick, so that a successor
// whose clock is late does not repeat it. After a crash the TTL does the same,
// so the TTL should be at least twice maxSkew.
func NewElector(locks *redlock.Coordinator, name string, maxSkew time.Duration, opts ...redlock.LockOption) (*Elector, error) {
	switch {
	case locks == nil:
		return nil, errNilCoordinator
	case name == "" || len(name) > redlock.MaxNameLength:
		return nil, fmt.Errorf("%w: the leader's name must have from 1 to %d bytes", redlock.ErrInvalid, redlock.MaxNameLength)
	case maxSkew < 0:
		return nil, fmt.Errorf("%w: clock skew %v: it is negative", redlock.ErrInvalid, maxSkew)
	}
	return &Elector{locks: locks, name: name, maxSkew: maxSkew, opts: slices.Clone(opts), stopping: make(chan struct{})}, nil
}

// IsLeader is called by gocron before each run. It returns nil if this host
// leads or can take the lead now, and [redlock.ErrHeld] if another host leads.
func (e *Elector) IsLeader(ctx context.Context) error {
	select {
	case result := <-e.election.DoChan("", func() (any, error) { return nil, e.tick() }):
		return result.Err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// tick notes a tick in the current term, or else tries to begin a term with it.
func (e *Elector) tick() error {
	e.mu.Lock()
	switch {
	case e.stopped():
		e.mu.Unlock()
		return errShutDown
	case e.leading():
		e.current.lastTick = time.Now()
		e.mu.Unlock()
		return nil
	}
	e.terms.Add(1)
	e.mu.Unlock()

	// The term outlives the job that began it, so it takes no job's context.
	lease, err := e.locks.TryLock(context.Background(), e.name, e.opts...)
	if err != nil {
		e.terms.Done()
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.current = &term{lease: lease, lastTick: time.Now()}
	go e.serve(e.current)
	return nil
}

// serve waits for the end of a term, and then frees the name.
func (e *Elector) serve(t *term) {
	defer e.terms.Done()
	select {
	case <-t.lease.Context().Done():
	case <-e.stopping:
	}
	e.mu.Lock()
	if e.current == t {
		e.current = nil
	}
	e.mu.Unlock()

	t.jobs.Wait()
	time.Sleep(e.maxSkew - time.Since(t.lastTick))
	// Run has told the jobs of a loss, and a key that lingers expires.
	_ = t.lease.Unlock(context.Background())
}

// Run calls fn as the leader. The context of fn ends with ctx or with the
// leadership, and has the lease for [redlock.FromContext]. If the leadership
// ended meanwhile, Run joins the cause with fn's error. If this host does not
// lead, Run returns [redlock.ErrLost] without calling fn.
func (e *Elector) Run(ctx context.Context, fn func(context.Context) error) error {
	e.mu.Lock()
	if !e.leading() {
		e.mu.Unlock()
		return fmt.Errorf("%w: this host does not lead %q, so the job did not start", redlock.ErrLost, e.name)
	}
	t := e.current
	t.jobs.Add(1)
	e.mu.Unlock()
	defer t.jobs.Done()

	lease := t.lease.Context()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	job := &jobContext{Context: ctx, cancel: cancel, lease: lease}
	defer context.AfterFunc(lease, job.followLease)()
	err := fn(job)
	if lease.Err() != nil {
		return errors.Join(context.Cause(lease), err)
	}
	return err
}

// Shutdown steps down for good. Call it after the scheduler's Shutdown. It
// returns once the calls of Run have, maxSkew has passed since the last tick
// and the name is free. If ctx ends first it returns ctx's error, and the rest
// goes on in the background.
func (e *Elector) Shutdown(ctx context.Context) error {
	e.mu.Lock()
	if !e.stopped() {
		close(e.stopping)
	}
	e.mu.Unlock()

	done := make(chan struct{})
	go func() {
		e.terms.Wait()
		close(done)
	}()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (e *Elector) stopped() bool {
	select {
	case <-e.stopping:
		return true
	default:
		return false
	}
}

// leading needs e.mu.
func (e *Elector) leading() bool {
	return e.current != nil && e.current.lease.Context().Err() == nil
}
