package queue

import "github.com/quorum/quorum/internal/vote"

// A move is one thing that can happen next, to a process or a caller.
type move struct {
	what string
	who  int8
	node int
}

const allNodes = -1

// moves returns what happens by itself, and then what the budget allows.
func (w *world) moves() (moves []move) {
	offer := func(possible bool, what string, who int8) {
		if possible {
			moves = append(moves, move{what, who, allNodes})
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
		offer(c.stage == absent && !arriving[c.process], "arrive", i)
		offer(c.outcome != vote.Pending || c.stage == inheriting, "report", i)
		offer(c.stage == working, "unlock", i)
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
		offer(commands, "run", p)
		offer(messages, "hear", p)
		offer(w.processes[p].replies != [nodeCount]ballot{}, "answer", p)
		at, set := w.deadline(p)
		offer(set && at <= w.now, "tick", p)
		if timed = timed || set; busy[p] {
			allow(w.budget.crashes, "crash", p, allNodes)
		}
	}
	if offer(len(moves) == 0 && timed, "sleep", 0); len(moves) == 0 {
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
