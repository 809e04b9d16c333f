package memnode

import (
	"time"

	"github.com/alicebob/miniredis/v2"
)

// replicaUptime is how long a replica has run when it is promoted.
const replicaUptime = 24 * time.Hour

// replication is what INFO tells of a node's part in replication.
type replication struct {
	id        string
	replicas  int
	backlog   bool // it has been a replica, or has had one
	inherited bool // its data continues the history of another id
}

// A Snapshot is the strings, hashes and sorted sets of database 0 at one
// instant. Keys keep their time of expiry, so they age while it is stored. The
// zero value is empty.
type Snapshot struct {
	entries    []entry
	replicated bool
}

type entry struct {
	key     string
	expires time.Time // zero for a key that lasts
	write   func(*miniredis.Miniredis)
}

// Snapshot copies the node's data, as SAVE does. That of a stopped node is empty.
func (n *Node) Snapshot() (s Snapshot) {
	n.visit(func(p *process) {
		s.replicated = p.replication.backlog
		for _, key := range p.data.Keys() {
			e := entry{key: key, write: copyValue(p.data, key)}
			if ttl := p.data.TTL(key); ttl > 0 {
				e.expires = p.now.Add(ttl)
			}
			s.entries = append(s.entries, e)
		}
	})
	return s
}

// copyValue returns what writes the key's present value. The only error that
// miniredis has for these calls is a key of another type, which cannot occur.
func copyValue(from *miniredis.Miniredis, key string) func(*miniredis.Miniredis) {
	switch kind := from.Type(key); kind {
	case "string":
		value, _ := from.Get(key)
		return func(to *miniredis.Miniredis) { _ = to.Set(key, value) }
	case "hash":
		var pairs []string
		fields, _ := from.HKeys(key)
		for _, field := range fields {
			pairs = append(pairs, field, from.HGet(key, field))
		}
		return func(to *miniredis.Miniredis) { to.HSet(key, pairs...) }
	case "zset":
		members, _ := from.ZMembers(key)
		scores, _ := from.ZMScore(key, members...)
		return func(to *miniredis.Miniredis) {
			for i, member := range members {
				_, _ = to.ZAdd(key, scores[i], member)
			}
		}
	default:
		panic("memnode: a snapshot cannot hold the " + kind + " at " + key)
	}
}

func (p *process) load(s Snapshot) {
	p.data.FlushAll()
	for _, e := range s.entries {
		switch {
		case e.expires.IsZero():
			e.write(p.data)
		case e.expires.After(p.now):
			e.write(p.data)
			p.data.SetTTL(e.key, e.expires.Sub(p.now))
		}
	}
}

// AttachReplica makes the node report one more replica until it restarts. As in
// Redis, the first replica gives it a new replication id.
func (n *Node) AttachReplica() {
	n.visit(func(p *process) {
		if !p.replication.backlog {
			p.replication = replication{id: newID(), backlog: true}
		}
		p.replication.replicas++
	})
}

// RestartFrom is Restart with an old file on the disk.
func (n *Node) RestartFrom(s Snapshot) {
	p := start(n.config, 0)
	p.load(s)
	// Redis 7 goes on with the history of replication that the file records.
	p.replication.backlog, p.replication.inherited = s.replicated, s.replicated
	n.replace(p)
}

// Promote puts a replica that has got only as far as s behind the node's
// address. Connections break, and the new server has run for a long time.
func (n *Node) Promote(s Snapshot) {
	p := start(n.config, replicaUptime)
	p.follow(s)
	n.replace(p)
}

// Resync makes the node, for an instant, the replica of a server that holds s.
// It keeps its run id and its connections.
func (n *Node) Resync(s Snapshot) { n.visit(func(p *process) { p.follow(s) }) }

// follow is REPLICAOF a server that holds s, and then REPLICAOF NO ONE.
func (p *process) follow(s Snapshot) {
	p.load(s)
	p.replication = replication{id: newID(), replicas: p.replication.replicas, backlog: true, inherited: true}
	p.stats.calls["REPLICAOF"] += 2
	p.stats.copied++
}
