package recipes

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quorum/quorum/internal/testing/testbed"
)

func TestNodesAndHistoryComeFromTheEnvironment(t *testing.T) {
	servers, history := testbed.Start(t, 3), filepath.Join(t.TempDir(), "history")
	t.Setenv("REDLOCK_HISTORY", history)
	runs := 0
	work = func(context.Context) error {
		runs++
		return nil
	}
	t.Setenv("REDLOCK_NODES", strings.Join(servers.Addrs(), ", ")+",")
	check(t, invoiceOnPastedNodes(t.Context()))
	t.Setenv("REDLOCK_NODES", strings.Join(servers.Addrs(), ","))
	check(t, invoiceOnRecord(t.Context()))
	if recorded := string(must(os.ReadFile(history))); runs != 2 || !strings.Contains(recorded, "invoice:42") {
		t.Errorf("the work ran %d times, and the history is %q", runs, recorded)
	}
}
