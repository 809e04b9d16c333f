package node

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/internal/backoff"
)

// A Subscriber hears one channel on every node. Its methods must not block.
type Subscriber interface {
	// Subscribed reports that the node's messages now arrive, or no longer do.
	Subscribed(node int, hearing bool)
	Message(node int, text string)
}

// Subscribe keeps a second connection to each node, for channel, until the
// cluster closes.
func (c *Cluster) Subscribe(channel string, to Subscriber) {
	for _, l := range c.links {
		// A pool that allows one connection has given it to the commands.
		if l.Pool.MaxActive != 1 {
			c.goroutines.Go(func() { l.keepSubscribed(channel, to) })
		}
	}
}

func (l *link) keepSubscribed(channel string, to Subscriber) {
	life := l.cluster.life
	pauses := backoff.Backoff{Min: minRedial, Max: redialRefused}
	for life.Err() == nil {
		// The command connection finds out when a node that is down is back.
		if changed := l.cluster.nextChange(); !l.status().State.connected() {
			select {
			case <-changed:
			case <-life.Done():
			}
			continue
		}
		start := time.Now()
		err := l.listen(channel, to)
		if time.Since(start) >= provenLifetime {
			pauses.Reset()
		}
		pause := pauses.Next()
		if Forbidden(err) {
			pause = probeInterval
		}
		backoff.Sleep(life.Done(), pause)
	}
}

func (l *link) listen(channel string, to Subscriber) error {
	dialing, cancel := context.WithTimeout(l.cluster.life, l.cluster.ConnectTimeout)
	conn, err := l.dial(dialing)
	cancel()
	if err != nil {
		return err
	}

	ctx, cancel := context.WithCancel(l.cluster.life)
	var writer sync.WaitGroup
	defer writer.Wait()
	defer cancel()
	writer.Go(func() {
		defer func() { _ = conn.Close() }()
		err := errors.Join(conn.Send("SUBSCRIBE", channel), conn.Flush())
		// Pings make a connection that has died silently run into the read timeout.
		for err == nil && backoff.Sleep(ctx.Done(), probeInterval) {
			err = errors.Join(conn.Send("PING"), conn.Flush())
		}
	})

	reply, err := receive(conn, l.cluster.ConnectTimeout)
	if err != nil {
		return err
	}
	if _, confirmed := reply.([]any); !confirmed {
		return unasked(reply)
	}
	to.Subscribed(l.index, true)
	defer to.Subscribed(l.index, false)
	for {
		if reply, err = receive(conn, probeInterval+l.cluster.ConnectTimeout); err != nil {
			return err
		}
		if push, _ := redis.Strings(reply, nil); len(push) == 3 && push[0] == "message" {
			to.Message(l.index, push[2])
		}
	}
}
