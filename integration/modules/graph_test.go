package modules

import (
	"os/exec"
	"strings"
	"testing"
)

const root = "github.com/quorum/quorum"

// A user's build takes the highest version that any module in its graph
// requires, even one that only our tests import.
func TestTheLibraryMovesNoVersionThatOnlyAnAdapterNeeds(t *testing.T) {
	output, err := exec.CommandContext(t.Context(), "go", "mod", "graph").CombinedOutput()
	graph := string(output)
	if err != nil || !strings.Contains(graph, root+" github.com/gomodule/redigo@") {
		t.Fatalf("reading the root module's graph: %v\n%s", err, graph)
	}
	for edge := range strings.Lines(graph) {
		from, to, _ := strings.Cut(strings.TrimSpace(edge), " ")
		for _, family := range []string{
			"go.opentelemetry.io/", "github.com/prometheus/", "github.com/redis/go-redis", "github.com/go-redis/", "github.com/go-co-op/",
		} {
			if strings.HasPrefix(to, family) {
				t.Errorf("%s requires %s", from, to)
			}
		}
	}
}
