package node

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/quorum/quorum/internal/protocol"
)

const (
	// maxYields bounds how long posts wait for other goroutines, which may be busy ones.
	maxYields = 4
	// maxSharedKeys bounds the bytes of a batch that each node keeps a copy of.
	maxSharedKeys = 2 * maxBatch

	everyNode = -1
)

// A post is a command for one node, or for every node.
type post struct {
	command *protocol.Command
	round   *Round // nil if nobody needs the reply
	node    int
}

// The dispatcher gathers the posts of all callers and hands them to the links,
// in the order in which they came. Nodes that keep up get the same batches, so
// it packs each batch once for all of them. It does no I/O, and has a goroutine
// only while it has posts.
type dispatcher struct {
	cluster *Cluster
	waking  atomic.Int32

	mu      sync.Mutex
	posts   []post
	running bool

	// Only the running goroutine uses these.
	packer *protocol.Packer
	shared load
	taken  []post
}

func (d *dispatcher) add(p post) {
	d.mu.Lock()
	d.posts = append(d.posts, p)
	d.startAndUnlock()
}

// beginWaking keeps the posts back until endWaking, unless they fill a batch.
// Callers that a reply wakes are likely to post again, and a batch costs the nodes
// as much as dozens of calls. So a reader counts as waking while it wakes
// callers, and each of those until it runs. Neither waits for the network or runs
// a listener meanwhile, and without new batches the replies run out, so the count
// is sure to return to zero.
func (d *dispatcher) beginWaking() { d.waking.Add(1) }

func (d *dispatcher) endWaking() {
	if d.waking.Add(-1) == 0 {
		d.mu.Lock()
		d.startAndUnlock()
	}
}

func (d *dispatcher) isDue() bool {
	return len(d.posts) >= maxBatch || len(d.posts) > 0 && d.waking.Load() == 0
}

func (d *dispatcher) startAndUnlock() {
	start := !d.running && d.isDue()
	d.running = d.running || start
	d.mu.Unlock()
	if start {
		go d.run()
	}
}

func (d *dispatcher) isIdle() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return !d.running && len(d.posts) == 0
}

func (d *dispatcher) run() {
	for d.take() {
		for posts := range slices.Chunk(d.taken, maxBatch) {
			d.dispatch(posts)
		}
		clear(d.taken)
	}
	if d.cluster.closing.Load() {
		d.cluster.signalChange()
	}
}

// take moves the posts to taken, or else reports false and ends the run.
func (d *dispatcher) take() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	// Callers that are ready to run get to join, while more keep coming.
	for yields, seen := 0, 0; yields < maxYields && seen < len(d.posts) && len(d.posts) < maxBatch && d.isDue(); yields++ {
		seen = len(d.posts)
		d.mu.Unlock()
		runtime.Gosched()
		d.mu.Lock()
	}
	if d.running = d.isDue(); d.running {
		d.taken, d.posts = d.posts, d.taken[:0]
	}
	return d.running
}

func (d *dispatcher) dispatch(posts []post) {
	shared := d.pack(posts)
	for _, l := range d.cluster.links {
		if absences := l.accept(posts, shared, d.packer); absences != nil {
			// Counting can run a listener, for which no post may wait.
			go l.excuse(absences)
		}
	}
	clear(d.shared.calls)
}

// pack returns nil if the posts are not one batch that every node could be sent.
func (d *dispatcher) pack(posts []post) *load {
	d.shared = load{calls: d.shared.calls[:0]}
	d.packer.Begin()
	for _, p := range posts {
		c := call{command: p.command, round: p.round}
		if d.shared.add(c); p.node != everyNode || c.isWithdrawn() || d.shared.keys > maxSharedKeys {
			return nil
		}
		d.packer.Add(p.command)
	}
	return &d.shared
}
