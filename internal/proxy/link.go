package proxy

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// link is one proxied connection. In each direction one goroutine reads and
// another delivers, so that a delay does not limit throughput.
type link struct {
	proxy          *Proxy
	client, server net.Conn
	broken         chan struct{}
	breaking       sync.Once
	forgotten      atomic.Bool

	// Commands and replies are paired by counting them.
	commands, replies int
	actions           sync.Map // from a command's number to what becomes of its reply
}

// packet is some bytes on their way, and what follows their arrival.
type packet struct {
	data  []byte
	due   time.Time
	after <-chan struct{} // if set, the packet waits for it
	reset bool
}

const (
	packetsInFlight = 4096
	sliceRate       = 100  // how many writes a second a throttled link makes
	tlsHandshake    = 0x16 // the first byte that either side of a TLS connection sends
)

func (l *link) run() {
	requests, replies := make(chan packet, packetsInFlight), make(chan packet, packetsInFlight)
	var pumps sync.WaitGroup
	pumps.Go(func() { l.read(l.client, Requests, l.onCommand, requests) })
	pumps.Go(func() { l.read(l.server, Replies, l.onReply, replies) })
	pumps.Go(func() {
		l.deliver(l.server, Requests, requests)
		// Half a close lets the server run all that it was sent.
		_ = l.server.(*net.TCPConn).CloseWrite()
	})
	l.deliver(l.client, Replies, replies)
	_ = l.client.Close()
	l.reset()
	pumps.Wait()
}

// read queues what arrives, with each RESP value passed through inspect.
func (l *link) read(from net.Conn, way Direction, inspect func([]byte) packet, out chan<- packet) {
	defer close(out)
	var pending []byte
	opaque := false
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		pending = append(pending, buffer[:n]...)
		var packets []packet
		if opaque = opaque || pending[0] == tlsHandshake; opaque {
			packets, pending = []packet{{data: pending}}, nil
		} else {
			packets, pending = split(pending, inspect)
		}
		due := time.Now().Add(l.proxy.current().delay[way])
		for _, p := range packets {
			p.due = due
			select {
			case out <- p:
			case <-l.broken:
				return
			}
		}
	}
}

// split inspects the whole values in data. Those that need nothing special
// stay in one packet, as they came.
func split(data []byte, inspect func([]byte) packet) (packets []packet, rest []byte) {
	for size := valueSize(data); size > 0; size = valueSize(data) {
		p := inspect(bytes.Clone(data[:size]))
		if last := len(packets) - 1; last >= 0 && p.after == nil && !p.reset {
			packets[last].data = append(packets[last].data, p.data...)
		} else {
			packets = append(packets, p)
		}
		if p.reset {
			return packets, nil
		}
		data = data[size:]
	}
	return packets, data
}

func (l *link) onCommand(command []byte) packet {
	l.commands++
	faults := l.proxy.current()
	if faults.intercept == nil {
		return packet{data: command}
	}
	action := faults.intercept(words(command))
	if action.command != nil {
		command = bytes.Clone(action.command)
	}
	if action.rewrite != nil {
		l.actions.Store(l.commands, action)
	}
	switch action.kind {
	case sever:
		return packet{data: command[:len(command)/2], reset: true}
	case stall:
		return packet{data: command, after: faults.healed}
	case forward, loseReply:
	}
	return packet{data: command}
}

func (l *link) onReply(reply []byte) packet {
	l.replies++
	if value, found := l.actions.LoadAndDelete(l.replies); found {
		action := value.(Action)
		return packet{data: []byte(action.rewrite(string(reply))), reset: action.kind == loseReply}
	}
	return packet{data: reply}
}

func (l *link) deliver(to net.Conn, way Direction, packets <-chan packet) {
	for p := range packets {
		if wait := time.Until(p.due); wait > 0 && !await(l, time.After(wait)) {
			return
		}
		if p.after != nil && !await(l, p.after) || !l.write(to, way, p.data, packets) {
			return
		}
		if p.reset {
			l.reset()
			return
		}
	}
	l.passable(way, nil) // the news of a close is traffic too
}

// write sends data as fast as the faults allow. It reports false if the link
// broke first.
func (l *link) write(to net.Conn, way Direction, data []byte, backlog <-chan packet) bool {
	for {
		size := len(data)
		if rate := l.proxy.current().rate[way]; rate > 0 {
			size = min(size, max(1, rate/sliceRate))
			if !await(l, time.After(time.Duration(size)*time.Second/time.Duration(rate))) {
				return false
			}
		}
		if !l.passable(way, backlog) {
			return false
		}
		// A receiver that has left is noticed by the goroutine that reads from it.
		_, _ = to.Write(data[:size])
		if data = data[size:]; len(data) == 0 {
			return true
		}
	}
}

// passable waits until traffic may go this way. It reports false if the link
// broke first, which is how a silence ends.
func (l *link) passable(way Direction, backlog <-chan packet) bool {
	faults := l.proxy.current()
	silent := faults.silent&way != 0
	switch {
	case silent:
		l.discard(backlog, faults.healed)
	case faults.held&way != 0 && !await(l, faults.healed):
		return false
	}
	switch {
	case l.forgotten.Load():
		l.discard(backlog, nil)
		return false
	case silent:
		l.reset()
	}
	return !silent
}

// discard drops packets until the event, or until the link breaks.
func (l *link) discard(backlog <-chan packet, until <-chan struct{}) {
	for {
		select {
		case _, open := <-backlog:
			if !open {
				backlog = nil
			}
		case <-until:
			return
		case <-l.broken:
			return
		}
	}
}

func await[T any](l *link, event <-chan T) bool {
	select {
	case <-event:
		return true
	case <-l.broken:
		return false
	}
}

func (l *link) reset() {
	l.breaking.Do(func() {
		close(l.broken)
		abort(l.client)
		_ = l.server.Close()
	})
}

// abort closes a connection with RST.
func abort(conn net.Conn) {
	_ = conn.(*net.TCPConn).SetLinger(0)
	_ = conn.Close()
}
