// Package deploy_test checks that can-vote.lua and the library agree, on real servers.
package deploy_test

import (
	"errors"
	"fmt"
	"log/slog"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/quorum/quorum/clock"
	"github.com/quorum/quorum/internal/protocol"
	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

const (
	prefix     = "app:"
	witnessKey = prefix + "redlock:witness"
)

var votingAge = redlock.DefaultRestartGuard + clock.DefaultDriftFactor.Drift(redlock.DefaultRestartGuard)

type node struct {
	*testing.T
	server *testbed.Server
}

func newNode(t *testing.T) node {
	t.Parallel()
	return node{t, testbed.StartServer(t)}
}

// probe runs the script as a health check does, and returns what it printed.
func (n node) probe(args ...string) (ready bool, output string) {
	n.Helper()
	if _, err := exec.LookPath("redis-cli"); err != nil {
		testbed.Unavailable(n, "redis-cli is not installed")
	}
	args = append([]string{"-p", strconv.Itoa(n.server.Port()), "-e", "--eval", "can-vote.lua"}, args...)
	out, err := exec.CommandContext(n.Context(), "redis-cli", args...).CombinedOutput()
	return err == nil, string(out)
}

func (n node) wantReady() {
	n.Helper()
	if ready, output := n.probe(",", prefix); !ready {
		n.Fatalf("not ready: %s", output)
	}
}

func (n node) wantUnready(reason string) {
	n.Helper()
	if ready, output := n.probe(",", prefix); ready || !strings.Contains(output, reason) {
		n.Fatalf("ready is %v, with %q; want a failure with %q", ready, output, reason)
	}
}

// tryLock is the one attempt of a new client.
func (n node) tryLock(opts ...redlock.Option) error {
	n.Helper()
	locks, err := redlock.Dial([]string{n.server.Addr()}, append(opts,
		redlock.WithKeyPrefix(prefix), redlock.WithNodeTimeout(3*time.Second), redlock.WithLogger(slog.New(slog.DiscardHandler)))...)
	if err != nil {
		n.Fatal(err)
	}
	defer locks.Close()
	lease, err := locks.TryLock(n.Context(), "job")
	if err != nil {
		return err
	}
	return lease.Unlock(n.Context())
}

func (n node) wantLock(want error, opts ...redlock.Option) {
	n.Helper()
	if err := n.tryLock(opts...); !errors.Is(err, want) {
		n.Fatalf("a new client got %v, want %v", err, want)
	}
}

func (n node) witness() protocol.Witness {
	n.Helper()
	w, found := protocol.ParseWitness(n.server.Get(witnessKey))
	if !found {
		n.Fatalf("the library cannot read the witness %q", n.server.Get(witnessKey))
	}
	return w
}

// The positions of a witness's times.
const since, guardUntil = 1, 5

// backdate stands in for a wait. A negative time imitates a clock that stepped back.
func (n node) backdate(field int, by time.Duration) {
	fields := strings.Fields(n.server.Get(witnessKey))
	millis, _ := strconv.ParseInt(fields[field], 10, 64)
	fields[field] = fmt.Sprint(millis - by.Milliseconds())
	n.server.Do("SET", witnessKey, strings.Join(fields, " "))
}

func (n node) wantSameWitness(want protocol.Witness) {
	n.Helper()
	if got := n.witness(); got.ID != want.ID || !got.Since.Equal(want.Since) || got.AfterLoss != want.AfterLoss {
		n.Fatalf("the witness %+v was rewritten as %+v", want, got)
	}
}

var mishaps = map[string]struct {
	strike    func(node)
	afterLoss bool // the old witness is still there, and is this server's
}{
	"a start":  {func(n node) { n.server.Restart() }, false},
	"FLUSHALL": {func(n node) { n.server.Do("FLUSHALL") }, false},
	"an old snapshot": {func(n node) {
		n.server.Do("SAVE")
		n.server.RestartFromSnapshot()
	}, false},
	"an eviction": {func(n node) {
		n.server.Do("SET", "victim", "", "EX", 3600)
		n.server.Do("CONFIG", "SET", "maxmemory-policy", "volatile-lru")
		n.server.Do("CONFIG", "SET", "maxmemory", 1)
		testbed.Eventually(n, func() bool { return n.server.Int("EXISTS", "victim") == 0 }, "an eviction")
		n.server.Do("CONFIG", "SET", "maxmemory", 0)
	}, true},
	"a promotion": {func(n node) {
		n.server.Do("REPLICAOF", "127.0.0.1", testbed.ReservePort(n))
		n.wantUnready("not a standalone master")
		n.server.Do("REPLICAOF", "NO", "ONE")
	}, true},
	"CONFIG RESETSTAT": {func(n node) { n.server.Do("CONFIG", "RESETSTAT") }, true},
	"SWAPDB": {func(n node) {
		// The other database has a witness too, so only the statistics show the swap.
		witness := n.server.Get(witnessKey)
		n.server.Do("SWAPDB", 0, 1)
		n.server.Do("SET", witnessKey, witness)
	}, true},
	"a clock that steps back": {func(n node) { n.backdate(since, -time.Hour) }, true},
	"a key of another type": {func(n node) {
		n.server.Do("DEL", witnessKey)
		n.server.Do("LPUSH", witnessKey, "x")
	}, false},
}

func TestTheScriptAndTheLibraryKeepEachOthersWitness(t *testing.T) {
	t.Parallel()
	script := func(n node) { n.wantUnready("the restart guard ends in") }
	library := func(n node) { n.wantLock(redlock.ErrWarmingUp) }
	for name, mishap := range mishaps {
		for first, order := range map[string][2]func(node){"script": {script, library}, "library": {library, script}} {
			t.Run(name+"/the "+first+" first", func(t *testing.T) {
				n := newNode(t)
				// Before 7.0, only a count of commands that has fallen shows a reset.
				n.server.Do("EVAL", "for i = 1, 1000 do redis.call('PING') end", 0)
				script(n)
				n.backdate(since, votingAge+time.Millisecond)
				n.wantReady()
				old := n.witness()

				mishap.strike(n)
				order[0](n)
				written := n.witness()
				if written.ID == old.ID || written.AfterLoss != mishap.afterLoss {
					t.Fatalf("after %+v came %+v", old, written)
				}
				order[1](n)
				n.wantSameWitness(written)

				n.backdate(since, votingAge+time.Millisecond)
				aged := n.witness()
				n.wantReady()
				n.wantLock(nil)
				n.wantSameWitness(aged)
			})
		}
	}
}

func TestAReadyNodeHasReachedTheLibrarysVotingAge(t *testing.T) {
	n := newNode(t)
	n.server.Do("FLUSHALL") // so that the library too has only the witness to go by
	n.wantUnready("the restart guard")
	n.backdate(since, votingAge-time.Second)
	// A pause of this test only makes the node older, so it cannot fail the check.
	testbed.Eventually(t, func() bool { ready, _ := n.probe(",", prefix); return ready }, "readiness")
	if age := time.Since(n.witness().Since); age < votingAge {
		t.Errorf("ready at %v, before %v", age, votingAge)
	}
	n.wantLock(nil)
}

func TestAnAnnouncedGuardIsWaitedOutUntilItLapses(t *testing.T) {
	n := newNode(t)
	n.wantLock(redlock.ErrWarmingUp, redlock.WithRestartGuard(time.Hour))
	n.server.Do("SWAPDB", 1, 2) // The script's new witness must carry the announcement on.
	n.wantUnready("the restart guard")
	n.backdate(since, time.Hour)
	n.wantUnready("the restart guard")
	n.wantLock(redlock.ErrWarmingUp)
	n.backdate(since, time.Minute)
	n.wantReady()
	n.wantLock(nil)

	n.backdate(since, -time.Hour)
	n.wantUnready("the restart guard")
	n.backdate(guardUntil, 2*time.Hour)
	n.wantReady()
	n.wantLock(nil)
}

func TestTheScriptDoesNotLengthenAShorterGuard(t *testing.T) {
	n := newNode(t)
	n.wantUnready("the restart guard")
	n.backdate(since, 5*time.Second)
	n.wantLock(nil, redlock.WithRestartGuard(4*time.Second))
}

func TestThePrefixIsOptionalAndFollowsTheComma(t *testing.T) {
	n := newNode(t)
	if ready, output := n.probe(prefix); ready || !strings.Contains(output, "usage") || len(n.server.Keys()) > 0 {
		t.Errorf("without a comma: ready is %v, with %q and the keys %q", ready, output, n.server.Keys())
	}
	if ready, _ := n.probe(); ready || n.server.Get("redlock:witness") == "" {
		t.Errorf("without a prefix: ready is %v, with the keys %q", ready, n.server.Keys())
	}
}

func TestADeadNodeIsNotReady(t *testing.T) {
	n := newNode(t)
	n.server.Kill()
	n.wantUnready("refused")
}
