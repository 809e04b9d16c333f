package protocol

import (
	"strconv"
	"strings"
)

// ReservedPrefix starts the name of every side key and channel.
const ReservedPrefix = "redlock:"

// A Keyspace is the prefix that a client puts before every key and channel.
type Keyspace string

// Key is the key of the lock with that name.
func (k Keyspace) Key(name string) string { return string(k) + name }

// Keys is Key for each name.
func (k Keyspace) Keys(names []string) []string {
	if k == "" {
		return names
	}
	keys := make([]string, len(names))
	for i, name := range names {
		keys[i] = k.Key(name)
	}
	return keys
}

// Name undoes Key.
func (k Keyspace) Name(key string) string { return strings.TrimPrefix(key, string(k)) }

func (k Keyspace) side() string       { return k.Key(ReservedPrefix) }
func (k Keyspace) witnessKey() string { return k.side() + "witness" }
func (k Keyspace) fenceKey() string   { return k.side() + "fence" }

// IsWitness reports whether key is the witness of some keyspace.
func IsWitness(key string) bool { return strings.HasSuffix(key, Keyspace("").witnessKey()) }

// NeverExpires reports whether key is one of the side keys that stay for good.
func NeverExpires(key string) bool {
	return IsWitness(key) || strings.HasSuffix(key, Keyspace("").fenceKey())
}

// Channel is where the waiter with that id hears from the nodes.
func (k Keyspace) Channel(waiter string) string { return k.side() + "wake:" + waiter }

// pattern matches the keys whose names match glob.
func (k Keyspace) pattern(glob string) string { return escapeGlob(string(k)) + glob }

var escapeGlob = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`).Replace

// A Message is what a node tells a waiter about a key.
type Message struct {
	Key string
	// Alert says that the waiter should look again soon. Otherwise it is called.
	Alert bool
	// Slot is a semaphore's free slot, or NoSlot.
	Slot int
}

// parseMessage reads "<slot>:<key>" or "!:<key>".
func parseMessage(text string) Message {
	detail, key, _ := strings.Cut(text, ":")
	slot, err := strconv.Atoi(detail)
	if err != nil {
		slot = NoSlot
	}
	return Message{Key: key, Alert: detail == "!", Slot: slot}
}
