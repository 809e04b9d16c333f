package protocol

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"time"

	"github.com/gomodule/redigo/redis"
)

// Inspect describes a key, and writes nothing.
func Inspect(key string) Command { return Command{script: inspectScript, keys: []any{key}} }

// A Description is what one node stores for a key. A marker counts as nothing.
type Description struct {
	IsData    bool
	Mode      Mode
	Occupants []Occupant
	Waiters   int
}

// An Occupant is a token on a node, or the tombstone of one.
type Occupant struct {
	// Token of another kind of client has only an ID. That is a digest, because
	// the value may be a secret.
	Token   Token
	Foreign bool
	Broken  bool
	Mode    Mode
	Slot    int
	Left    time.Duration

	stored string
}

// Description reads the reply to Inspect.
func (r *Reply) Description() (Description, error) {
	var d Description
	var left int64
	var value string
	seats, err := redis.Scan(r.details, &left, &value, &d.Waiters)
	switch mode := Mode(value); {
	case err != nil:
	case r.Status == Data:
		d.IsData = true
	case left < 0 || isMarker(value):
	case mode == Read || mode.Limit() > 0:
		d.Mode = mode
	default:
		d.Occupants = []Occupant{readOccupant(value, Exclusive, NoSlot, left)}
	}
	for err == nil && len(seats) > 0 {
		var slot int
		seats, err = redis.Scan(seats, &value, &left, &slot)
		d.Occupants = append(d.Occupants, readOccupant(value, d.Mode, slot, left))
	}
	if err != nil {
		return Description{}, ErrGarbage
	}
	return d, nil
}

func readOccupant(stored string, mode Mode, slot int, left int64) Occupant {
	value, broken := cutTombstone(stored)
	token, ours := parseToken(value)
	if !ours {
		digest := sha256.Sum256([]byte(value))
		token.ID = hex.EncodeToString(digest[:8])
	}
	return Occupant{Token: token, Foreign: !ours, Broken: broken, Mode: mode, Slot: slot, Left: duration(left), stored: stored}
}

// Delete removes the occupant from key, and leaves no tombstone.
func (o Occupant) Delete(key string) Command { return o.force(key, "delete", 0) }

// Break swaps the occupant for its tombstone, which lasts as long as the occupant
// would have, and at least for d.
func (o Occupant) Break(key string, d time.Duration) Command { return o.force(key, "break", d) }

// BreakEverywhere is Break, but a node that lacks the occupant gets a tombstone too.
func (o Occupant) BreakEverywhere(key string, d time.Duration) Command {
	return o.force(key, "spread", d)
}

func (o Occupant) force(key, action string, d time.Duration) Command {
	value := o.stored
	if action != "delete" {
		value, _ = cutTombstone(value)
	}
	return Command{script: forceScript, keys: []any{key}, args: []any{value, string(o.Mode), slotText(o.Slot), action, millis(d)}}
}

// Scan asks for one page of the keys that look like locks, and whose names match
// glob. The first page has no cursor.
func (k Keyspace) Scan(glob, cursor string) Command {
	return Command{script: scanScript, args: []any{cmp.Or(cursor, "0"), k.pattern(glob)}}
}

// Page reads the reply to Scan. The last page has no next cursor.
func (r *Reply) Page() (keys []string, next string, err error) {
	page, err := redis.Strings(r.details, r.Err)
	if err != nil || len(page) == 0 {
		return nil, "", cmp.Or(r.Err, ErrGarbage)
	}
	if page[0] != "0" {
		next = page[0]
	}
	return page[1:], next, nil
}
