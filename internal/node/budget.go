package node

import (
	"container/list"
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// A budget is a weighted semaphore whose limit can change while it is in use. It
// serves in order of arrival. Work that exceeds the whole limit gets its turn alone.
type budget struct {
	limit atomic.Int64

	mu      sync.Mutex
	used    int
	waiters list.List // of *waiter
}

type waiter struct {
	keys     int
	latest   time.Time
	admitted chan struct{}
}

func (b *budget) take(keys int) bool {
	if b.used > 0 && b.used+keys > int(b.limit.Load()) {
		return false
	}
	b.used += keys
	return true
}

func (b *budget) tryAcquire(keys int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.waiters.Len() == 0 && b.take(keys)
}

// acquire reports false, and has taken nothing, if ctx ends first. After latest,
// unless that is zero, the caller is passed over and waits for ctx to end.
func (b *budget) acquire(ctx context.Context, keys int, latest time.Time) bool {
	w := &waiter{keys, latest, make(chan struct{})}
	b.mu.Lock()
	place := b.waiters.PushBack(w)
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
		b.waiters.Remove(place)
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
	b.limit.Store(int64(limit))
	b.serveAndUnlock()
}

func (b *budget) serveAndUnlock() {
	defer b.mu.Unlock()
	for b.waiters.Len() > 0 {
		first := b.waiters.Front()
		w, _ := first.Value.(*waiter)
		if w.latest.IsZero() || time.Until(w.latest) >= 0 {
			if !b.take(w.keys) {
				return
			}
			close(w.admitted)
		}
		b.waiters.Remove(first)
	}
}
