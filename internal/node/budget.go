package node

import (
	"container/list"
	"context"
	"sync"
)

// A budget is a weighted semaphore whose limit can change while it is in use. It
// serves in order of arrival. Work that exceeds the whole limit gets its turn alone.
type budget struct {
	mu          sync.Mutex
	limit, used int
	waiters     list.List // of *waiter
	waiting     int       // their keys
}

type waiter struct {
	keys     int
	admitted chan struct{}
}

func (b *budget) take(keys int) bool {
	if b.used > 0 && b.used+keys > b.limit {
		return false
	}
	b.used += keys
	return true
}

func (b *budget) tryAcquire(keys int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.waiting == 0 && b.take(keys)
}

// acquire reports false, and has taken nothing, if ctx ends first.
func (b *budget) acquire(ctx context.Context, keys int) bool {
	w := &waiter{keys, make(chan struct{})}
	b.mu.Lock()
	place := b.waiters.PushBack(w)
	b.waiting += keys
	b.serveAndUnlock()

	select {
	case <-w.admitted:
		return true
	case <-ctx.Done():
	}
	b.mu.Lock()
	defer b.serveAndUnlock()
	select {
	case <-w.admitted:
		b.used -= keys
	default:
		b.remove(place)
	}
	return false
}

func (b *budget) release(keys int) {
	b.mu.Lock()
	b.used -= keys
	b.serveAndUnlock()
}

func (b *budget) resize(limit int) {
	b.mu.Lock()
	b.limit = limit
	b.serveAndUnlock()
}

// turnsAhead is how many times over the waiters fill the limit.
func (b *budget) turnsAhead() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.waiting / b.limit
}

func (b *budget) serveAndUnlock() {
	for first := b.waiters.Front(); first != nil && b.take(first.Value.(*waiter).keys); first = b.waiters.Front() {
		close(b.remove(first).admitted)
	}
	b.mu.Unlock()
}

func (b *budget) remove(place *list.Element) *waiter {
	w, _ := b.waiters.Remove(place).(*waiter)
	b.waiting -= w.keys
	return w
}
