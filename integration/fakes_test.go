package integration_test

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/quorum/quorum/clock"
	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

// A manualClock moves only when told to, while the servers keep real time.
type manualClock struct {
	mu     sync.Mutex
	now    time.Time
	timers map[*manualTimer]time.Time
}

type manualTimer struct {
	clock *manualClock
	call  func()
}

func newManualClock() *manualClock {
	return &manualClock{now: time.Now(), timers: map[*manualTimer]time.Time{}}
}

func (c *manualClock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now
}

func (c *manualClock) AfterFunc(d time.Duration, f func()) clock.Timer {
	timer := &manualTimer{clock: c, call: f}
	timer.Reset(d)
	return timer
}

// set runs no timer, as for a process that has just resumed.
func (c *manualClock) set(now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now = now
}

// advance moves the clock and runs the timers that are then due.
func (c *manualClock) advance(d time.Duration) {
	c.mu.Lock()
	c.now = c.now.Add(d)
	var due []*manualTimer
	for timer, at := range c.timers {
		if !at.After(c.now) {
			due = append(due, timer)
			delete(c.timers, timer)
		}
	}
	c.mu.Unlock()
	for _, timer := range due {
		timer.call()
	}
}

func (t *manualTimer) Stop() bool {
	t.clock.mu.Lock()
	defer t.clock.mu.Unlock()
	_, pending := t.clock.timers[t]
	delete(t.clock.timers, t)
	return pending
}

func (t *manualTimer) Reset(d time.Duration) bool {
	pending := t.Stop()
	t.clock.mu.Lock()
	defer t.clock.mu.Unlock()
	t.clock.timers[t] = t.clock.now.Add(d)
	return pending
}

// A journal collects items from many goroutines.
type journal[T any] struct {
	mu    sync.Mutex
	items []T
}

func (j *journal[T]) add(item T) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.items = append(j.items, item)
}

func (j *journal[T]) all() []T {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.items)
}

// events is what a coordinator told its observer.
type events struct{ journal[redlock.Event] }

func (e *events) option() redlock.Option {
	return redlock.WithObserver(func(_ context.Context, event redlock.Event) { e.add(event) })
}

func (e *events) of(typ redlock.EventType) []redlock.Event {
	return slices.DeleteFunc(e.all(), func(event redlock.Event) bool { return event.Type != typ })
}

// await returns the nth event of a type, counting from 1.
func (e *events) await(t *testing.T, typ redlock.EventType, n int) redlock.Event {
	t.Helper()
	testbed.Eventually(t, func() bool { return len(e.of(typ)) >= n }, "%s number %d", typ, n)
	return e.of(typ)[n-1]
}

// logs is what a coordinator logged, a line an item.
type logs struct{ journal[string] }

func (l *logs) option() redlock.Option {
	return redlock.WithLogger(slog.New(slog.NewTextHandler(l, nil)))
}

func (l *logs) Write(line []byte) (int, error) {
	l.add(string(line))
	return len(line), nil
}

func (l *logs) mentioning(phrase string) []string {
	return slices.DeleteFunc(l.all(), func(line string) bool { return !strings.Contains(line, phrase) })
}

// wiretap records the commands that pass a proxy from now on, less the periodic INFO.
func wiretap(proxy *testbed.Proxy) *journal[[]string] {
	commands := new(journal[[]string])
	proxy.Intercept(func(command []string) testbed.Action {
		if !slices.Equal(command, []string{"INFO"}) {
			commands.add(command)
		}
		return testbed.Forward
	})
	return commands
}
