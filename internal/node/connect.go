package node

import (
	"errors"
	"time"

	"github.com/quorum/quorum/internal/backoff"
)

const (
	minRedial      = 20 * time.Millisecond
	maxRedial      = 250 * time.Millisecond
	redialRefused  = time.Second // after an answer that will not change soon
	provenLifetime = time.Second // the first break in this long is redialled at once

	// refreshInterval is the longest life of a connection that could be replaced.
	// Only a new dial follows a host name that has moved, and logs in again
	// before a token runs out.
	refreshInterval = 14 * time.Second
)

// keepConnected gives the link one session after another until the cluster
// closes. A session that works is kept until its successor is ready.
func (l *link) keepConnected() {
	life := l.cluster.life
	defer l.down(errClosed)
	failing := backoff.Backoff{Min: minRedial, Max: min(maxRedial, max(l.cluster.config.Timeout, minRedial))}
	spacing := backoff.Backoff{Min: minRedial}
	var current *session
	var lastBreak time.Time
	for id := int32(1); ; id++ {
		var err error
		if current, err = l.reconnect(current, id); current != nil {
			failing.Reset()
			if l.use(current, &spacing) {
				continue
			}
			l.cluster.disown(l)
			if current, err = nil, current.err; time.Since(lastBreak) >= provenLifetime && life.Err() == nil {
				lastBreak = time.Now()
				continue
			}
		}
		if life.Err() != nil {
			return
		}
		l.down(err)
		pause := failing.Next()
		if Incurable(err) {
			pause = redialRefused
		}
		backoff.Sleep(life.Done(), minRedial)
		select {
		case <-time.After(pause - minRedial):
		case <-l.hurry:
		case <-life.Done():
			return
		}
	}
}

// use waits until it is time for a new connection. It reports false if s has ended.
func (l *link) use(s *session, spacing *backoff.Backoff) bool {
	start, heard := time.Now(), l.heard.Load()
	// The jitter keeps the nodes from pausing for their new connections together.
	life := refreshInterval/2 + backoff.Jitter(refreshInterval/2)
	if s.report.Unfit != nil {
		life = redialRefused
	}
	select {
	case <-time.After(life):
	case <-l.redial:
	case <-s.done:
		return false
	}
	switch spacing.Max = redialRefused; {
	case l.heard.Load() == heard && l.hasFlight():
		// Nothing is heard while a merged batch travels. On a narrow link its clean-ups
		// would start again on each new connection, unless one is given long enough.
		spacing.Max = refreshInterval
	case time.Since(start) >= provenLifetime:
		spacing.Reset()
		return true
	}
	return backoff.Sleep(s.done, spacing.Next()-time.Since(start))
}

// reconnect tries to replace current, which may be nil. It returns the session
// that the link then has, or else why it has none.
func (l *link) reconnect(current *session, id int32) (*session, error) {
	heard, owed := l.heard.Load(), l.hasFlight()
	select {
	case <-l.redial:
	default:
	}
	next, err := l.open(id)
	if _, unfit := errors.AsType[*UnfitError](err); err != nil && !unfit {
		return current, err
	}

	if err == nil && current != nil {
		// A client that is short of CPU sees silence too. But it reads what has
		// arrived on the old connection before it gets through a handshake.
		dead := owed && l.heard.Load() == heard
		if !dead && !l.drain(current) && next.report.Server.RunID == current.report.Server.RunID {
			next.hangUp()
			l.resume(current)
			return current, nil
		}
	}
	if err == nil {
		if next.moved, err = l.cluster.identify(l, next.report.Server.RunID); err != nil {
			next.hangUp()
			next = nil
		}
	}

	l.replace(current, next, errReplaced)
	if current != nil {
		current.hangUp()
		<-current.done
	}
	if next == nil {
		l.cluster.disown(l)
	}
	return next, err
}

func (l *link) hasFlight() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.flight) > 0
}

// drain stops the writer of s, and reports whether the node then answers all
// that it owes. Commands for a key would otherwise overtake each other.
func (l *link) drain(s *session) bool {
	drained := make(chan struct{}, 1)
	l.mu.Lock()
	if s.drained = drained; len(l.flight) == 0 {
		signal(drained)
	}
	l.mu.Unlock()
	select {
	case <-drained:
	case <-s.done:
	case <-time.After(l.cluster.config.Timeout):
		return false
	}
	return true
}

// resume undoes drain.
func (l *link) resume(s *session) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s.drained = nil
	l.wakeWriter()
}

// replace ends old, if it is still the link's session, and starts next. Either
// may be nil. What was in flight fails with cause.
func (l *link) replace(old, next *session, cause error) {
	// A longer guard must be in force before the session's first vote is judged.
	guardGrew := next != nil && l.cluster.adoptGuard(next.report.Guard)
	l.mu.Lock()
	if l.session != old && next == nil {
		l.mu.Unlock()
		return
	}
	// A node that answers, but late, is no quicker on a new connection.
	stillLate := l.fault != nil && l.session != nil && len(l.flight) == 0
	owed := l.dropFlight()
	l.session, l.barred, l.watch.unconnected = next, nil, l.watch.ticks
	l.dialing = next == nil && l.fault == nil
	if next != nil {
		l.connected(next)
		if next.checkDue = stillLate; !stillLate {
			l.fault = nil
		}
		l.cluster.goroutines.Go(next.serve)
	}
	l.wakeWriter()
	l.mu.Unlock()

	l.abstain(owed, cause)
	if guardGrew {
		l.cluster.publish()
	}
	if next != nil {
		l.cluster.shareCounter(next.report.counter)
	}
}

// connected takes in the handshake of the link's new session.
func (l *link) connected(s *session) {
	config, report := &l.cluster.config, &s.report
	now, witnessID, runID := config.Clock.Now(), l.age.witnessID, l.age.server.RunID
	if report.Unfit != nil {
		l.barred = report.Unfit
		return
	}
	if l.age.connected(report, now); config.ReadOnly {
		l.age.restart(now.Add(-report.Age), report.Reason)
	} else if s.moved && !l.age.doubted {
		l.age.restart(now, "it was behind another address")
	}
	if l.age.doubted && l.isGuarded() {
		signal(l.redial)
	}
	if l.counter.known = report.counter; report.counter == 0 || witnessID != l.age.witnessID || runID != l.age.server.RunID {
		l.counter.restoreUntil = time.Now().Add(refreshInterval + idleCheckInterval)
	}
}

// down makes calls fail at once until the next connection is ready.
func (l *link) down(err error) {
	l.mu.Lock()
	l.dialing = false
	l.failures++
	l.room.Store(0)
	owed := l.setFault(err)
	l.mu.Unlock()
	l.abstain(owed, err)
}
