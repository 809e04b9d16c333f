package simulation

import (
	"slices"
	"strings"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/internal/history"
	"github.com/quorum/quorum/internal/memnode"
)

// A target is what a kind of fault hits.
type target int

const (
	onRoutes target = iota // between some nodes and one host, or all hosts
	onNodes
	onHost
)

type faultKind struct {
	what   string
	target target
	effect history.Effect
	// instant kinds are over as soon as they start.
	instant bool
	// revives kinds bring back a snapshot that was taken before they start.
	revives bool
}

func (k *faultKind) forgets() bool { return k.effect == history.Forgetful }

var (
	slow         = &faultKind{what: "slow network"}
	narrow       = &faultKind{what: "little bandwidth"}
	partition    = &faultKind{what: "partition"}
	holdRequests = &faultKind{what: "requests held back"}
	holdReplies  = &faultKind{what: "replies held back"}
	reset        = &faultKind{what: "connections reset", effect: history.Disconnected, instant: true}
	forget       = &faultKind{what: "connections silently forgotten", effect: history.Disconnected, instant: true}

	pause   = &faultKind{what: "nodes paused", target: onNodes}
	restart = &faultKind{what: "nodes killed and restarted empty", target: onNodes, effect: history.Forgetful}
	restore = &faultKind{what: "nodes killed and restarted from an old file", target: onNodes, effect: history.Forgetful, revives: true}
	promote = &faultKind{what: "lagging replicas promoted", target: onNodes, effect: history.Forgetful, revives: true}
	resync  = &faultKind{what: "nodes were replicas for a moment", target: onNodes, effect: history.Forgetful, instant: true, revives: true}
	flush   = &faultKind{what: "nodes flushed", target: onNodes, effect: history.Forgetful, instant: true}
	evict   = &faultKind{what: "keys evicted", target: onNodes, effect: history.Forgetful, instant: true}
	move    = &faultKind{what: "addresses moved to new servers", target: onNodes, effect: history.Forgetful}

	crash      = &faultKind{what: "client killed and replaced", target: onHost, effect: history.Killed}
	exit       = &faultKind{what: "client exits and is replaced", target: onHost, effect: history.Killed}
	closing    = &faultKind{what: "coordinator closed under its callers", target: onHost, effect: history.Killed}
	shutdown   = &faultKind{what: "coordinator shut down under its callers", target: onHost, effect: history.Killed}
	lateTimers = &faultKind{what: "client's timers stand still", target: onHost, effect: history.Paused}
)

var faultKinds = []*faultKind{
	slow, narrow, partition, holdRequests, holdReplies, reset, forget,
	pause, restart, restore, promote, resync, flush, evict, move,
	crash, exit, closing, shutdown, lateTimers,
}

// everyHost in place of a host makes a fault hit all clients.
const everyHost = -1

type fault struct {
	kind     *faultKind
	nodes    []int
	host     int           // the machine of a client, and of those that replace it
	from, to time.Duration // since the start

	lag        time.Duration // the age of the snapshot that it revives
	bandwidth  int           // in bytes a second, for narrow
	resetStats bool          // after an eviction or a flush, which hides it from INFO
}

func (s *schedule) drawFault(d dice, kind *faultKind) fault {
	f := fault{kind: kind, host: d.IntN(len(s.hosts)), from: d.upTo(s.storm)}
	someTime := func() time.Duration { return d.upTo(pick(d, s.pace/20, s.pace/2, 2*s.pace)) }
	switch {
	case kind.instant:
		f.to = f.from
	case kind == move:
		f.to = f.from + followWithin
	default:
		f.to = min(s.storm, f.from+someTime())
	}
	if kind.target == onHost {
		return f
	}
	// One node, the largest minority, the smallest majority, or any number.
	n := len(s.nodes)
	f.nodes = d.Perm(n)[:pick(d, 1, max(1, (n-1)/2), n/2+1, 1+d.IntN(n))]
	slices.Sort(f.nodes)
	if kind.target == onNodes || d.oneIn(4) {
		f.host = everyHost
	}
	f.lag, f.bandwidth = min(f.from, someTime()), pick(d, 2_000, 20_000)
	f.resetStats = (kind == evict || kind == flush) && d.oneIn(2)
	return f
}

type step struct {
	at time.Duration
	do func()
}

// steps is what a fault does, and when. Routes and clocks read the faults that
// have no steps from the schedule.
func (w *world) steps(f fault) (steps []step) {
	if f.kind.target == onHost {
		return w.hostSteps(f)
	}
	for _, node := range f.nodes {
		steps = append(steps, w.nodeSteps(f, node)...)
	}
	return steps
}

