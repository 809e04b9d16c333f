package chaos

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/quorum/quorum/internal/chaos"
	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
	"github.com/quorum/quorum/redlock/chaostest"
)

func TestRefusalCostsOneVote(t *testing.T) {
	t.Parallel()
	cluster := chaostest.Start(t, chaostest.WithRestartGuard(0))
	for _, f := range newRun(t, cluster).refusals() {
		expectToCostOneVote(t, cluster, f, f.Name)
	}
}

func TestGarbageCostsOneVote(t *testing.T) {
	t.Parallel()
	cluster := chaostest.Start(t, chaostest.WithRestartGuard(0))
	for _, reply := range garbage {
		f := chaos.Fault{Name: fmt.Sprintf("the reply %q", reply), Inject: func(h *chaos.Harness, node int) (func() error, error) {
			h.EachProxy(node, func(proxy *testbed.Proxy) { proxy.Always("SET", testbed.Answer(reply)) })
			return func() error { h.EachProxy(node, (*testbed.Proxy).Heal); return nil }, nil
		}}
		expectToCostOneVote(t, cluster, f, strings.TrimPrefix(cluster.URLs()[2], "redis://"))
	}
}

// expectToCostOneVote spreads a fault from a minority to a majority, where the
// error must mention the cause, and then heals it.
func expectToCostOneVote(t *testing.T, cluster *chaostest.Cluster, f chaos.Fault, cause string) {
	t.Helper()
	locks := cluster.Dial(redlock.WithLogger(slog.New(slog.DiscardHandler)))
	defer locks.Close()
	attempts := 0
	try := func() error {
		attempts++
		lease, err := locks.TryLock(t.Context(), fmt.Sprint(f.Name, attempts))
		if err != nil {
			return err
		}
		return lease.Unlock(t.Context())
	}
	granted := func() bool { return try() == nil }
	testbed.Eventually(t, granted, "a grant before %s", f.Name)

	healMinority, err := chaos.Of(cluster).Inject(f, 0, 1)
	must(t, err)
	testbed.Eventually(t, granted, "a grant despite %s on a minority", f.Name)

	healThird, err := chaos.Of(cluster).Inject(f, 2)
	must(t, err)
	if err := try(); !errors.Is(err, redlock.ErrNoQuorum) || !strings.Contains(err.Error(), cause) {
		t.Errorf("with %s on a majority: %v; want ErrNoQuorum that mentions %s", f.Name, err, cause)
	}

	must(t, errors.Join(healMinority(), healThird()))
	testbed.Eventually(t, granted, "a grant after %s", f.Name)
}
