package node

import (
	"time"

	"github.com/quorum/quorum/internal/protocol"
)

// An age says since when a node is sure to have kept its data. It outlives
// connections, so that reconnecting hides nothing. It does no I/O.
type age struct {
	since  time.Time
	reason string // what happened at that time
	// doubted says that the node has lost data since its witness was written.
	// It has no age until a handshake has found a new witness.
	doubted bool

	server    protocol.Server
	witnessID string
	stored    string // the witness, as it was last read
}

// connected takes in the report of a handshake.
func (a *age) connected(r *Report, now time.Time) {
	switch {
	case a.witnessID == "" && r.WitnessID != "":
		a.restart(now.Add(-r.Age), r.Reason)
	case a.server.RunID != r.Server.RunID:
		// Another server may be old, and never have seen this client's locks.
		a.restart(now, "it has restarted or was replaced")
	case a.witnessID != r.WitnessID && a.doubted:
		a.restart(now, a.reason)
	case a.witnessID != r.WitnessID:
		a.restart(now, r.Reason)
	}
	if a.server, a.stored = r.Server, r.stored; r.WitnessID == "" {
		a.doubt(r.Reason)
	} else {
		a.witnessID = r.WitnessID
	}
}

func (a *age) restart(at time.Time, reason string) { a.since, a.reason, a.doubted = at, reason, false }

func (a *age) doubt(reason string) {
	if !a.doubted {
		a.doubted, a.reason = true, reason
	}
}

// check takes in the answers behind a batch. It returns the guard that a client
// has announced since the last one, or 0.
func (a *age) check(f *protocol.Finding) (announced time.Duration) {
	switch now := &f.Server; {
	case !now.CountsEvictions:
		a.doubt("it has stopped counting evictions")
	case now.Commands < a.server.Commands:
		a.doubt("its statistics were reset, which can hide evictions")
	case now.Evicted != a.server.Evicted:
		a.doubt(reasonEvicted)
	case now.Copied != a.server.Copied:
		a.doubt("it has been a replica")
	case f.Asked == protocol.CheckAll && now.Lineage() != a.server.Lineage():
		a.doubt("its replication id has changed, as it does in a failover")
	}
	a.server.Commands = f.Server.Commands
	if string(f.Witness) == a.stored {
		return 0
	}
	a.stored = string(f.Witness)
	witness, _ := protocol.ParseWitness(a.stored)
	if witness.ID != a.witnessID {
		a.doubt("its data was emptied or replaced")
	}
	return witness.Guard
}

// young says why a command that was sent at that time gets no vote, or returns nil.
func (a *age) young(sent time.Time, votingAge time.Duration) *YoungError {
	left := votingAge
	if !a.doubted {
		left -= sent.Sub(a.since)
	}
	if left <= 0 {
		return nil
	}
	return &YoungError{Reason: a.reason, Left: min(left, votingAge)}
}
