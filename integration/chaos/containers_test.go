//go:build chaos

package chaos

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/history"
	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

// containerTTL is long enough for a lease to outlast a container's restart.
const containerTTL = time.Second

func TestHealthyContainersVoteAtOnce(t *testing.T) {
	c := findCompose(t)
	for _, node := range c.nodes {
		testbed.Eventually(t, func() bool {
			time.Sleep(100 * time.Millisecond) // spares the engine
			return c.inspect(node.ID).State.Health.Status == "healthy"
		}, "%s to be healthy", node.Name)
	}
	locks, err := redlock.Dial(c.addresses(0))
	must(t, err)
	defer locks.Close()
	testbed.Eventually(t, func() bool {
		return !slices.ContainsFunc(locks.Nodes(), func(n redlock.NodeStatus) bool { return n.State == redlock.NodeConnecting })
	}, "connections")
	for _, node := range locks.Nodes() {
		if node.State != redlock.NodeVoting {
			t.Errorf("healthy, but %+v", node)
		}
	}
}

func TestContainerFaults(t *testing.T) {
	c := findCompose(t)
	r := startRun(t, c, guarded(newSeed(t), containerTTL))
	for _, s := range scopes {
		for _, f := range []fault{c.kill(), c.pause(), c.restart(), c.disconnect()} {
			r.strike(f, s)
		}
	}
	r.pauseHolder()
	r.killHolder()
	r.calm()
	r.finish()
}

// With the replica and one plain node out, a majority needs both the TLS node
// and the one with an ACL.
func TestContainersWithTLSAnACLAndAReplica(t *testing.T) {
	const plain, otherPlain, secure, restricted, replica = 0, 1, 2, 3, 4
	c := findCompose(t)
	certificates := testbed.NewCertificates(t)
	c.tls = certificates.ClientConfig()
	dir := filepath.Dir(certificates.CAFile)
	c.nodes[secure] = c.startNode("rediss://", "rediss://", []string{dir + ":" + dir},
		"--port", "0", "--tls-port", "6379", "--tls-auth-clients", "no",
		"--tls-cert-file", certificates.CertFile, "--tls-key-file", certificates.KeyFile)
	c.nodes[restricted] = c.startNode("redis://app:secret@", "redis://:admin@", nil,
		append([]string{"--requirepass", "admin", "--user", "app", "on", ">secret"}, redlock.ACLRules("")...)...)
	c.nodes[replica] = c.startNode("redis://", "redis://", nil,
		"--replicaof", c.nodes[plain].NetworkSettings.Networks[c.network].IPAddress, "6379")

	config := guarded(newSeed(t), containerTTL)
	var err error
	config.Authority, err = os.ReadFile(certificates.CAFile)
	must(t, err)
	r := startRun(t, c, config)
	always := fault{"is a replica", history.Unreachable, func([]int) func() { return func() {} }}
	r.during(always, []int{replica}, func() {
		r.during(c.pause(), []int{otherPlain}, func() {
			r.awaitGrants("from a bare majority")
			r.during(c.restart(), []int{secure, restricted}, func() {})
			r.awaitGrants("after the restart of the TLS and ACL nodes")
		})
	})
	r.finish()

	locks, err := redlock.Dial([]string{c.nodes[plain].url, c.nodes[replica].url}, redlock.WithRestartGuard(0))
	must(t, err)
	defer locks.Close()
	if _, err := locks.TryLock(t.Context(), "name"); !errors.Is(err, redlock.ErrNoQuorum) || !strings.Contains(err.Error(), "replica") {
		t.Errorf("on a master and its replica: %v; want ErrNoQuorum that names the replica", err)
	}
}
