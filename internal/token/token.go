// Package token writes and reads the values that are stored at a lock's key.
// Later releases must read every one of them: see docs/keys.md.
package token

import (
	"encoding/hex"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
)

const (
	tokenPrefix     = "q1:"
	tombstonePrefix = "q1broken:"
	markerPrefix    = "q1next:"
	semaphorePrefix = "q1semaphore:"
	uuidLength      = 36
)

// A Token names one attempt at a lock.
type Token struct {
	ID    string
	Made  time.Time
	Owner string
}

// New returns a token that no other attempt has had.
func New(made time.Time, owner string) string {
	var buffer [128]byte
	id := uuid.New()
	text := append(buffer[:0], tokenPrefix...)
	// Spelled out, because id.String would allocate on the hot path.
	for _, group := range [...][]byte{id[:4], id[4:6], id[6:8], id[8:10]} {
		text = append(hex.AppendEncode(text, group), '-')
	}
	text = append(hex.AppendEncode(text, id[10:]), ':')
	text = append(strconv.AppendInt(text, made.UnixMilli(), 10), ':')
	return string(append(text, owner...))
}

// Parse reads a value that [New] made.
func Parse(value string) (Token, bool) {
	rest, ours := strings.CutPrefix(value, tokenPrefix)
	id, rest, _ := strings.Cut(rest, ":")
	made, owner, complete := strings.Cut(rest, ":")
	millis, err := strconv.ParseInt(made, 10, 64)
	if !ours || !complete || err != nil || len(id) != uuidLength || uuid.Validate(id) != nil {
		return Token{}, false
	}
	return Token{ID: id, Made: time.UnixMilli(millis), Owner: owner}, true
}

// CutTombstone returns the value that a forced release replaced with this one.
func CutTombstone(value string) (replaced string, isTombstone bool) {
	return strings.CutPrefix(value, tombstonePrefix)
}

// IsMarker reports whether value reserves a free key for the next waiter.
func IsMarker(value string) bool { return strings.HasPrefix(value, markerPrefix) }

// A Mode is a way to hold a name. A shared mode is also the value at the key,
// which keeps every other mode out.
type Mode string

// The modes other than [Semaphore].
const (
	Exclusive Mode = ""
	Read      Mode = "q1readers"
)

// Semaphore is the mode of a semaphore with that many slots.
func Semaphore(limit int) Mode { return Mode(semaphorePrefix + strconv.Itoa(limit)) }

// Limit is the number of a semaphore's slots, and 0 for any other value.
func (m Mode) Limit() int {
	digits, ok := strings.CutPrefix(string(m), semaphorePrefix)
	if !ok {
		return 0
	}
	limit, err := strconv.ParseUint(digits, 10, 31)
	if err != nil {
		return 0
	}
	return int(limit)
}
