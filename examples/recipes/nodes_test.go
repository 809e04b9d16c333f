package recipes

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

type container struct {
	Args  []string
	Probe struct{ Exec struct{ Command []string } } `yaml:"readinessProbe"`
}

// nodeContainer reads the manifest's container, with the secret and the mount resolved.
func nodeContainer(t *testing.T, password string) container {
	manifest := strings.NewReplacer("$(REDISCLI_AUTH)", password, "/probe/", "../../deploy/").Replace(string(must(os.ReadFile("nodes.yaml"))))
	for decoder := yaml.NewDecoder(strings.NewReader(manifest)); ; {
		var object struct {
			Kind string
			Spec struct {
				Template struct {
					Spec struct{ Containers []container }
				}
			}
		}
		check(t, decoder.Decode(&object))
		if object.Kind == "StatefulSet" {
			return object.Spec.Template.Spec.Containers[0]
		}
	}
}

func TestAPodIsReadyOnlyOnceItsNodeCanVote(t *testing.T) {
	t.Parallel()
	const password = "secret"
	node := nodeContainer(t, password)
	started := time.Now()
	server := testbed.StartServer(t, testbed.Password(password), testbed.Args(node.Args[1:]...))
	command := node.Probe.Exec.Command
	testbed.Eventually(t, func() bool {
		time.Sleep(250 * time.Millisecond)
		probe := exec.CommandContext(t.Context(), command[0], append([]string{"-p", strconv.Itoa(server.Port())}, command[1:]...)...)
		probe.Env = append(os.Environ(), "REDISCLI_AUTH="+password)
		return probe.Run() == nil
	}, "the probe to pass")
	if age := time.Since(started); age < 10*time.Second {
		t.Errorf("the probe passed after %v, within the restart guard", age)
	}

	locks := must(redlock.Dial([]string{"redis://:" + password + "@" + server.Addr()}, redlock.WithNodeTimeout(3*time.Second)))
	defer locks.Close()
	if _, err := locks.TryLock(t.Context(), "a"); err != nil {
		t.Errorf("the pod is ready, but: %v", err)
	}
}
