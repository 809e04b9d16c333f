package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/internal/backoff"
)

const (
	minRedial      = 20 * time.Millisecond
	maxRedial      = 250 * time.Millisecond
	redialRefused  = time.Second // after an answer that will not change soon
	provenLifetime = time.Second // the first break in this long is redialled at once
)

// run keeps the node connected until the cluster closes.
func (l *link) run() {
	life := l.cluster.life
	defer l.down(errClosed)
	pauses := backoff.Backoff{Min: minRedial, Max: maxRedial}
	var lastBreak time.Time
	for id := 1; life.Err() == nil; id++ {
		s, err := l.open(id)
		if err == nil {
			err = s.serve()
		}
		if errors.Is(err, ErrBroken) && time.Since(lastBreak) >= provenLifetime {
			lastBreak = time.Now()
			pauses.Reset()
			continue
		}
		l.down(err)
		pause := pauses.Next()
		if Incurable(err) || errors.Is(err, errReplica) {
			pause = redialRefused
		}
		backoff.Sleep(life.Done(), minRedial)
		select {
		case <-time.After(pause - minRedial):
		case <-l.hurry:
		case <-life.Done():
		}
	}
}

// down makes calls fail at once until the next connection is ready.
func (l *link) down(err error) {
	l.mu.Lock()
	l.dialing = false
	l.failures++
	if errors.Is(err, errReplica) {
		l.age.demoted = true
	}
	waiting := l.setFault(err)
	l.mu.Unlock()
	l.fail(waiting, err)
}

// open dials the node and checks the server behind it, before it can vote.
func (l *link) open(id int) (*session, error) {
	timeout := l.cluster.ConnectTimeout
	ctx, cancel := context.WithTimeout(l.cluster.life, timeout)
	defer cancel()
	start := time.Now()

	s := &session{link: l, id: id}
	var err error
	if s.conn, err = l.dial(ctx); err == nil {
		stop := context.AfterFunc(ctx, s.hangUp)
		if err = s.handshake(); !stop() || err != nil {
			s.hangUp()
			err = errors.Join(err, ctx.Err())
		}
	}
	switch {
	case err == nil:
		return s, nil
	case time.Since(start) >= timeout:
		return nil, fmt.Errorf("not connected within the connect timeout of %v (WithConnectTimeout)", timeout)
	default:
		return nil, sanitize(err)
	}
}

// dial calls the pool's dial function instead of borrowing from it. A borrowed
// connection may be dead or on another database, cannot be closed under its
// reader, and is not to be had while the application has exhausted the pool,
// which would cost every lease its renewal.
func (e Endpoint) dial(ctx context.Context) (redis.Conn, error) {
	type dialed struct {
		conn redis.Conn
		err  error
	}
	// A caller's dial function may take no context, or ignore it.
	result := make(chan dialed)
	go func() {
		var d dialed
		if e.Pool.DialContext != nil {
			d.conn, d.err = e.Pool.DialContext(ctx)
		} else {
			d.conn, d.err = e.Pool.Dial()
		}
		select {
		case result <- d:
		case <-ctx.Done():
			if d.err == nil {
				_ = d.conn.Close()
			}
		}
	}()
	select {
	case d := <-result:
		return d.conn, d.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// receive reads one reply. A server's error is a reply like any other: err
// means that the connection is finished.
func receive(conn redis.Conn, timeout time.Duration) (reply any, err error) {
	defer func() {
		// redigo panics on a reply that declares an absurd length.
		if recover() != nil {
			err = errGarbage
		}
	}()
	// The pool's own read timeout would fire on an idle connection.
	if timed, ok := conn.(redis.ConnWithTimeout); ok {
		reply, err = timed.ReceiveWithTimeout(timeout)
	} else {
		reply, err = conn.Receive()
	}
	if err != nil {
		if refusal, ok := errors.AsType[redis.Error](err); ok {
			return refusal, nil
		}
	}
	return reply, err
}
