package chaos

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/chaos"
	"github.com/quorum/quorum/internal/history"
	"github.com/quorum/quorum/internal/testing/servernode"
	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
	"github.com/quorum/quorum/redlock/chaostest"
)

const (
	// fleetGuard lies between the TTLs of a fleet's clients.
	fleetGuard = 2 * processTTL
	// followWithin is how soon a running client follows an address that has moved.
	followWithin = 15 * time.Second
	// uptimeSlack covers the whole seconds in which a server gives its age.
	uptimeSlack = 2 * time.Second
)

var fleetTTLs = []time.Duration{6 * processTTL, processTTL, 2 * processTTL}

// onFleet returns a run whose clients agree on nothing but the nodes and the guard.
func onFleet(t *testing.T, guard time.Duration) *run {
	t.Helper()
	r := newRun(t, chaostest.Start(t, chaostest.WithTTL(processTTL), chaostest.WithRestartGuard(guard)))
	r.vary = func(config *clientConfig) {
		// The first clients have one TTL each, so that every run has them all.
		if config.TTL = oneOf(r, fleetTTLs); r.started < len(fleetTTLs) {
			config.TTL = fleetTTLs[r.started]
		}
		config.Drift = oneOf(r, []float64{0, 0.01, 0.1})
		config.NodeTimeout = oneOf(r, []time.Duration{0, processTTL / 4, processTTL / 2})
		config.RetryDelay = oneOf(r, []time.Duration{0, 20 * time.Millisecond, 200 * time.Millisecond})
		config.NoQueue = r.random.IntN(4) == 0
	}
	return r
}

func TestAFleetThatLosesData(t *testing.T) {
	t.Parallel()
	r := onFleet(t, fleetGuard).begin()
	for _, loss := range r.dataLosses() {
		r.lose(loss, nodeCount/2+1)
	}
	r.finish()
}

// A dataLoss is a way in which operators make nodes forget.
type dataLoss struct {
	name string
	// prepare readies a node, and returns what makes it forget.
	prepare func(node int) (strike func())
	// ripening is how long the preparation must age.
	ripening time.Duration
}

func (r *run) dataLosses() []dataLoss {
	return []dataLoss{
		{"flush", r.prepareFlush, 0},
		{"promote a lagging replica", r.prepareLaggingReplica, r.Guard + uptimeSlack},
		{"restart from an old snapshot", r.prepareSnapshot, 0},
		{"move to a new server", r.prepareRetirement, 0},
	}
}

// lose makes some nodes forget under a holder. Meanwhile one client exits, and a
// new one starts that knows nothing of the nodes' past.
func (r *run) lose(loss dataLoss, count int) {
	r.t.Helper()
	nodes := r.pick(count)
	strikes := make([]func(), nodeCount)
	// A server's first replica changes its replication id, which costs its vote too.
	r.during(forgetting("prepare to "+loss.name, func(node int) { strikes[node] = loss.prepare(node) }), nodes, func() {})
	time.Sleep(loss.ripening)
	r.awaitGrants("after the preparation to " + loss.name)

	seat := r.random.IntN(clientCount)
	r.seats[seat].stop()
	r.seats[seat] = nil
	r.awaitHolder()
	r.contest(func() { r.during(forgetting(loss.name, func(node int) { strikes[node]() }), nodes, func() {}) })
	r.startClient(seat)
	r.awaitGrants(fmt.Sprintf("after %q on nodes %v", loss.name, nodes))
}

// contest has a running rival and a new one ask for a name right after strike,
// under a lease whose TTL is above the guard. The workload alone seldom asks
// in the moment before a holder's renewal finds the loss.
func (r *run) contest(strike func()) {
	r.t.Helper()
	const name = "contested"
	dial := func() *redlock.Coordinator {
		return r.cluster.Dial(redlock.WithTTL(fleetTTLs[0]), redlock.WithoutRenewal(), redlock.WithLogger(slog.New(slog.DiscardHandler)))
	}
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	holder, running := dial(), dial()
	defer holder.Close()
	must(r.t, r.AwaitVotes(ctx))
	must(r.t, running.Ready(ctx))
	lease, err := holder.Lock(ctx, name)
	must(r.t, err)

	strike()
	var rivals sync.WaitGroup
	for _, rival := range []*redlock.Coordinator{running, dial()} {
		rivals.Go(func() {
			defer rival.Close()
			for lease.Context().Err() == nil {
				if won, err := rival.TryLock(ctx, name); err == nil {
					_ = won.Unlock(ctx)
					return
				}
				time.Sleep(r.Guard / 20)
			}
		})
	}
	rivals.Wait()
}

func forgetting(name string, inject func(node int)) chaos.Fault {
	return chaos.Fault{Name: name, Effect: history.Forgetful, Inject: func(_ *chaos.Harness, node int) (func() error, error) {
		inject(node)
		return func() error { return nil }, nil
	}}
}

func (r *run) prepareFlush(node int) func() { return func() { r.server(node).Do("FLUSHALL") } }

func (r *run) prepareSnapshot(node int) func() {
	r.server(node).Do("SAVE")
	return r.server(node).RestartFromSnapshot
}

// prepareLaggingReplica makes a replica that has the master's witness, and none
// of the locks that are taken from now on.
func (r *run) prepareLaggingReplica(node int) func() {
	master := r.server(node)
	master.Do("CONFIG", "SET", "repl-diskless-sync-delay", 0)
	replica := testbed.StartServer(r.t)
	replica.Do("REPLICAOF", "127.0.0.1", master.Port())
	testbed.Eventually(r.t, func() bool { return replica.Info("master_link_status") == "up" }, "a replica of node %d", node)
	replica.Do("REPLICAOF", "127.0.0.1", testbed.ReservePort(r.t))
	return func() {
		replica.Do("REPLICAOF", "NO", "ONE")
		master.Kill()
		r.Move(node, servernode.Node{Server: replica})
	}
}

// prepareRetirement moves an address to a new server, and ends the old one a
// little later. That is before the new one votes, as it has to be with a guard
// that is shorter than followWithin.
func (r *run) prepareRetirement(node int) func() {
	return func() {
		old, born := r.server(node), time.Now()
		fresh := testbed.StartServer(r.t)
		if time.Since(born) > r.Guard/4 {
			old.Kill() // the machine is busy, and the new server may vote soon
		}
		r.Move(node, servernode.Node{Server: fresh})
		time.Sleep(time.Until(born.Add(r.Guard / 4)))
		old.Kill()
	}
}

// moveAddresses moves a majority of the addresses to young servers, and leaves
// the old ones up. The guard lasts until the clients have followed and their
// leases on the old servers have ended. A client that stayed would then hold
// names beside one that has just started.
func moveAddresses(t *testing.T) *run {
	t.Helper()
	r := onFleet(t, followWithin+fleetTTLs[0]+time.Second).begin()
	move := forgetting("move, and keep the old server", func(node int) { r.Move(node, servernode.Node{Server: testbed.StartServer(t)}) })
	r.awaitHolder()
	r.during(move, r.pick(nodeCount/2+1), func() { time.Sleep(followWithin) })
	must(t, r.AwaitVotes(t.Context()))
	r.replaceClient()
	r.awaitGrants("after the move")
	time.Sleep(2 * grantWithin)
	return r
}

// replaceClient lets a client exit, and starts another in its seat.
func (r *run) replaceClient() {
	r.t.Helper()
	seat := r.random.IntN(clientCount)
	r.seats[seat].stop()
	r.startClient(seat)
}
