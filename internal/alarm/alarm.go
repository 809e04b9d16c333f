// Package alarm runs the timers of any number of leases on one real timer.
package alarm

import (
	"container/heap"
	"sync"
	"time"

	"github.com/quorum/quorum/clock"
)

// longestNap bounds how late an alarm rings after the machine was suspended,
// which timers do not notice.
const longestNap = 250 * time.Millisecond

// A Ringer is told when its alarm is due. It must not block.
type Ringer interface{ Ring() }

// An Alarm is embedded in its ringer, so that setting it allocates nothing.
type Alarm struct {
	ringer   Ringer
	at       time.Time
	position int // in the heap, plus one; 0 while not set
}

// A Schedule holds the alarms that are set.
type Schedule struct {
	clock   clock.Clock
	ringing sync.WaitGroup

	mu     sync.Mutex
	alarms byTime
	timer  clock.Timer
	wakeAt time.Time // zero while the timer is idle
	closed bool
}

// NewSchedule returns an empty schedule.
func NewSchedule(c clock.Clock) *Schedule { return &Schedule{clock: c} }

// Set makes a ring r once, at the given time. It reports false after Close.
func (s *Schedule) Set(a *Alarm, r Ringer, at time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return false
	}
	a.ringer, a.at = r, at
	if a.position == 0 {
		heap.Push(&s.alarms, a)
	} else {
		heap.Fix(&s.alarms, a.position-1)
	}
	if s.wakeAt.IsZero() || at.Before(s.wakeAt) {
		s.arm()
	}
	return true
}

// Cancel unsets a, which may be ringing already.
func (s *Schedule) Cancel(a *Alarm) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if a.position != 0 {
		heap.Remove(&s.alarms, a.position-1)
	}
}

// Close rings every alarm that is still set, due or not, and sets no more.
func (s *Schedule) Close() {
	s.mu.Lock()
	s.closed = true
	if s.timer != nil {
		s.timer.Stop()
	}
	s.ringWhile(func(*Alarm) bool { return true })
	s.mu.Unlock()
	s.ringing.Wait()
}

func (s *Schedule) arm() {
	now := s.clock.Now()
	nap := min(max(s.alarms[0].at.Sub(now), 1), longestNap)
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
	s.ringWhile(func(a *Alarm) bool { return clock.Reached(s.clock.Now(), a.at) })
	s.wakeAt = time.Time{}
	if len(s.alarms) > 0 && !s.closed {
		s.arm()
	}
}

// ringWhile lets go of the mutex around each ring, which may set alarms.
func (s *Schedule) ringWhile(due func(*Alarm) bool) {
	for len(s.alarms) > 0 && due(s.alarms[0]) {
		ringer := s.alarms[0].ringer
		heap.Pop(&s.alarms)
		s.mu.Unlock()
		ringer.Ring()
		s.mu.Lock()
	}
}

// byTime is a heap with the earliest alarm on top.
type byTime []*Alarm

func (h *byTime) Len() int           { return len(*h) }
func (h *byTime) Less(i, j int) bool { return (*h)[i].at.Before((*h)[j].at) }

func (h *byTime) Swap(i, j int) {
	alarms := *h
	alarms[i], alarms[j] = alarms[j], alarms[i]
	alarms[i].position, alarms[j].position = i+1, j+1
}

func (h *byTime) Push(x any) {
	a, _ := x.(*Alarm)
	*h = append(*h, a)
	a.position = len(*h)
}

func (h *byTime) Pop() any {
	last := len(*h) - 1
	a := (*h)[last]
	(*h)[last], a.position = nil, 0
	*h = (*h)[:last]
	return a
}
