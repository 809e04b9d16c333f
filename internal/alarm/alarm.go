// Package alarm runs the timers of any number of leases on one real timer.
package alarm

import (
	"container/heap"
	"sync"
	"time"

	"github.com/quorum/quorum/clock"
)

const (
	// precision is the width of a bucket. Alarms that fall into one share an entry
	// in the heap, so a million of them cost no more apiece than a thousand.
	precision = time.Millisecond
	// longestNap bounds how late an alarm rings after the machine was suspended,
	// which timers do not notice.
	longestNap = 250 * time.Millisecond
)

// Due reports whether at is within a millisecond of now, or past. The alarms of a
// bucket ring together with its earliest, as none may be late.
func Due(now, at time.Time) bool { return clock.Reached(now.Add(precision-1), at) }

// A Ringer is told when its alarm is due. It must not block.
type Ringer interface{ Ring() }

// An Alarm is part of its ringer, so that setting it allocates nothing.
type Alarm struct {
	ringer     Ringer
	bucket     *bucket // nil while not set
	prev, next *Alarm
}

type bucket struct {
	number   int64 // of milliseconds since the epoch
	at       time.Time
	first    *Alarm
	position int // in the heap, or -1 once it rings
}

// A Schedule holds the alarms that are set.
type Schedule struct {
	clock   clock.Clock
	epoch   time.Time
	ringing sync.WaitGroup

	mu       sync.Mutex
	byNumber map[int64]*bucket
	byTime   buckets
	// emptied is the only bucket that stays without alarms. Short holds would
	// otherwise each make and remove the same one.
	emptied *bucket
	timer   clock.Timer
	wakeAt  time.Time // zero while the timer is idle
	closed  bool
}

// NewSchedule returns an empty schedule.
func NewSchedule(c clock.Clock) *Schedule {
	return &Schedule{clock: c, epoch: c.Now(), byNumber: map[int64]*bucket{}}
}

// Set makes a ring r once, at the given time. It reports false after Close.
func (s *Schedule) Set(a *Alarm, r Ringer, at time.Time) bool {
	offset := at.Sub(s.epoch)
	number := int64(offset / precision)
	if offset < 0 {
		number--
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return false
	}
	s.unlink(a)
	b := s.byNumber[number]
	if b == nil {
		b = &bucket{number: number, at: at}
		s.byNumber[number] = b
		heap.Push(&s.byTime, b)
	} else if at.Before(b.at) {
		b.at = at
	}
	if s.wakeAt.IsZero() || at.Before(s.wakeAt) {
		s.arm()
	}
	if a.ringer, a.bucket, a.next = r, b, b.first; a.next != nil {
		a.next.prev = a
	}
	b.first = a
	return true
}

// Cancel unsets a, which may be ringing already.
func (s *Schedule) Cancel(a *Alarm) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unlink(a)
}

func (s *Schedule) unlink(a *Alarm) {
	b := a.bucket
	if b == nil {
		return
	}
	if a.prev != nil {
		a.prev.next = a.next
	} else {
		b.first = a.next
	}
	if a.next != nil {
		a.next.prev = a.prev
	}
	a.bucket, a.prev, a.next = nil, nil, nil
	if b.first == nil && b != s.emptied {
		if old := s.emptied; old != nil && old.first == nil && old.position >= 0 {
			s.remove(old)
		}
		s.emptied = b
	}
}

func (s *Schedule) remove(b *bucket) *bucket {
	heap.Remove(&s.byTime, b.position)
	delete(s.byNumber, b.number)
	b.position = -1
	return b
}

// RingAll rings every alarm that is set, due or not.
func (s *Schedule) RingAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []*bucket
	for len(s.byTime) > 0 {
		all = append(all, s.remove(s.byTime[0]))
	}
	for _, b := range all {
		s.ring(b)
	}
}

// Close is RingAll, after which no alarm can be set.
func (s *Schedule) Close() {
	s.mu.Lock()
	s.closed = true
	if s.timer != nil {
		s.timer.Stop()
	}
	s.mu.Unlock()
	s.RingAll()
	s.ringing.Wait()
}

func (s *Schedule) arm() {
	now := s.clock.Now()
	nap := min(max(s.byTime[0].at.Sub(now), 1), longestNap)
	s.wakeAt = now.Add(nap)
	if s.timer == nil {
		s.timer = s.clock.AfterFunc(nap, s.wake)
	} else {
		s.timer.Reset(nap)
	}
}

func (s *Schedule) wake() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	s.ringing.Add(1)
	defer s.ringing.Done()
	for len(s.byTime) > 0 && clock.Reached(s.clock.Now(), s.byTime[0].at) {
		s.ring(s.remove(s.byTime[0]))
	}
	s.wakeAt = time.Time{}
	if len(s.byTime) > 0 && !s.closed {
		s.arm()
	}
}

// ring lets go of the mutex around each ringer, which may set alarms.
func (s *Schedule) ring(b *bucket) {
	for b.first != nil {
		ringer := b.first.ringer
		s.unlink(b.first)
		s.mu.Unlock()
		ringer.Ring()
		s.mu.Lock()
	}
}

// buckets is a heap with the earliest on top.
type buckets []*bucket

func (h *buckets) Len() int           { return len(*h) }
func (h *buckets) Less(i, j int) bool { return (*h)[i].number < (*h)[j].number }

func (h *buckets) Swap(i, j int) {
	all := *h
	all[i], all[j] = all[j], all[i]
	all[i].position, all[j].position = i, j
}

func (h *buckets) Push(x any) {
	b, _ := x.(*bucket)
	b.position, *h = len(*h), append(*h, b)
}

func (h *buckets) Pop() any {
	last := len(*h) - 1
	b := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return b
}
