package integration_test

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/quorum/quorum/internal/testing/testbed"
)

func TestTheDoctorAndTheLibraryAgreeOnEveryServer(t *testing.T) {
	t.Parallel()
	tool := filepath.Join(t.TempDir(), "redlock")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", tool, "../cmd/redlock").CombinedOutput(); err != nil {
		t.Fatalf("building the tool: %v\n%s", err, out)
	}
	for name, tc := range map[string]struct {
		disguise func(testbed.Proxies)
		votes    bool
	}{
		"no disguise":              {func(testbed.Proxies) {}, true},
		"old Redis Enterprise":     {asOldEnterprise, true},
		"sharded Redis Enterprise": {asShardedEnterprise, false},
		"Garnet":                   {asGarnet, false},
		"Garnet with scripts":      {asGarnetWithScripts, false},
		"an active KeyDB replica":  {asActiveKeyDB, false},
		"Dragonfly":                {asDragonfly, false},
		"Kvrocks":                  {asKvrocks, false},
		"no count of evictions":    {func(proxies testbed.Proxies) { imitate(proxies, withoutField("evicted_keys")) }, false},
		"no INFO": {func(proxies testbed.Proxies) {
			proxies[0].Always("INFO", testbed.Answer("-ERR unknown command 'INFO'\r\n"))
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			proxies := parallelOn(t, 1).Proxies()
			tc.disguise(proxies)
			doctor := exec.Command(tool, "doctor", "--json", "--nodes", proxies[0].Addr(), "--restart-guard", shortGuard.String(), "--connect-timeout", patience.String())
			doctor.Env = []string{}
			out, _ := doctor.Output() // The report says more than the exit status.
			type finding struct{ Problem, Fix string }
			var report struct {
				Usable   int
				Findings []finding
			}
			must(t, json.Unmarshal(out, &report))

			err := open(t, proxies.Addrs(), shortlyGuarded...).Ready(within(t, patience))
			if (err == nil) != tc.votes || (report.Usable == 1) != tc.votes {
				t.Fatalf("want a vote: %v; the library says %v, and the doctor %s", tc.votes, err, out)
			}
			if err != nil && !slices.ContainsFunc(report.Findings, func(f finding) bool { return strings.Contains(err.Error(), f.Problem+": "+f.Fix) }) {
				t.Errorf("the library's reason is %v, and the doctor's %s", err, out)
			}
		})
	}
}
