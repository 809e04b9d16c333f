// Package outbox runs users' code, in order, on a goroutine that nothing else
// depends on.
package outbox

import (
	"context"
	"sync"
)

// capacity bounds the calls that wait while one is blocked.
const capacity = 4096

// An Outbox has a goroutine only while it has calls to make. The zero value is ready.
type Outbox struct {
	mu    sync.Mutex
	calls []func()
	idle  chan struct{} // closed when the goroutine ends; nil while there is none
}

// Add queues a call, and never blocks. The caller must bound how many it adds.
func (o *Outbox) Add(call func()) { o.add(call, false) }

// Offer is Add for a call that is dropped while the outbox is full.
func (o *Outbox) Offer(call func()) { o.add(call, true) }

func (o *Outbox) add(call func(), optional bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if optional && len(o.calls) >= capacity {
		return
	}
	o.calls = append(o.calls, call)
	if o.idle == nil {
		o.idle = make(chan struct{})
		go o.run()
	}
}

func (o *Outbox) run() {
	for call := o.next(); call != nil; call = o.next() {
		// A panic here would end the process, and no caller could recover it.
		func() {
			defer func() { _ = recover() }()
			call()
		}()
	}
}

func (o *Outbox) next() (call func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.calls) == 0 {
		close(o.idle)
		o.calls, o.idle = nil, nil
		return nil
	}
	call, o.calls[0], o.calls = o.calls[0], nil, o.calls[1:]
	return call
}

// Flush waits until the calls have been made, or until ctx ends.
func (o *Outbox) Flush(ctx context.Context) {
	o.mu.Lock()
	idle := o.idle
	o.mu.Unlock()
	if idle != nil {
		select {
		case <-idle:
		case <-ctx.Done():
		}
	}
}
