package history

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// scan reads a plain line several times faster than encoding/json, which would
// take half of a verdict's time. It reports false for all that is not plain, such
// as an escape, a fraction or an unknown field, and leaves that to encoding/json.
func (l *line) scan(text string) bool {
	s := scanner{rest: text, ok: utf8.ValidString(text)}
	s.expect("{")
	for more := true; more && s.ok; more = s.accept(",") {
		key := s.text()
		s.expect(":")
		l.scanField(&s, key)
	}
	s.expect("}")
	return s.ok && strings.Trim(s.rest, " \r\n") == ""
}

func (l *line) scanField(s *scanner, key string) {
	switch key {
	case "client":
		l.Client = s.text()
	case "id":
		l.ID = int(s.number(31))
	case "pid":
		l.PID = int(s.number(31))
	case "owner":
		l.Owner = s.text()
	case "kind":
		l.Kind = Kind(s.text())
	case "names":
		s.expect("[")
		for l.Names = []string{s.text()}; s.ok && s.accept(","); {
			l.Names = append(l.Names, s.text())
		}
		s.expect("]")
	case "limit":
		l.Limit = int(s.number(31))
	case "slot":
		l.Slot = int(s.number(31))
	case "asked":
		l.Asked = micros(s.number(53))
	case "granted":
		l.Granted = micros(s.number(53))
	case "until":
		l.Until = micros(s.number(53))
	case "ended":
		l.Ended = micros(s.number(53))
	case "unlocked":
		l.Unlocked = micros(s.number(53))
	case "fence":
		l.Fence = s.number(64)
	default:
		s.ok = false
	}
}

// A scanner takes JSON's tokens off a text. Once ok is false, its results mean nothing.
type scanner struct {
	rest string
	ok   bool
}

func (s *scanner) skipSpace() {
	for len(s.rest) > 0 && s.rest[0] == ' ' {
		s.rest = s.rest[1:]
	}
}

func (s *scanner) accept(token string) (found bool) {
	s.skipSpace()
	s.rest, found = strings.CutPrefix(s.rest, token)
	return found
}

func (s *scanner) expect(token string) { s.ok = s.accept(token) && s.ok }

// take returns the bytes that match, up to the first that does not.
func (s *scanner) take(matches func(byte) bool) (taken string) {
	n := 0
	for n < len(s.rest) && matches(s.rest[n]) {
		n++
	}
	taken, s.rest = s.rest[:n], s.rest[n:]
	return taken
}

func (s *scanner) text() string {
	s.expect(`"`)
	text := s.take(func(b byte) bool { return b >= ' ' && b != '"' && b != '\\' })
	s.expect(`"`)
	return text
}

func (s *scanner) number(bits int) uint64 {
	s.skipSpace()
	digits := s.take(func(b byte) bool { return '0' <= b && b <= '9' })
	n, err := strconv.ParseUint(digits, 10, bits)
	s.ok = s.ok && err == nil && (digits == "0" || digits[0] != '0')
	return n
}
