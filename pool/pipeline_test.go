package pool

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
)

type recordingConn struct {
	net.Conn
	writes [][]byte
}

func (c *recordingConn) Write(p []byte) (int, error) {
	c.writes = append(c.writes, bytes.Clone(p))
	return len(p), nil
}

// The sizes cross every multiple of redigo's buffer, where a Flush might find it empty.
func TestFlushWritesAWholePipelineAtOnce(t *testing.T) {
	for size := range 9000 {
		socket := new(recordingConn)
		conn, text := newPipelineConn(socket), strings.Repeat("x", size)
		if err := conn.Send(text); err != nil || len(socket.writes) != 0 || conn.Flush() != nil {
			t.Fatalf("size %d: Send = %v after %d writes", size, err, len(socket.writes))
		}
		if want := fmt.Sprintf("*1\r\n$%d\r\n%s\r\n", size, text); len(socket.writes) != 1 || string(socket.writes[0]) != want {
			t.Fatalf("size %d: %d writes, or not the command", size, len(socket.writes))
		}
	}
}

func TestEncodedCommandsGoAheadOfThoseSentAfterThem(t *testing.T) {
	const ping = "*1\r\n$4\r\nPING\r\n"
	for _, pings := range []int{1, maxCorked/len(ping) + 1} {
		for _, behind := range []string{"", "*1\r\n$4\r\nINFO\r\n"} {
			socket := new(recordingConn)
			conn, encoded := newPipelineConn(socket).(*pipelineConn), strings.Repeat(ping, pings)
			err := conn.SendEncoded([]byte(encoded))
			if behind != "" {
				err = errors.Join(err, conn.Send("INFO"))
			}
			if err := errors.Join(err, conn.Flush(), conn.Flush()); err != nil {
				t.Fatal(err)
			}
			if string(bytes.Join(socket.writes, nil)) != encoded+behind || pings == 1 && len(socket.writes) != 1 {
				t.Errorf("%d pings and %q: %d writes, or not those commands", pings, behind, len(socket.writes))
			}
		}
	}
}
