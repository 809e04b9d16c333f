package memnode

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"strings"
	"time"

	"github.com/alicebob/miniredis/v2/server"
	"github.com/gomodule/redigo/redis"
)

// A Lane is one direction of a connection. It must not block, and makes the
// deliveries that it is given in order, when it sees fit. size is in bytes.
type Lane func(size int, deliver func())

// Direct is a lane without delay.
func Direct(_ int, deliver func()) { deliver() }

// Dial connects to the node through the given lanes.
func (n *Node) Dial(toNode, toClient Lane) (*Conn, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	p := n.process
	if p == nil {
		return nil, ErrStopped
	}
	requests, replies := newInbox(), newInbox()
	s := &session{requests: requests, out: outlet{toClient, replies}, channels: map[string]bool{}}
	s.peer = server.NewPeer(bufio.NewWriter(s.out))
	p.sessions[s] = struct{}{}
	p.serving.Go(func() { n.serve(p, s) })
	return &Conn{replies: replies, out: outlet{toNode, requests}}, nil
}

// Pool returns a pool of direct connections to the node.
func (n *Node) Pool() *redis.Pool {
	return &redis.Pool{Dial: func() (redis.Conn, error) {
		conn, err := n.Dial(Direct, Direct)
		if err != nil {
			return nil, err
		}
		return redis.NewConn(conn, 0, 0), nil
	}}
}

// A session is the node's end of a connection.
type session struct {
	requests *inbox
	out      outlet
	peer     *server.Peer
	channels map[string]bool
}

func (n *Node) serve(p *process, s *session) {
	requests := bufio.NewReader(s.requests)
	for {
		request, err := server.ParseReply(requests)
		args, _ := redis.Strings(request, err)
		if len(args) == 0 || !n.run(p, s, args) {
			break
		}
		if requests.Buffered() == 0 {
			s.peer.Flush()
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(p.sessions, s)
	s.out.close()
}

// run reports whether the process lived to run the command.
func (n *Node) run(p *process, s *session, args []string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	for n.paused && n.process == p {
		n.resumed.Wait()
	}
	if n.process != p {
		return false
	}
	p.tick()
	name := strings.ToUpper(args[0])
	switch {
	case name == "EVAL" && len(args) > 2:
		p.scripts.eval(s.peer, args[1], args[2], args[3:])
	case name == "EVALSHA" && len(args) > 2:
		p.scripts.evalSHA(s.peer, args[1], args[2], args[3:])
	case name == "SUBSCRIBE" && len(args) > 1:
		s.subscribe(args[1:])
	case name == "PING" && len(args) == 1 && len(s.channels) > 0:
		s.peer.WriteStrings([]string{"pong", ""})
	default:
		p.execute(s.peer, args)
		return true
	}
	p.stats.calls[name]++
	return true
}

func (s *session) subscribe(channels []string) {
	for _, channel := range channels {
		s.channels[channel] = true
		s.peer.WriteLen(3)
		s.peer.WriteBulk("subscribe")
		s.peer.WriteBulk(channel)
		s.peer.WriteInt(len(s.channels))
	}
}

// An outlet sends through a lane to the other end's inbox.
type outlet struct {
	lane Lane
	to   *inbox
}

func (o outlet) Write(data []byte) (int, error) {
	sent := bytes.Clone(data)
	o.lane(len(sent), func() { o.to.add(sent) })
	return len(data), nil
}

func (o outlet) close() { o.lane(0, func() { o.to.close(io.EOF) }) }

// Conn is the client's end of a connection. Writes never block, and what was
// written before Close still reaches the node, as it does over TCP.
type Conn struct {
	replies *inbox
	out     outlet
}

func (c *Conn) Read(data []byte) (int, error) { return c.replies.Read(data) }

func (c *Conn) Write(data []byte) (int, error) {
	if err := c.replies.closed(); err != nil {
		return 0, err
	}
	return c.out.Write(data)
}

// Close implements [net.Conn].
func (c *Conn) Close() error {
	c.replies.close(net.ErrClosed)
	c.out.close()
	return nil
}

// SetReadDeadline implements [net.Conn].
func (c *Conn) SetReadDeadline(t time.Time) error {
	c.replies.setDeadline(t)
	return nil
}

// SetDeadline implements [net.Conn].
func (c *Conn) SetDeadline(t time.Time) error { return c.SetReadDeadline(t) }

// SetWriteDeadline implements [net.Conn].
func (*Conn) SetWriteDeadline(time.Time) error { return nil }

// LocalAddr implements [net.Conn].
func (*Conn) LocalAddr() net.Addr { return &net.UnixAddr{Net: "memory"} }

// RemoteAddr implements [net.Conn].
func (c *Conn) RemoteAddr() net.Addr { return c.LocalAddr() }
