package node

import (
	"context"
	"sync"
	"time"

	"github.com/quorum/quorum/internal/backoff"
	"github.com/quorum/quorum/internal/protocol"
)

// A Subscriber hears one channel on every node. Its methods must not block.
type Subscriber interface {
	// Subscribed reports that the node's messages now arrive, or no longer do.
	Subscribed(hearing bool)
	Message(node int, message protocol.Message)
}

// Subscribe keeps a second connection to each node, for channel, until the
// cluster closes.
func (c *Cluster) Subscribe(channel string, to Subscriber) {
	for _, l := range c.links {
		// A pool that allows one connection has given it to the commands.
		if l.endpoint.Pool.MaxActive != 1 {
			c.goroutines.Go(func() { l.keepSubscribed(channel, to) })
		}
	}
}

func (l *link) keepSubscribed(channel string, to Subscriber) {
	life := l.cluster.life
	pauses := backoff.Backoff{Min: minRedial, Max: redialRefused}
	for life.Err() == nil {
		// The command connection finds out when a node that is down is back.
		if changed := l.cluster.nextChange(); !l.status().answering {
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
		if protocol.Forbidden(err) {
			pause = idleCheckInterval
		}
		backoff.Sleep(life.Done(), pause)
	}
}

func (l *link) listen(channel string, to Subscriber) error {
	dialing, cancel := context.WithTimeout(l.cluster.life, l.cluster.config.ConnectTimeout)
	server := l.cluster.runID(l)
	conn, err := l.endpoint.dial(dialing)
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
		err := protocol.Subscribe(conn, channel)
		// Pings make a connection that has died silently run into the read timeout.
		// When the commands have followed the address to another server, so does this.
		for err == nil && backoff.Sleep(ctx.Done(), idleCheckInterval) && l.cluster.runID(l) == server {
			err = protocol.KeepAlive(conn)
		}
	})

	reply, err := receive(conn, l.cluster.config.ConnectTimeout)
	if err != nil {
		return err
	}
	if _, confirmed := reply.([]any); !confirmed {
		return unasked(reply)
	}
	to.Subscribed(true)
	defer to.Subscribed(false)
	for {
		if reply, err = receive(conn, idleCheckInterval+l.cluster.config.ConnectTimeout); err != nil {
			return err
		}
		if message, ok := protocol.ReadMessage(reply); ok {
			to.Message(l.index, message)
		}
	}
}
