package simulation

import (
	"cmp"
	"slices"
	"time"

	"github.com/quorum/quorum/internal/history"
)

type step struct {
	at time.Duration
	do func()
}

func (w *world) steps() []step {
	var steps []step
	for _, f := range w.faults {
		steps = append(steps, step{f.from, func() { w.inject(f) }}, step{f.to, func() { w.heal(f) }})
	}
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })
	return steps
}

// inject starts a fault. Routes and clocks read theirs from the schedule.
func (w *world) inject(f fault) {
	w.injected = append(w.injected, w.describe(f))
	for _, node := range f.nodes {
		switch server := w.servers[node]; f.kind {
		case pause:
			server.Pause()
		case restart:
			server.Stop()
		case evict:
			server.Evict(func(string) bool { return !w.dice.oneIn(3) })
		case reset:
			for _, c := range w.clients {
				if c.routes[node].hitBy(f) {
					c.routes[node].reset(w.dice)
				}
			}
		}
	}
	switch f.kind {
	case crash:
		w.clients[f.host].dead.Store(true)
		w.clients[f.host].stop()
	case shutdown:
		w.clients[f.host].close()
	}
}

func (w *world) heal(f fault) {
	for _, node := range f.nodes {
		switch f.kind {
		case pause:
			w.servers[node].Resume()
		case restart:
			w.servers[node].Restart()
		}
	}
	if f.kind == crash || f.kind == shutdown {
		w.clients[f.host].stop()
		w.launch(f.host)
	}
}

// describe tells the checker of a fault.
func (w *world) describe(f fault) history.Fault {
	told := history.Fault{What: string(f.kind), Nodes: f.nodes, From: w.start.Add(f.from), To: w.start.Add(f.to)}
	if f.host != everyHost {
		told.Client = w.clients[f.host].name
	}
	switch f.kind {
	case restart:
		told.Effect = history.Forgetful
	case evict:
		// A client counts the guard from when it sees evictions, and a new
		// client from when it starts.
		told.Effect, told.To = history.Forgetful, w.start.Add(max(f.from+probeInterval, w.storm))
	case crash, shutdown:
		told.Effect = history.Killed
	case lateTimers:
		told.Effect = history.Paused
	}
	return told
}
