package protocol

import (
	"testing"
	"time"

	"github.com/google/uuid"
)

func FuzzTokenKeepsItsTimeAndOwner(f *testing.F) {
	f.Add(int64(1798875797838), "web-1/billing/4242")
	f.Add(int64(-1), "a:b\x00\xff:")
	f.Fuzz(func(t *testing.T, millis int64, owner string) {
		made := time.UnixMilli(millis)
		first, second := newToken(uuid.New(), made, owner), newToken(uuid.New(), made, owner)
		got, ok := parseToken(first)
		if !ok || got.Owner != owner || !got.Made.Equal(made) || first == second {
			t.Errorf("Parse(%q) = %+v, %v; the next token is %q", first, got, ok, second)
		}
	})
}

func FuzzAValueHasOneMeaning(f *testing.F) {
	for _, seed := range []string{"", "q1:", "q1:report", "q1readers", "q1semaphore:3", "q1semaphore:-1", "q1next:1:ab", "q1broken:x", newToken(uuid.New(), time.Now(), "x")} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		_, isToken := parseToken(value)
		_, isTombstone := cutTombstone(value)
		meanings := 0
		for _, is := range []bool{isToken, isTombstone, isMarker(value), Mode(value) == Read, Mode(value).Limit() != 0} {
			if is {
				meanings++
			}
		}
		if meanings > 1 || Mode(value).Limit() < 0 {
			t.Errorf("%q has %d meanings and the limit %d", value, meanings, Mode(value).Limit())
		}
	})
}