func (w *world) hostSteps(f fault) []step {
	if f.kind == lateTimers {
		return nil
	}
	strike := func() {
		c := w.clients[f.host]
		c.struck = true
		w.tell(f, c.name)
		switch f.kind {
		case crash:
			c.dead.Store(true)
			c.stop()
		case exit:
			c.stop()
		case closing, shutdown:
			c.graceful.Store(f.kind == shutdown)
			c.close()
		}
	}
	return []step{{f.from, strike}, {f.to, func() { w.launch(f.host) }}}
}

func (w *world) nodeSteps(f fault, node int) []step {
	var steps []step
	at := func(when time.Duration, do func(*memnode.Node)) {
		steps = append(steps, step{when, func() { do(w.server(node)) }})
	}
	var old memnode.Snapshot
	if f.kind.revives {
		at(f.from-f.lag, func(server *memnode.Node) { old = server.Snapshot() })
	}
	// replace kills the server, and starts what takes its place when the fault ends.
	replace := func(start func(*memnode.Node)) {
		at(f.from, (*memnode.Node).Stop)
		at(f.to, func(server *memnode.Node) {
			start(server)
			w.replicate(server)
		})
	}

	switch f.kind {
	case reset, forget:
		at(f.from, func(*memnode.Node) { w.disconnect(f, node) })
	case pause:
		at(f.from, (*memnode.Node).Pause)
		at(f.to, (*memnode.Node).Resume)
	case restart:
		replace((*memnode.Node).Restart)
	case restore:
		replace(func(server *memnode.Node) { server.RestartFrom(old) })
	case promote:
		replace(func(server *memnode.Node) { server.Promote(old) })
	case resync:
		at(f.from, func(server *memnode.Node) { server.Resync(old) })
	case flush:
		at(f.from, w.flush)
	case evict:
		at(f.from, func(server *memnode.Node) { server.Evict(func(string) bool { return !w.dice.oneIn(3) }) })
	case move:
		// Old and new clients count different servers until all have followed. That
		// is safe only while the new server is too young to vote, so it is kept young.
		var young *memnode.Node // the address may move on meanwhile
		at(f.from, func(*memnode.Node) { young = w.startServer(node, 0) })
		for when := f.to; when > f.from; when -= w.guard / 2 {
			at(when, func(*memnode.Node) { young.Flush() })
		}
	}
	if f.resetStats && !w.hidesLosses {
		at(f.from, (*memnode.Node).ResetStats)
	}
	return steps
}

func (w *world) disconnect(f fault, node int) {
	for _, c := range w.launched {
		switch r := c.routes[node]; {
		case !r.hitBy(f):
		case f.kind == reset:
			r.reset(w.dice)
		default:
			r.forget(w.dice)
		}
	}
}

func (w *world) flush(server *memnode.Node) {
	if !w.hidesLosses {
		server.Flush()
		return
	}
	// DEL shows in no part of INFO that a client reads.
	conn := server.Pool().Get()
	defer conn.Close()
	for _, key := range server.Keys() {
		if !strings.HasSuffix(key, "redlock:witness") {
			if _, err := redis.Int(conn.Do("DEL", key)); err != nil {
				w.t.Fatal(err)
			}
		}
	}
}

// tell notes a fault for the checker.
func (w *world) tell(f fault, client string) {
	told := history.Fault{
		What: f.kind.what, Effect: f.kind.effect, Nodes: f.nodes, Client: client,
		// An eviction can take the record of a name's readers and spare its key.
		Orphans: f.kind.revives || f.kind == evict,
		From:    w.start.Add(f.from), To: w.start.Add(f.to),
	}
	if f.resetStats {
		told.What += " and statistics reset"
	}
	w.told = append(w.told, told)
	if f.kind == shutdown {
		// It goes on renewing for work that has not unlocked, until its context ends.
		told.What, told.From = "shutdown gives up", told.From.Add(w.shutdownTime())
		told.To = told.From
		w.told = append(w.told, told)
	}
}

// tellOfLasting notes the faults that end no client. One on a host hits every
// client that has run there meanwhile.
func (w *world) tellOfLasting() {
	for _, f := range w.faults {
		switch {
		case f.kind.effect == history.Killed:
		case f.host == everyHost:
			w.tell(f, "")
		default:
			for _, c := range w.launched {
				if c.host == f.host && c.started <= f.to && (c.replaced == 0 || c.replaced >= f.from) {
					w.tell(f, c.name)
				}
			}
		}
	}
}
