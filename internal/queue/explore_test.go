package queue

import (
	"fmt"
	"hash/maphash"
	"strings"
	"testing"

	"github.com/quorum/quorum/internal/vote"
)

// TestEveryInterleavingOfASmallWorld runs real lines against three model nodes.
// Each caller locks one exclusive name once, and unlocks it. Callers arrive and
// unlock, commands run, and messages and results are heard, in every order that
// the connections allow, within these bounds:
//
//   - A process's next command reaches all nodes in one move, and so do their next
//     messages reach it, except as often as the world has skews.
//   - Time stands still while anything else can happen, except for delays and stalls.
//   - Nodes keep their data. There are no renewals, put-backs, readers or semaphores.
//
// In every state at most one caller has the name. No run loops, and each ends
// with all callers served within the world's time. Unless there was a loss, a
// stall or a crash, nobody is served before a caller that had its ticket when
// the other's party began. States are told apart by a hash of 64 bits, in which
// the nodes' numbering plays no part.
func TestEveryInterleavingOfASmallWorld(t *testing.T) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			x := explorer{scenario: s, done: map[uint64]bool{}, answers: map[[nodeCount]ballot]Answer{}}
			if err := x.visit(s.begin()); err != nil {
				t.Fatalf("%v, after:\n%s", err, x.story())
			}
			t.Logf("%d states, %d of them final; the longest run takes %d ms", len(x.done), x.ends, x.longest)
		})
	}
}

const (
	// promptly is too short for any marker or entry to lapse.
	promptly    = markerLife - 1
	afterExpiry = keyTTL + 2*markerLife
)

var scenarios = []scenario{
	{"two rivals and any skew", []int8{0, 1}, false, budget{skews: unlimited}, promptly},
	{"three rivals", []int8{0, 1, 2}, false, budget{skews: 1}, promptly},
	{"two parties and a skew", []int8{0, 1, 1}, true, budget{skews: 1, delays: 1}, promptly},
	{"two parties and a rival", []int8{2, 1, 1, 0}, true, budget{delays: 1}, promptly},
	{"a caller gives up", []int8{0, 0, 1}, true, budget{quits: 1, delays: 1}, promptly},
	{"two losses", []int8{0, 1}, false, budget{losses: 2}, promptly},
	{"a loss behind a holder", []int8{0, 1, 2}, true, budget{losses: 1}, promptly},
	{"a stall", []int8{0, 0, 1}, true, budget{stalls: 1}, markerLife + promptly},
	{"a crash", []int8{0, 1, 2}, true, budget{crashes: 1}, afterExpiry},
	{"a skew, a loss and a crash", []int8{0, 1}, false, budget{skews: 1, losses: 1, crashes: 1}, afterExpiry},
}

type scenario struct {
	name    string
	callers []int8 // the process of each
	held    bool   // the first caller has the name from the start
	budget  budget
	within  millis
}

// A budget is how often each of these can still happen in a run.
type budget struct {
	skews   int8 // one node runs a command, or is heard, ahead of the others
	delays  int8 // 10 ms pass, which closes a party
	quits   int8 // a caller gives up
	losses  int8 // a message is lost, or a command other than a release, or its reply
	stalls  int8 // a marker's life passes
	crashes int8 // a process stops for good
}

const unlimited = -1

func spend(left *int8) {
	if *left != unlimited {
		*left--
	}
}

type world struct {
	facts
	servers [nodeCount]server
	lines   [maxProcesses]*Line
}

// facts are the part of a world that is hashed as it is.
type facts struct {
	now       millis
	budget    budget
	unlucky   bool      // there was a loss, a stall or a crash
	ticketed  callerSet // wait with a ticket that a majority has known
	processes [maxProcesses]process
	lockers   [maxCallers]locker
}

func (s scenario) begin() *world {
	w := &world{facts: facts{budget: s.budget}}
	for i := range w.lockers {
		if w.lockers[i].stage = finished; i < len(s.callers) {
			w.lockers[i] = locker{process: s.callers[i]}
		}
	}
	if s.held {
		w.lockers[0].stage, w.lockers[0].token = working, 1
		for n := range w.servers {
			w.servers[n].key = value{token: 1, expiry: keyTTL}
		}
	}
	return w
}

func (w *world) hash() uint64 {
	sum := maphash.Comparable(hashSeed, w.facts)
	for n := range w.servers {
		sum += maphash.Comparable(hashSeed, w.servers[n])
	}
	return sum
}

// judge notes who waits with a ticket, and checks exclusion and order.
func (w *world) judge() error {
	var waiting callerSet
	var holders int
	for i, c := range w.lockers {
		if holders += bit(c.stage == working || c.stage == inheriting); c.id == 0 {
			continue
		}
		waiting |= 1 << i
		ticket, known := int8(w.lines[c.process].callers.find(CallerID(c.id)).ticket), 0
		for n := range w.servers {
			known += bit(ticket != 0 && w.servers[n].highest >= ticket)
		}
		if known >= vote.Quorum(nodeCount) {
			w.ticketed |= 1 << i
		}
	}
	if w.ticketed &= waiting; w.unlucky {
		w.ticketed = 0
	}
	if holders > 1 {
		return fmt.Errorf("%d callers have the name", holders)
	}
	for i := range w.lockers {
		c := &w.lockers[i]
		if c.ahead &= w.ticketed; c.stage == working && c.ahead != 0 {
			return fmt.Errorf("caller %d has overtaken the callers %04b", i, c.ahead)
		}
	}
	return nil
}

// An explorer walks a scenario's states depth first.
type explorer struct {
	scenario
	done    map[uint64]bool // false for the states of the present run
	path    []move
	answers map[[nodeCount]ballot]Answer
	ends    int
	longest millis
}

func (x *explorer) visit(w *world) error {
	if err := w.judge(); err != nil {
		return err
	}
	hash := w.hash()
	if done, seen := x.done[hash]; done {
		return nil
	} else if seen {
		return fmt.Errorf("the world loops at %d ms", w.now)
	}
	x.done[hash] = false

	moves := w.moves()
	for i, c := range w.lockers {
		if c.stage != finished && (len(moves) == 0 || w.now > x.within) {
			return fmt.Errorf("caller %d is not served within %d ms", i, x.within)
		}
	}
	x.ends, x.longest = x.ends+bit(len(moves) == 0), max(x.longest, w.now)
	next := new(world)
	for _, m := range moves {
		*next, x.path = *w, append(x.path, m)
		x.play(next, m)
		if err := x.visit(next); err != nil {
			return err
		}
		x.path = x.path[:len(x.path)-1]
	}
	x.done[hash] = true
	return nil
}

// story replays the present run, with each node's key and queue after each move.
func (x *explorer) story() string {
	var story strings.Builder
	w := x.begin()
	for _, m := range x.path {
		x.play(w, m)
		fmt.Fprintf(&story, "%5d ms %-20v", w.now, fmt.Sprint(m))
		for _, s := range w.servers {
			fmt.Fprintf(&story, " | %d %v %v", s.key.token, s.key.marker, s.queue)
		}
		story.WriteByte('\n')
	}
	return story.String()
}
