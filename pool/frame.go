package pool

import (
	"bytes"
	"errors"
	"net"
)

const (
	maxReplyCost = 128 << 20 // bytes of memory for one reply, with all that it nests
	elementCost  = 64        // about what redigo allocates for an element, besides its text
	maxLine      = 64 << 10
	maxDepth     = 16
)

var (
	errNotRESP  = errors.New("the server's reply is not in the Redis protocol")
	errTooLarge = errors.New("the server's reply is too large")
	errTooDeep  = errors.New("the server's reply is nested too deeply")
)

// boundedConn fails before redigo can read a reply that would exhaust memory.
// redigo allocates whatever length a reply declares and recurses as deep as it
// nests, and Go can recover from running out of neither memory nor stack.
type boundedConn struct {
	net.Conn
	frames frames
	err    error
}

func (c *boundedConn) Read(p []byte) (int, error) {
	if c.err != nil {
		return 0, c.err
	}
	n, err := c.Conn.Read(p)
	if n, c.err = c.frames.scan(p[:n]); c.err != nil {
		return n, c.err
	}
	return n, err
}

// frames follows the framing of a RESP2 stream. Each value starts with a line,
// whose first byte is its kind. Checks that cost no memory are left to redigo.
type frames struct {
	kind     byte // of the line being read, or 0 between lines
	line     int  // its length so far
	declared int  // the length that it declares so far, or -1 for nil
	payload  int  // bytes left of a bulk string and its CRLF
	cost     int  // of the reply so far
	depth    int
	missing  [maxDepth]int // elements that each open array still lacks
}

// scan returns how much of p is safe to pass on: all, unless it fails.
func (f *frames) scan(p []byte) (int, error) {
	for i := 0; i < len(p); {
		var n int
		var err error
		switch {
		case f.payload > 0:
			n = min(f.payload, len(p)-i)
			f.payload -= n
		case f.kind == 0:
			n, f.kind, f.line, f.declared = 1, p[i], 0, 0
			if f.kind != '+' && f.kind != ':' && f.kind != '$' && f.kind != '*' && f.kind != '-' {
				err = errNotRESP
			}
		default:
			n, err = f.scanLine(p[i:])
		}
		if err != nil {
			return i, err
		}
		i += n
	}
	return len(p), nil
}

// scanLine consumes p up to the end of the current line.
func (f *frames) scanLine(p []byte) (int, error) {
	end := bytes.IndexByte(p, '\n')
	if end >= 0 {
		p = p[:end]
	}
	if f.line += len(p); f.line > maxLine {
		return 0, errTooLarge
	}
	if f.kind == '$' || f.kind == '*' {
		if err := f.scanLength(p); err != nil {
			return 0, err
		}
	}
	if end < 0 {
		return len(p), nil
	}
	return end + 1, f.endLine()
}

func (f *frames) scanLength(p []byte) error {
	for _, b := range p {
		switch {
		case b == '-':
			f.declared = -1
		case b >= '0' && b <= '9' && f.declared >= 0:
			if f.declared = f.declared*10 + int(b-'0'); f.declared > maxReplyCost {
				return errTooLarge
			}
		}
	}
	return nil
}

// endLine charges a value to its reply before redigo allocates it.
func (f *frames) endLine() error {
	kind := f.kind
	f.kind = 0
	if f.depth > 0 {
		f.missing[f.depth-1]--
	}
	f.cost += f.line
	switch {
	case kind == '$' && f.declared >= 0:
		f.cost += f.declared
		f.payload = f.declared + len("\r\n")
	case kind == '*' && f.declared > maxReplyCost/elementCost:
		return errTooLarge
	case kind == '*' && f.declared > 0:
		if f.depth == maxDepth {
			return errTooDeep
		}
		f.cost += f.declared * elementCost
		f.missing[f.depth] = f.declared
		f.depth++
	}
	if f.cost > maxReplyCost {
		return errTooLarge
	}
	for f.depth > 0 && f.missing[f.depth-1] == 0 {
		f.depth--
	}
	if f.depth == 0 {
		f.cost = 0
	}
	return nil
}
