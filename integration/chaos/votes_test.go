package chaos

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

func TestRefusalCostsOneVote(t *testing.T) {
	t.Parallel()
	p := startProcesses(t)
	for _, f := range p.refusals() {
		expectToCostOneVote(t, p, f, f.what)
	}
}

func TestGarbageCostsOneVote(t *testing.T) {
	t.Parallel()
	p := startProcesses(t)
	for _, reply := range garbage {
		expectToCostOneVote(t, p, fault{what: fmt.Sprintf("the reply %q", reply), inject: func(nodes []int) func() {
			for _, node := range nodes {
				p.proxies[0][node].Always("SET", testbed.Answer(reply))
			}
			return p.proxies[0].Heal
		}}, p.addresses(0)[2])
	}
}

// expectToCostOneVote spreads a fault from a minority to a majority, where the
// error must mention the cause, and then heals it.
func expectToCostOneVote(t *testing.T, p *processes, f fault, cause string) {
	t.Helper()
	locks, err := redlock.Dial(p.addresses(0), redlock.WithRestartGuard(0), redlock.WithLogger(slog.New(slog.DiscardHandler)))
	must(t, err)
	defer locks.Close()
	attempts := 0
	try := func() error {
		attempts++
		lease, err := locks.TryLock(t.Context(), fmt.Sprint(f.what, attempts))
		if err != nil {
			return err
		}
		return lease.Unlock(t.Context())
	}
	granted := func() bool { return try() == nil }
	testbed.Eventually(t, granted, "a grant before %s", f.what)

	healMinority := f.inject([]int{0, 1})
	testbed.Eventually(t, granted, "a grant despite %s on a minority", f.what)

	healThird := f.inject([]int{2})
	if err := try(); !errors.Is(err, redlock.ErrNoQuorum) || !strings.Contains(err.Error(), cause) {
		t.Errorf("with %s on a majority: %v; want ErrNoQuorum that mentions %s", f.what, err, cause)
	}

	healMinority()
	healThird()
	testbed.Eventually(t, granted, "a grant after %s", f.what)
}
