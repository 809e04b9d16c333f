package chaos

import (
	"fmt"
	"time"

	"github.com/quorum/quorum/internal/history"
)

// A fault is something that can befall any set of nodes.
type fault struct {
	what   string
	effect history.Effect
	inject func(nodes []int) (heal func())
}

// A scope is how much of the cluster a fault strikes.
type scope string

const (
	minority scope = "a minority"
	majority scope = "a majority"
	allNodes scope = "all nodes"
	rolling  scope = "one node after another"
)

var scopes = []scope{minority, majority, allNodes, rolling}

// during keeps a fault on some nodes for as long as meanwhile runs.
func (r *run) during(f fault, nodes []int, meanwhile func()) {
	entry := len(r.faults)
	r.faults = append(r.faults, history.Fault{What: f.what, Effect: f.effect, Nodes: nodes, From: time.Now()})
	heal := f.inject(nodes)
	defer func() { // also after a failure, for the nodes may outlive the test
		heal()
		r.faults[entry].To = time.Now()
	}()
	meanwhile()
}

// strike injects a fault under a holder, and returns when the clients have recovered.
func (r *run) strike(f fault, s scope) {
	r.t.Helper()
	r.awaitHolder()
	switch s {
	case minority:
		r.during(f, r.pick(nodeCount/2), func() {
			r.linger()
			r.awaitGrants(fmt.Sprintf("despite %q on %s", f.what, s))
		})
	case majority:
		r.during(f, r.pick(nodeCount/2+1), r.linger)
	case allNodes:
		r.during(f, r.pick(nodeCount), r.linger)
	case rolling:
		for _, node := range r.random.Perm(nodeCount) {
			r.during(f, []int{node}, func() { time.Sleep(r.config.TTL / 3) })
		}
	}
	r.awaitGrants(fmt.Sprintf("after %q on %s", f.what, s))
}

// overlap strikes with one fault while another has left the holders a bare
// majority, so that one forgetful node is enough to let a rival in.
func (r *run) overlap(first, second fault) {
	r.t.Helper()
	r.during(first, r.pick(nodeCount/2), func() {
		r.linger()
		r.during(second, r.pick(1+r.random.IntN(nodeCount)), r.linger)
	})
	r.awaitGrants(fmt.Sprintf("after %q with %q", first.what, second.what))
}

// pauseHolder freezes a client until its leases have passed to others.
func (r *run) pauseHolder() {
	r.t.Helper()
	c, from := r.seats[r.awaitHolder()], time.Now()
	c.Pause()
	time.Sleep(2 * r.config.TTL)
	c.Resume()
	r.faults = append(r.faults, history.Fault{What: "SIGSTOP", Effect: history.Paused, Client: c.name, From: from, To: time.Now()})
	r.awaitGrants("after a client's pause")
}

// killHolder kills a client and starts another in its seat.
func (r *run) killHolder() {
	r.t.Helper()
	seat := r.awaitHolder()
	c, from := r.seats[seat], time.Now()
	c.Kill()
	r.faults = append(r.faults, history.Fault{What: "SIGKILL", Effect: history.Killed, Client: c.name, From: from, To: time.Now()})
	c.stop()
	r.startClient(seat)
	r.awaitGrants("after a client's death")
}

// calm leaves the clients in peace. The checker excuses a wait that follows a
// fault, so it takes this long for a name that is stuck to break its bound.
func (r *run) calm() { time.Sleep(r.config.Guard + 2*time.Second + grantWithin + r.config.TTL) }

func oneOf[T any](r *run, choices []T) T { return choices[r.random.IntN(len(choices))] }
