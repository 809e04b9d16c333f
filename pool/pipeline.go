package pool

import (
	"net"
	"time"

	"github.com/gomodule/redigo/redis"
)

// maxCorked bounds what a connection holds back before it writes.
const maxCorked = 64 << 10

// A pipelineConn writes a pipeline in one system call, where redigo's 4 KB
// buffer would make several and wake the server for each.
type pipelineConn struct {
	redigoConn
	socket *corkedConn
}

type redigoConn interface {
	redis.ConnWithContext
	redis.ConnWithTimeout
}

func newPipelineConn(socket net.Conn) redis.Conn {
	corked := &corkedConn{Conn: socket}
	conn, _ := redis.NewConn(corked, 0, 0).(redigoConn)
	return &pipelineConn{conn, corked}
}

// Send holds back what overflows redigo's buffer. The end of the command always
// stays in that buffer, so the next Flush or Do is sure to write.
func (c *pipelineConn) Send(command string, args ...any) error {
	c.socket.corked = true
	err := c.redigoConn.Send(command, args...)
	c.socket.corked = false
	return err
}

// SendEncoded is Send for commands that are already in the Redis protocol, so
// that a coordinator can encode them once for all its nodes. It may only come
// first after a Flush, and their replies must be read with Receive.
func (c *pipelineConn) SendEncoded(commands []byte) error {
	c.socket.corked = true
	_, err := c.socket.Write(commands)
	c.socket.corked = false
	return err
}

// Flush also writes what is held back, as redigo's own buffer may be empty.
func (c *pipelineConn) Flush() error {
	err := c.redigoConn.Flush()
	if err == nil && len(c.socket.held) > 0 {
		_, err = c.socket.Write(nil)
	}
	return err
}

type corkedConn struct {
	net.Conn
	corked bool
	held   []byte

	hasReadDeadline bool
}

// SetReadDeadline skips the call by which redigo clears the deadline for each reply.
func (c *corkedConn) SetReadDeadline(t time.Time) error {
	if t.IsZero() && !c.hasReadDeadline {
		return nil
	}
	c.hasReadDeadline = !t.IsZero()
	return c.Conn.SetReadDeadline(t)
}

func (c *corkedConn) Write(p []byte) (int, error) {
	if !c.corked && len(c.held) == 0 {
		return c.Conn.Write(p)
	}
	if c.held = append(c.held, p...); c.corked && len(c.held) < maxCorked {
		return len(p), nil
	}
	_, err := c.Conn.Write(c.held)
	c.held = c.held[:0]
	return len(p), err
}
