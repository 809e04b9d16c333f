package pool

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/gomodule/redigo/redis"
)

// recording is a connection that plays back a stream, chunk bytes at a time.
type recording struct {
	net.Conn
	stream io.Reader
	chunk  int
}

func (r recording) Read(p []byte) (int, error)    { return r.stream.Read(p[:min(len(p), r.chunk)]) }
func (recording) SetReadDeadline(time.Time) error { return nil }
func (recording) Close() error                    { return nil }

func receiveAll(socket net.Conn) (replies []any, err error) {
	conn := redis.NewConn(socket, 0, 0)
	for {
		reply, err := conn.Receive()
		if conn.Err() != nil {
			return replies, conn.Err()
		}
		replies = append(replies, reply, err)
	}
}

func TestAbsurdRepliesFailAfterTheSoundOnes(t *testing.T) {
	const sound = "+OK\r\n*2\r\n$5\r\n*99\r\n\r\n*-1\r\n"
	for name, test := range map[string]struct {
		stream string
		want   error
	}{
		"long string":         {"$99999999999\r\n", errTooLarge},
		"overflowing length":  {"$" + strings.Repeat("9", 40) + "\r\n", errTooLarge},
		"long array":          {"*100000000\r\n", errTooLarge},
		"arrays that add up":  {strings.Repeat("*1000000\r\n", 3), errTooLarge},
		"string in an array":  {"*2000000\r\n$100000000\r\n", errTooLarge},
		"endless line":        {"+" + strings.Repeat("a", maxLine+1), errTooLarge},
		"endless nesting":     {strings.Repeat("*1\r\n", maxDepth+1), errTooDeep},
		"some other protocol": {"HTTP/1.1 400 Bad Request\r\n", errNotRESP},
	} {
		for _, chunk := range []int{1, 4096} {
			replies, err := receiveAll(&boundedConn{Conn: recording{stream: strings.NewReader(sound + test.stream), chunk: chunk}})
			want := []any{"OK", nil, []any{[]byte("*99\r\n"), nil}, nil}
			if !errors.Is(err, test.want) || !reflect.DeepEqual(replies, want) {
				t.Errorf("%s in chunks of %d: %q, then %v; want %q, then %v", name, chunk, replies, err, want, test.want)
			}
		}
	}
}

func TestLargeRepliesPassWithoutAllocation(t *testing.T) {
	const elements = 500_000
	reply := fmt.Appendf(nil, "*2\r\n*0\r\n*%d\r\n%s", elements, strings.Repeat("$8\r\nabcdefgh\r\n", elements))
	var f frames
	// Together the runs cost more than one reply may.
	allocations := testing.AllocsPerRun(4, func() {
		if n, err := f.scan(reply); n != len(reply) || err != nil {
			t.Fatalf("scan = %d, %v", n, err)
		}
	})
	if allocations > 0 {
		t.Errorf("%v allocations, want none", allocations)
	}
}

// FuzzFrames checks that redigo survives any stream, and that wherever it has
// finished a reply, so has the scanner: they never disagree on the framing.
func FuzzFrames(f *testing.F) {
	for _, stream := range []string{
		"+OK\r\n-ERR no\r\n:-12\r\n$-1\r\n$0\r\n\r\n", "*2\r\n*1\r\n$2\r\n\r\n\r\n*0\r\n*-1\r\n",
		"$9223372036854775807\r\n", "*1-1\r\n", "$1\r\nabc\r\n*99999999999\r\n",
	} {
		f.Add([]byte(stream), uint8(3))
	}
	f.Fuzz(func(t *testing.T, stream []byte, chunk uint8) {
		chunked, _ := receiveAll(&boundedConn{Conn: recording{stream: bytes.NewReader(stream), chunk: int(chunk) + 1}})

		bounded := &boundedConn{Conn: recording{stream: bytes.NewReader(stream), chunk: 1}}
		conn, replies := redis.NewConn(bounded, 0, 0), 0
		for _, _ = conn.Receive(); conn.Err() == nil; _, _ = conn.Receive() {
			replies++
			if s := bounded.frames; s.kind != 0 || s.payload != 0 || s.depth != 0 || s.cost != 0 {
				t.Fatalf("redigo has finished reply %d, but the scanner is at %+v", replies, s)
			}
		}
		if len(chunked) != 2*replies {
			t.Errorf("%d replies in chunks, but %d byte by byte", len(chunked)/2, replies)
		}
	})
}

func BenchmarkFrames(b *testing.B) {
	replies := []byte(strings.Repeat("+OK\r\n$-1\r\n*2\r\n:1\r\n:0\r\n", 64))
	var f frames
	b.SetBytes(int64(len(replies)))
	for b.Loop() {
		if _, err := f.scan(replies); err != nil {
			b.Fatal(err)
		}
	}
}
