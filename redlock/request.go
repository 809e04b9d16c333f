package redlock

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/quorum/quorum/internal/claim"
	"github.com/quorum/quorum/internal/token"
)

// Limits. What exceeds one is refused before any I/O.
const (
	MaxNameLength  = 1024    // bytes in a name, and in a key prefix
	MaxOwnerLength = 256     // bytes in an owner's label
	MaxNames       = 1024    // names in one LockAll
	MaxLimit       = 1 << 16 // slots of a semaphore
)

// reservedPrefix starts the name of every side key.
const reservedPrefix = "redlock:"

// A request is a call for a lock, checked.
type request struct {
	*terms
	names []string // sorted, without duplicates
	mode  token.Mode
	room  [1]string
}

func (c *Coordinator) newRequest(mode token.Mode, opts []LockOption, names ...string) (*request, error) {
	req := &request{terms: &c.terms, mode: mode}
	req.names = append(req.room[:0], names...)
	for _, name := range names {
		if err := c.checkName(name); err != nil {
			return nil, err
		}
	}
	if len(opts) > 0 {
		req.terms = new(c.terms)
		for _, opt := range opts {
			if opt == nil {
				return nil, errNilOption
			}
			opt(req.terms)
		}
		if err := req.validate(c.drift); err != nil {
			return nil, err
		}
	}
	// The guard protects a holder only if it outlasts that holder's TTL.
	if c.guard > 0 && req.ttl > c.guard {
		return nil, invalidf("TTL %v: it is longer than the restart guard of %v; give every client of these nodes WithRestartGuard(%[1]v) or more",
			req.ttl, c.guard)
	}
	return req, nil
}

func (c *Coordinator) checkName(name string) error {
	switch {
	case name == "":
		return invalidf("name: it is empty")
	case len(name) > MaxNameLength:
		return invalidf("name: its %d bytes exceed the limit of %d", len(name), MaxNameLength)
	case strings.HasPrefix(name, reservedPrefix), strings.HasPrefix(c.key(name), reservedPrefix):
		return invalidf("name %q: the prefix %q is reserved", name, reservedPrefix)
	}
	return nil
}

func (c *Coordinator) key(name string) string { return c.keyPrefix + name }

func (c *Coordinator) keys(names []string) []string {
	if c.keyPrefix == "" {
		return names
	}
	keys := make([]string, len(names))
	for i, name := range names {
		keys[i] = c.key(name)
	}
	return keys
}

// pickSlot chooses at random, so that contenders spread out.
func (req *request) pickSlot(likely []int) int {
	switch limit := req.mode.Limit(); {
	case limit == 0:
		return claim.NoSlot
	case len(likely) > 0:
		return likely[rand.N(len(likely))]
	default:
		return rand.N(limit)
	}
}

func (req *request) describe() string {
	if len(req.names) == 1 {
		return strconv.Quote(req.names[0])
	}
	return fmt.Sprintf("%q and %d more", req.names[0], len(req.names)-1)
}
