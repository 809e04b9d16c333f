// Package claim spells out the commands by which one attempt takes, renews and
// releases its keys. It is the only place where the kinds of lock differ.
package claim

import (
	"slices"
	"strconv"
	"time"

	"github.com/quorum/quorum/internal/node"
	"github.com/quorum/quorum/internal/script"
	"github.com/quorum/quorum/internal/token"
)

// NoSlot is the slot of anything but a semaphore.
const NoSlot = -1

// A TTL is a duration as the nodes want it, boxed once for all claims.
type TTL any

// NewTTL rounds d up to milliseconds.
func NewTTL(d time.Duration) TTL {
	return strconv.FormatInt(int64((d-1)/time.Millisecond)+1, 10)
}

// A Claim is one token's stake in some keys. It must not be copied.
type Claim struct {
	// Made is a time before any of the claim's commands was sent.
	Made time.Time
	Mode token.Mode
	Slot int

	keys []any
	args []any // token and TTL; for a seat, also mode and slot
	room [3]any
}

// Init makes c a claim on keys, with a fresh token.
func (c *Claim) Init(keys []string, mode token.Mode, slot int, ttl TTL, owner string, now time.Time) {
	c.Made, c.Mode, c.Slot = now, mode, slot
	c.keys = c.room[:0:1]
	for _, key := range keys {
		c.keys = append(c.keys, key)
	}
	c.args = append(c.room[1:1], token.New(now, owner), ttl)
	if c.shared() {
		c.args = append(c.args, string(mode), SlotText(slot))
	}
}

// SlotText is a slot as the scripts want it.
func SlotText(slot int) string {
	if slot == NoSlot {
		return ""
	}
	return strconv.Itoa(slot)
}

func (c *Claim) shared() bool { return c.Mode != token.Exclusive }

// Take asks for the keys. turn is what a queue gave the caller, or nil.
func (c *Claim) Take(turn []any) node.Command {
	command := node.Command{Keys: c.keys, Args: c.args, Votes: true}
	switch {
	case c.shared():
		command.Script, command.Args = script.TakeSeat, slices.Concat(c.args, turn)
	case turn != nil || len(c.keys) > 1:
		command.Script, command.Args = script.Take, append([]any{c.args[0], c.args[1], "", ""}, turn...)
	}
	return command
}

// Renew gives the keys a full TTL again.
func (c *Claim) Renew() node.Command {
	command := c.expireIn(c.args[1])
	command.Votes = true
	return command
}

// Linger stands in for Release, and leaves the keys to expire after d.
func (c *Claim) Linger(d time.Duration) node.Command {
	command := c.expireIn(NewTTL(d))
	command.Undoes = &c.Made
	return command
}

// Alert follows Linger, for the waiter that would sleep until the old expiry.
func (c *Claim) Alert() node.Command { return node.Command{Script: script.Alert, Keys: c.keys} }

func (c *Claim) expireIn(ttl TTL) node.Command {
	if c.shared() {
		return node.Command{Script: script.RenewSeat, Keys: c.keys, Args: []any{c.args[0], ttl, c.args[2], c.args[3]}}
	}
	return node.Command{Script: script.Renew, Keys: c.keys, Args: c.perKey([]any{c.args[0], ttl})}
}

// Restore puts the keys back on a node that lacks them.
func (c *Claim) Restore() node.Command {
	if c.shared() {
		return node.Command{Script: script.RestoreSeat, Keys: c.keys, Args: c.args}
	}
	return node.Command{Script: script.Restore, Keys: c.keys, Args: c.args}
}

// Release gives up the keys that still hold the token.
func (c *Claim) Release() node.Command {
	if c.shared() {
		return node.Command{Script: script.ReleaseSeat, Keys: c.keys, Args: c.args, Undoes: &c.Made}
	}
	return node.Command{Script: script.Release, Keys: c.keys, Args: c.perKey(c.args[:1]), Undoes: &c.Made}
}

// ReadFence is the first round of a fencing token.
func (c *Claim) ReadFence() node.Command {
	return node.Command{Script: script.ReadFence, Keys: c.keys, Args: c.args[:1], Votes: true}
}

// RaiseFence is the second round of a fencing token.
func (c *Claim) RaiseFence(fence uint64) node.Command {
	args := []any{c.args[0], strconv.FormatUint(fence, 10)}
	return node.Command{Script: script.RaiseFence, Keys: c.keys, Args: args, Votes: true}
}

func (c *Claim) perKey(args []any) []any {
	if len(c.keys) == 1 {
		return args
	}
	return slices.Repeat(args, len(c.keys))
}
