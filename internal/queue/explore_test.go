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
	promptly     = markerLife - 1
	afterRefresh = entryLife/refreshesPerLife + 2*markerLife
	afterExpiry  = keyTTL + 2*markerLife
)

var scenarios = []scenario{
	{"two rivals and any skew", []int8{0, 1}, false, budget{skews: unlimited}, promptly},
	{"three rivals", []int8{0, 1, 2}, false, budget{skews: 1}, promptly},
	{"two parties and a skew", []int8{0, 1, 1}, true, budget{skews: 1, delays: 1}, promptly},
	{"two parties and a rival", []int8{2, 1, 1, 0}, true, budget{delays: 1}, promptly},
	{"a caller gives up", []int8{0, 0, 1}, true, budget{quits: 1, delays: 1}, promptly},
	{"two losses", []int8{0, 1}, false, budget{losses: 2}, promptly},
	{"two losses behind a holder", []int8{0, 1, 2}, true, budget{losses: 2}, afterRefresh},
	{"a stall", []int8{0, 0, 1}, true, budget{stalls: 1}, afterRefresh},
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

// A move is one thing that can happen next, to a process or a caller.
type move struct {
	what string
	who  int8
	node int
}

const allNodes = -1

// moves returns what happens by itself, and then what the budget allows.
func (w *world) moves() (moves []move) {
	offer := func(possible bool, what string, who int8, node int) {
		if possible {
			moves = append(moves, move{what, who, node})
		}
	}
	var mishaps []move
	allow := func(left int8, what string, who int8, node int) {
		if left != 0 {
			mishaps = append(mishaps, move{what, who, node})
		}
	}

	var arriving, busy [maxProcesses]bool
	for i := range int8(maxCallers) {
		c := &w.lockers[i]
		offer(c.stage == absent && !arriving[c.process], "arrive", i, allNodes)
		offer(c.outcome != vote.Pending || c.stage == inheriting, "report", i, allNodes)
		offer(c.stage == working, "unlock", i, allNodes)
		if absent < c.stage && c.stage < working {
			allow(w.budget.quits, "give up", i, allNodes)
		}
		arriving[c.process] = arriving[c.process] || c.stage == absent
		busy[c.process] = busy[c.process] || c.stage != absent && c.stage != finished
	}
	var timed bool
	for p := range int8(maxProcesses) {
		var commands, messages bool
		for n := range w.servers {
			if next := w.servers[n].commands[p][0]; next.verb != 0 {
				commands = true
				allow(w.budget.skews, "run", p, n)
				if next.verb != verbRelease {
					allow(w.budget.losses, "lose command", p, n)
				}
				if next.awaited {
					allow(w.budget.losses, "lose reply", p, n)
				}
			}
			if !w.servers[n].messages[p].isEmpty() {
				messages = true
				allow(w.budget.skews, "hear", p, n)
				allow(w.budget.losses, "lose message", p, n)
			}
		}
		offer(commands, "run", p, allNodes)
		offer(messages, "hear", p, allNodes)
		offer(w.processes[p].replies != [nodeCount]ballot{}, "answer", p, allNodes)
		at, set := w.deadline(p)
		offer(set && at <= w.now, "tick", p, allNodes)
		if timed = timed || set; busy[p] {
			allow(w.budget.crashes, "crash", p, allNodes)
		}
	}
	if offer(len(moves) == 0 && timed, "sleep", 0, allNodes); len(moves) == 0 {
		return nil
	}
	allow(w.budget.delays, "delay", 0, allNodes)
	allow(w.budget.stalls, "stall", 0, allNodes)
	return append(moves, mishaps...)
}

func (w *world) deadline(p int8) (at millis, set bool) {
	if w.lines[p] == nil || w.lines[p].Deadline().IsZero() {
		return 0, false
	}
	return millisAt(w.lines[p].Deadline()), true
}

func (x *explorer) play(w *world, m move) {
	switch m.what {
	case "arrive":
		w.arrive(m.who)
	case "report":
		w.report(m.who)
	case "unlock":
		w.unlock(m.who)
	case "give up":
		w.budget.quits--
		w.giveUp(m.who)
	case "answer":
		w.step(m.who, Answered{w.lines[m.who].question.number, x.answerTo(w.processes[m.who].replies)})
	case "tick":
		w.step(m.who, Tick{})
	case "run", "hear":
		w.deliver(m)
	case "lose command", "lose reply", "lose message":
		w.lose(m)
	case "crash":
		w.budget.crashes, w.unlucky = w.budget.crashes-1, true
		w.crash(m.who)
	case "delay":
		w.budget.delays--
		w.setTime(w.now + 10)
	case "stall":
		w.budget.stalls, w.unlucky = w.budget.stalls-1, true
		w.setTime(w.now + markerLife)
	case "sleep":
		next := x.within + 1
		for p := range int8(maxProcesses) {
			if at, set := w.deadline(p); set {
				next = min(next, at)
			}
		}
		w.setTime(next)
	}
}

func (w *world) deliver(m move) {
	if m.node != allNodes {
		spend(&w.budget.skews)
	}
	for n := range w.servers {
		switch s := &w.servers[n]; {
		case m.node != allNodes && m.node != n:
		case m.what == "run" && !s.commands[m.who].isEmpty():
			c := s.commands[m.who].pop()
			w.count(n, m.who, c, s.run(w.now, m.who, c))
		case m.what == "hear" && !s.messages[m.who].isEmpty():
			var event Event = Alerted{markerLife.duration()}
			if s.messages[m.who].pop() == messageCall {
				event = Called{Node: n}
			}
			w.step(m.who, event)
		}
	}
}

func (w *world) lose(m move) {
	w.budget.losses, w.unlucky = w.budget.losses-1, true
	s := &w.servers[m.node]
	if m.what == "lose message" {
		s.messages[m.who].pop()
		return
	}
	c := s.commands[m.who].pop()
	if m.what == "lose reply" {
		s.run(w.now, m.who, c)
	}
	w.count(m.node, m.who, c, ballot{cast: true, vote: vote.Abstain})
}

func (w *world) setTime(now millis) {
	w.now = now
	for n := range w.servers {
		if s := &w.servers[n]; s.key.expiry <= now {
			s.key = value{}
		}
	}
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
