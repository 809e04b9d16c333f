package protocol

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
)

// These start the values that are stored at a lock's key.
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

// newToken returns a token that no other attempt has had.
func newToken(id uuid.UUID, made time.Time, owner string) string {
	var digits [20]byte
	return tokenPrefix + id.String() + ":" + string(strconv.AppendInt(digits[:0], made.UnixMilli(), 10)) + ":" + owner
}

// parseToken reads a value that newToken made.
func parseToken(value string) (Token, bool) {
	rest, ours := strings.CutPrefix(value, tokenPrefix)
	id, rest, _ := strings.Cut(rest, ":")
	made, owner, complete := strings.Cut(rest, ":")
	millis, err := strconv.ParseInt(made, 10, 64)
	if !ours || !complete || err != nil || len(id) != uuidLength || uuid.Validate(id) != nil {
		return Token{}, false
	}
	return Token{ID: id, Made: time.UnixMilli(millis), Owner: owner}, true
}

// cutTombstone returns the value that a forced release replaced with this one.
func cutTombstone(value string) (replaced string, isTombstone bool) {
	return strings.CutPrefix(value, tombstonePrefix)
}

// isMarker reports whether value reserves a free key for the next waiter.
func isMarker(value string) bool { return strings.HasPrefix(value, markerPrefix) }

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

// NoSlot is the slot of anything but a semaphore.
const NoSlot = -1

func slotText(slot int) string {
	if slot == NoSlot {
		return ""
	}
	return strconv.Itoa(slot)
}

// duration reads milliseconds. A key's TTL can be longer than a Duration holds.
func duration(millis int64) time.Duration {
	return time.Duration(min(max(millis, 0), math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
}

// millis rounds d up, so that a key never lasts less than it was meant to.
func millis(d time.Duration) int64 {
	if d <= 0 {
		return 0
	}
	return int64((d-1)/time.Millisecond) + 1
}
