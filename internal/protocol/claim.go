package protocol

import (
	"slices"
	"time"

	"github.com/gomodule/redigo/redis"
	"github.com/google/uuid"
)

// A Claim is one token's stake in some keys. Its methods spell out the commands
// by which the keys are taken, kept and released, and are the only place where
// the kinds of lock differ. It must not be copied.
type Claim struct {
	// Made is a time before any of the claim's commands was sent.
	Made time.Time
	Mode Mode
	Slot int

	keys []any
	args []any // the token and the TTL
	room [3]any
}

// Init makes c a claim on keys, with a fresh token.
func (c *Claim) Init(keys []string, mode Mode, slot int, ttl time.Duration, owner string, now time.Time) {
	c.Made, c.Mode, c.Slot = now, mode, slot
	c.keys = c.room[:0:1]
	for _, key := range keys {
		c.keys = append(c.keys, key)
	}
	c.args = append(c.room[1:1], newToken(uuid.New(), now, owner), millis(ttl))
}

func (c *Claim) token() any   { return c.args[0] }
func (c *Claim) ttl() any     { return c.args[1] }
func (c *Claim) shared() bool { return c.Mode != Exclusive }

// Key is the first of the claim's keys.
func (c *Claim) Key() string { return c.keys[0].(string) }

func (c *Claim) id() string {
	token, _ := c.token().(string)
	return token[len(tokenPrefix):][:uuidLength]
}

// Take asks for the keys. turn is nil for an attempt out of turn.
func (c *Claim) Take(turn *Turn) Command {
	command := Command{keys: c.keys, args: c.args, Votes: true}
	switch {
	case c.shared():
		command.script, command.args = seatTakeScript, []any{c.token(), c.ttl(), string(c.Mode), slotText(c.Slot), turn.text()}
	case turn != nil:
		command.script = takeTurnScript
		command.args = []any{c.token(), c.ttl(), turn.text(), turn.Index, turn.Reservation, millis(turn.ReserveFor)}
	case len(c.keys) > 1:
		command.script, command.args = takeAllScript, []any{len(c.keys), c.token(), c.ttl()}
	}
	return command
}

// A Refusal is what a node says about a claim that it did not grant.
type Refusal struct {
	// Blocker is the index of a key that is taken.
	Blocker int
	Offer   Offer
}

// Refusal reads the reply to Take. It reports false for one without details.
func (r *Reply) Refusal() (Refusal, bool) {
	var refusal Refusal
	rest, err := redis.Scan(r.details, &refusal.Blocker)
	refusal.Offer = readOffer(rest)
	return refusal, err == nil
}

// Renew gives the keys a TTL of d. As a later arrival only lengthens it, d must
// not be less than any validity that the holder works out afterwards.
func (c *Claim) Renew(d time.Duration) Command {
	return c.upkeep(renewScript, seatRenewScript, d, true)
}

// Confirm makes the keys last for at least d, and never shortens their TTL.
func (c *Claim) Confirm(d time.Duration) Command {
	return c.upkeep(confirmScript, seatRenewScript, d, true)
}

// PutBack restores the keys, for d, on a node that lacks them. It is no vote.
func (c *Claim) PutBack(d time.Duration) Command {
	return c.upkeep(putBackScript, seatPutBackScript, d, false)
}

func (c *Claim) upkeep(exclusive, shared *script, d time.Duration, votes bool) Command {
	command := Command{script: exclusive, keys: c.keys, Votes: votes, AsksAfterOwn: votes, CountsLate: votes}
	if c.shared() {
		command.script, command.args = shared, []any{c.token(), millis(d), string(c.Mode), slotText(c.Slot)}
	} else {
		command.args = c.forEachKey([]any{c.token(), millis(d)})
	}
	return command
}

// Release gives up the keys that still hold the token.
func (c *Claim) Release() Command {
	if c.shared() {
		args := []any{c.token(), string(c.Mode), slotText(c.Slot)}
		return Command{script: seatReleaseScript, keys: c.keys, args: args, Undoes: &c.Made}
	}
	return Command{script: releaseScript, keys: c.keys, args: c.forEachKey(c.args[:1]), Undoes: &c.Made}
}

// StartMinHold goes ahead of Take, and notes when the minimum hold ends. The
// note lasts for ttl beyond that, as the keys may.
func (c *Claim) StartMinHold(minHold, ttl time.Duration) Command {
	return Command{script: minHoldStartScript, args: []any{c.id(), millis(minHold), millis(minHold) + millis(ttl)}}
}

// ReleaseAfter is Release for a claim with a minimum hold, of which that much is left.
func (c *Claim) ReleaseAfter(left time.Duration) Command {
	args := []any{c.id(), millis(left), c.token(), string(c.Mode), slotText(c.Slot)}
	return Command{script: minHoldReleaseScript, keys: c.keys, args: args, Undoes: &c.Made}
}

func (c *Claim) forEachKey(args []any) []any {
	if len(c.keys) == 1 {
		return args
	}
	return slices.Repeat(args, len(c.keys))
}
