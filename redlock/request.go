package redlock

import (
	"math/rand/v2"
	"strings"

	"github.com/quorum/quorum/internal/protocol"
	"github.com/quorum/quorum/internal/queue"
)

// Limits. What exceeds one is refused before any I/O.
const (
	MaxNameLength  = 1024    // bytes in a name, and in a key prefix
	MaxOwnerLength = 256     // bytes in an owner's label
	MaxNames       = 1024    // names in one LockAll
	MaxLimit       = 1 << 16 // slots of a semaphore
)

var errReadOnly = invalidf("call: the coordinator was made with WithReadOnly")

// A request is a call for a lock, checked.
type request struct {
	terms  *terms
	names  []string // sorted, without duplicates
	mode   protocol.Mode
	handle *protocol.Handle // for Resume
	room   [1]string
}

func (c *Coordinator) newRequest(mode protocol.Mode, opts []LockOption, names ...string) (*request, error) {
	if c.config.readOnly {
		return nil, errReadOnly
	}
	req := &request{terms: &c.config.terms, mode: mode}
	req.names = append(req.room[:0], names...)
	for _, name := range names {
		if err := c.checkName(name); err != nil {
			return nil, err
		}
	}
	if len(opts) == 0 {
		return req, nil
	}
	req.terms = new(c.config.terms)
	for _, opt := range opts {
		if opt == nil {
			return nil, errNilOption
		}
		opt(req.terms)
	}
	return req, req.terms.validate(c.config.drift, c.config.guard)
}

func (c *Coordinator) checkName(name string) error {
	switch {
	case name == "":
		return invalidf("name: it is empty")
	case len(name) > MaxNameLength:
		return invalidf("name: its %d bytes exceed the limit of %d", len(name), MaxNameLength)
	case strings.HasPrefix(name, protocol.ReservedPrefix), strings.HasPrefix(c.config.keyspace.Key(name), protocol.ReservedPrefix):
		return invalidf("name %q: the prefix %q is reserved", name, protocol.ReservedPrefix)
	}
	return nil
}

func (req *request) weight() int { return protocol.Weight(req.mode, len(req.names)) }

// pickSlot guesses at random if no slot is known to be free, so that rivals spread out.
func (req *request) pickSlot(likely int) int {
	if limit := req.mode.Limit(); limit > 0 && likely == protocol.NoSlot {
		return rand.N(limit)
	}
	return likely
}

// passTerms are what another caller must match to inherit this one's hold. The
// keys keep their TTL and their owner's label, so those must be the same.
func (req *request) passTerms() queue.Terms {
	if req.mode != protocol.Exclusive || len(req.names) > 1 || req.terms.minHold > 0 {
		return queue.Terms{}
	}
	return queue.Terms{TTL: req.terms.ttl, Owner: req.terms.owner}
}
