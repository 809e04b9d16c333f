package chaos

import (
	"fmt"
	"time"

	"github.com/quorum/quorum/internal/chaos"
	"github.com/quorum/quorum/internal/history"
)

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
func (r *run) during(f chaos.Fault, nodes []int, meanwhile func()) {
	r.t.Helper()
	r.t.Logf("%s on nodes %v", f.Name, nodes)
	heal, err := r.Inject(f, nodes...)
	defer func() { must(r.t, heal()) }()
	must(r.t, err)
	meanwhile()
}

// strike injects a fault under a holder, and returns when the clients have recovered.
func (r *run) strike(f chaos.Fault, s scope) {
	r.t.Helper()
	r.awaitHolder()
	switch s {
	case minority:
		r.during(f, r.pick(nodeCount/2), func() {
			r.linger()
			r.awaitGrants(fmt.Sprintf("despite %q on %s", f.Name, s))
		})
	case majority:
		r.during(f, r.pick(nodeCount/2+1), r.linger)
	case allNodes:
		r.during(f, r.pick(nodeCount), r.linger)
	case rolling:
		for _, node := range r.random.Perm(nodeCount) {
			r.during(f, []int{node}, func() { time.Sleep(r.TTL / 3) })
		}
	}
	r.awaitGrants(fmt.Sprintf("after %q on %s", f.Name, s))
}

// overlap strikes with one fault while another has left the holders a bare
// majority, so that one forgetful node is enough to let a rival in.
func (r *run) overlap(first, second chaos.Fault) {
	r.t.Helper()
	r.during(first, r.pick(nodeCount/2), func() {
		r.linger()
		r.during(second, r.pick(1+r.random.IntN(nodeCount)), r.linger)
	})
	r.awaitGrants(fmt.Sprintf("after %q with %q", first.Name, second.Name))
}

// pauseHolder freezes a client until its leases have passed to others.
func (r *run) pauseHolder() {
	r.t.Helper()
	_, thaw, err := r.FreezeHolder(r.t.Context(), patience)
	must(r.t, err)
	time.Sleep(2 * r.TTL)
	must(r.t, thaw())
	r.awaitGrants("after a client's pause")
}

// killHolder kills a client and starts another in its seat.
func (r *run) killHolder() {
	r.t.Helper()
	seat := r.awaitHolder()
	c := r.seats[seat]
	dead := r.Note(history.Fault{What: "SIGKILL", Effect: history.Killed, Client: c.name})
	c.Kill()
	dead()
	c.stop()
	r.startClient(seat)
	r.awaitGrants("after a client's death")
}

// calm leaves the clients in peace. The checker excuses a wait that follows a
// fault, so it takes this long for a name that is stuck to break its bound.
func (r *run) calm() { time.Sleep(r.Guard + 2*time.Second + grantWithin + r.longestTTL) }

func oneOf[T any](r *run, choices []T) T { return choices[r.random.IntN(len(choices))] }
