//go:build chaos

package chaos

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gomodule/redigo/redis"
	"github.com/ory/dockertest/v3"
	"github.com/ory/dockertest/v3/docker"

	"github.com/quorum/quorum/internal/chaos"
	"github.com/quorum/quorum/internal/history"
	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
	"github.com/quorum/quorum/redlock/chaostest"
)

const (
	composeFile = "../../docker-compose.yml"
	// containerTTL is long enough for a lease to outlast a container's restart.
	containerTTL = time.Second
)

func inspect(t *testing.T, node chaos.Node) *docker.Container {
	t.Helper()
	c := node.(*chaos.Container)
	details, err := c.Client.InspectContainer(c.ID)
	must(t, err)
	return details
}

func TestHealthyContainersVoteAtOnce(t *testing.T) {
	project, err := chaos.Compose(t.Context(), composeFile)
	must(t, err)
	defer func() { must(t, project.Close()) }()
	var addresses []string
	for _, node := range project.Nodes {
		testbed.Eventually(t, func() bool {
			time.Sleep(100 * time.Millisecond) // spares the engine
			return inspect(t, node).State.Health.Status == "healthy"
		}, "%s to be healthy", node.Addr())
		addresses = append(addresses, node.Addr())
	}
	locks, err := redlock.Dial(addresses)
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

// The ports of docker-compose.yml are fixed, so of its tests only this is parallel.
func TestContainerFaults(t *testing.T) {
	t.Parallel()
	r := newRun(t, chaostest.Compose(t, composeFile, paced(containerTTL)...)).begin()
	network := inspect(t, r.Node(0)).HostConfig.NetworkMode
	disconnect := chaos.Fault{Name: "disconnect", Effect: history.Unreachable, Inject: func(h *chaos.Harness, node int) (func() error, error) {
		c := h.Node(node).(*chaos.Container)
		change := func(call func(string, docker.NetworkConnectionOptions) error) error {
			return chaos.ChangeEndpoint(func() error { return call(network, docker.NetworkConnectionOptions{Container: c.ID}) })
		}
		return func() error { return change(c.Client.ConnectNetwork) }, change(c.Client.DisconnectNetwork)
	}}
	for _, s := range scopes {
		for _, f := range slices.Concat(crashes, []chaos.Fault{disconnect}) {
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
	r := newRun(t, chaostest.Compose(t, composeFile, paced(containerTTL)...))
	certificates := testbed.NewCertificates(t)
	dir := filepath.Dir(certificates.CAFile)
	r.replaceContainer(secure, []redis.DialOption{redis.DialUseTLS(true), redis.DialTLSConfig(certificates.ClientConfig())}, []string{dir + ":" + dir},
		"--port", "0", "--tls-port", "6379", "--tls-auth-clients", "no",
		"--tls-cert-file", certificates.CertFile, "--tls-key-file", certificates.KeyFile)
	r.replaceContainer(restricted, []redis.DialOption{redis.DialPassword("admin")}, nil,
		append([]string{"--requirepass", "admin", "--user", "app", "on", ">secret"}, redlock.ACLRules("")...)...)
	master := inspect(t, r.Node(plain))
	r.replaceContainer(replica, nil, nil, "--replicaof", master.NetworkSettings.Networks[master.HostConfig.NetworkMode].IPAddress, "6379")

	authority, err := os.ReadFile(certificates.CAFile)
	must(t, err)
	r.vary = func(config *clientConfig) {
		config.Authority = authority
		config.Nodes[secure] = strings.Replace(config.Nodes[secure], "redis://", "rediss://", 1)
		config.Nodes[restricted] = strings.Replace(config.Nodes[restricted], "redis://", "redis://app:secret@", 1)
	}
	r.Note(history.Fault{What: "is a replica", Effect: history.Unreachable, Nodes: []int{replica}})
	r.begin().during(chaos.Pause, []int{otherPlain}, func() {
		r.awaitGrants("from a bare majority")
		r.during(chaos.Restart, []int{secure, restricted}, func() {})
		r.awaitGrants("after the restart of the TLS and ACL nodes")
	})
	r.finish()

	locks, err := redlock.Dial([]string{r.Node(plain).Addr(), r.Node(replica).Addr()}, redlock.WithRestartGuard(0))
	must(t, err)
	defer locks.Close()
	if _, err := locks.TryLock(t.Context(), "name"); !errors.Is(err, redlock.ErrNoQuorum) || !strings.Contains(err.Error(), "replica") {
		t.Errorf("on a master and its replica: %v; want ErrNoQuorum that names the replica", err)
	}
}

// replaceContainer puts a server with other arguments in a node's place. It has
// the project's label, and so goes when the project does.
func (r *run) replaceContainer(node int, login []redis.DialOption, mounts []string, args ...string) {
	r.t.Helper()
	old, like := r.Node(node).(*chaos.Container), inspect(r.t, r.Node(node))
	repository, tag := docker.ParseRepositoryTag(like.Config.Image)
	resource, err := (&dockertest.Pool{Client: old.Client}).RunWithOptions(&dockertest.RunOptions{
		Repository: repository, Tag: tag, Mounts: mounts,
		Entrypoint: []string{"redis-server", "--save", "", "--protected-mode", "no"}, Cmd: args,
		Labels:       map[string]string{chaos.ProjectLabel: like.Config.Labels[chaos.ProjectLabel]},
		ExposedPorts: []string{string(old.Port)},
		PortBindings: map[docker.Port][]docker.PortBinding{old.Port: {{HostIP: "127.0.0.1", HostPort: strconv.Itoa(testbed.ReservePort(r.t))}}},
	}, func(host *docker.HostConfig) {
		host.PublishAllPorts, host.NetworkMode = false, like.HostConfig.NetworkMode
	})
	must(r.t, err)
	container := &chaos.Container{Client: old.Client, ID: resource.Container.ID, Port: old.Port, Login: login}
	must(r.t, container.Await(r.t.Context()))
	r.Move(node, container)
	r.Note(history.Fault{What: "a new container", Effect: history.Forgetful, Nodes: []int{node}})()
}

// composeOf writes a Compose file of three nodes on ports of Docker's choice.
func composeOf(t *testing.T, command, more string) string {
	t.Helper()
	text := "services:\n"
	for _, name := range []string{"a", "b", "c"} {
		text += "  " + name + ":\n    image: ${REDIS_IMAGE:-redis:8}\n    ports: ['127.0.0.1::7000']\n" + more +
			"    command: redis-server --port 7000 --protected-mode no " + command + "\n"
	}
	file := filepath.Join(t.TempDir(), "compose.yml")
	must(t, os.WriteFile(file, []byte(text), 0o600))
	return file
}

func TestContainersThatSaveComeBackEmptyOnNewPorts(t *testing.T) {
	t.Parallel()
	var nodes []chaos.Node
	t.Run("run", func(t *testing.T) {
		cluster := chaostest.Compose(t, composeOf(t, "--appendonly yes --appendfsync always", ""), paced(containerTTL)...)
		h := chaos.Of(cluster)
		nodes = []chaos.Node{h.Node(0), h.Node(1), h.Node(2)}
		_, err := h.Node(0).Do("SET", "saved", 1)
		must(t, err)
		cluster.Inject(chaostest.Restart, 0, 1, 2)
		if found, err := redis.Bool(h.Node(0).Do("EXISTS", "saved")); found || err != nil {
			t.Errorf("after the restart the key exists: %v, %v", found, err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		must(t, cluster.Dial().Do(ctx, "name", func(context.Context) error { return nil }))
	})
	for _, node := range nodes {
		c := node.(*chaos.Container)
		if _, err := c.Client.InspectContainer(c.ID); err == nil {
			t.Errorf("container %s has outlived its test", c.ID)
		}
	}
}

func TestContainersThatStartWithDataAreRefused(t *testing.T) {
	t.Parallel()
	server := testbed.StartServer(t)
	server.Do("SET", "precious", 1)
	server.Do("SAVE")
	dir := filepath.Dir(server.Socket())
	project, err := chaos.Compose(t.Context(), composeOf(t, "--dir /saved", "    user: '"+strconv.Itoa(os.Getuid())+"'\n    volumes: ['"+dir+":/saved']\n"))
	if err == nil {
		must(t, project.Close())
	}
	if err == nil || !strings.Contains(err.Error(), "starts with data") {
		t.Errorf("got %v", err)
	}
}
