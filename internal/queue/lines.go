// Package queue serves the callers that wait for a name in order of arrival,
// within and across processes, without polling.
//
// The callers of one process stand in a local line, each with a ticket drawn
// from the nodes. The line has a single entry in each node's queue, under the
// ticket of its first caller, so that a thousand callers cost the nodes no more
// than one, and a frozen process holds the others up only once.
//
// A queue only decides who tries next. Exclusion never depends on it.
package queue

import (
	"encoding/hex"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/quorum/quorum/internal/node"
	"github.com/quorum/quorum/internal/script"
	"github.com/quorum/quorum/internal/token"
)

// Config sets the pace of all lines.
type Config struct {
	// Life is how long an entry lasts on a node unless it is refreshed.
	Life time.Duration
	// RetryDelay is the longest pause between polls when no message will come.
	RetryDelay time.Duration
}

// Lines holds a line for each key that a coordinator's callers wait for.
type Lines struct {
	Config
	nodes      *node.Cluster
	waiter     string // how the nodes know this coordinator
	closed     chan struct{}
	consulting chan struct{} // an element for each open consultation
	goroutines sync.WaitGroup
	count      atomic.Int32 // len(lines), for the uncontended path

	mu         sync.Mutex // also guards every line and place
	lines      map[string]*line
	subscribed bool
	hearing    int // nodes whose messages arrive
}

// New returns lines that cost nothing until somebody joins one.
func New(nodes *node.Cluster, config Config) *Lines {
	id := uuid.New()
	return &Lines{
		Config: config, nodes: nodes, waiter: hex.EncodeToString(id[:]),
		closed: make(chan struct{}), consulting: make(chan struct{}, maxConsulting), lines: map[string]*line{},
	}
}

// Busy reports whether callers of the same mode are waiting their turn for key,
// so that an attempt out of turn could only fail or jump the queue.
func (ls *Lines) Busy(key string, mode token.Mode) bool {
	if ls.count.Load() == 0 {
		return false
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.lines[key]
	return l != nil && l.trouble == nil && l.places.Len() > l.serving && placeOf(l.places.Back()).mode == mode
}

// Join puts a caller at the end of key's line. The caller must Leave.
func (ls *Lines) Join(key string, mode token.Mode) *Place {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.lines[key]
	if l == nil {
		l = newLine(ls, key)
		if !ls.isClosed() {
			ls.start(l)
		}
	}
	return l.join(mode)
}

func (ls *Lines) start(l *line) {
	if !ls.subscribed {
		ls.subscribed = true
		ls.nodes.Subscribe(ls.nodes.SidePrefix+"wake:"+ls.waiter, ls)
	}
	ls.lines[l.key] = l
	ls.count.Add(1)
	ls.goroutines.Go(l.run)
}

// Subscribed makes the lines ask again whenever a message may have been missed.
func (ls *Lines) Subscribed(_ int, hearing bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	wasDeaf := ls.deaf()
	if hearing {
		ls.hearing++
	} else {
		ls.hearing--
	}
	if hearing || ls.deaf() != wasDeaf {
		for _, l := range ls.lines {
			l.askWithin(settleTime)
		}
	}
}

func (ls *Lines) deaf() bool { return ls.hearing < ls.nodes.Quorum() }

// Message takes "<slot>:<key>", which calls a line, or "!:<key>", which says
// that one ahead of it was called and may not answer.
func (ls *Lines) Message(from int, text string) {
	detail, key, _ := strings.Cut(text, ":")
	ls.mu.Lock()
	defer ls.mu.Unlock()
	switch l := ls.lines[key]; {
	case l == nil:
	case detail == "!":
		l.askWithin(script.MarkerLife)
	default:
		l.called(from, detail)
	}
}

// Close ends all waits and takes the lines out of the nodes' queues.
func (ls *Lines) Close() {
	ls.mu.Lock()
	close(ls.closed)
	for _, l := range ls.lines {
		l.signal()
	}
	ls.mu.Unlock()
	ls.goroutines.Wait()
}

func (ls *Lines) isClosed() bool {
	select {
	case <-ls.closed:
		return true
	default:
		return false
	}
}
