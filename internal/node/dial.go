package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/internal/protocol"
)

// open dials the node and makes the handshake.
func (l *link) open(id int32) (*session, error) {
	config := &l.cluster.config
	ctx, cancel := context.WithTimeout(l.cluster.life, config.ConnectTimeout)
	defer cancel()
	start := time.Now()

	s := &session{link: l, id: id, done: make(chan struct{})}
	var err error
	if s.conn, err = l.endpoint.dial(ctx); err == nil {
		stop := context.AfterFunc(ctx, s.hangUp)
		if s.report, err = l.handshake().Run(s.conn); !stop() || err != nil {
			s.hangUp()
			err = errors.Join(err, ctx.Err())
		}
	}
	switch unfit := s.report.Unfit; {
	case err != nil && time.Since(start) >= config.ConnectTimeout:
		return nil, fmt.Errorf("not connected within the connect timeout of %v (WithConnectTimeout)", config.ConnectTimeout)
	case err != nil:
		return nil, sanitize(err)
	case unfit != nil && !unfit.readable:
		s.hangUp()
		return nil, unfit
	}
	s.pipeline, s.lastFullCheck = protocol.NewPipeline(s.conn, config.Keyspace), start
	s.distance = time.Since(start)
	return s, nil
}

func (l *link) handshake() Handshake {
	config := &l.cluster.config
	h := Handshake{Keyspace: config.Keyspace, Guard: config.Guard, ReadOnly: config.ReadOnly}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.age.witnessID != "" {
		h.lastRunID = l.age.server.RunID
	}
	if l.age.doubted {
		h.discredited = l.age.witnessID
	}
	return h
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
	// A user's dial function may take no context, ignore it, or panic.
	result := make(chan dialed)
	go func() {
		d := dialed{err: errDialPanicked}
		defer func() {
			_ = recover()
			select {
			case result <- d:
			case <-ctx.Done():
				if d.err == nil {
					_ = d.conn.Close()
				}
			}
		}()
		if e.Pool.DialContext != nil {
			d.conn, d.err = e.Pool.DialContext(ctx)
		} else {
			d.conn, d.err = e.Pool.Dial()
		}
	}()
	select {
	case d := <-result:
		return d.conn, d.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// The panic's value is left out, as it may hold a password.
var errDialPanicked = errors.New("the pool's dial function panicked")
