//go:build chaos

package chaos

import (
	"cmp"
	"crypto/tls"
	"net"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/gomodule/redigo/redis"
	"github.com/ory/dockertest/v3"
	"github.com/ory/dockertest/v3/docker"
	"golang.org/x/sync/errgroup"

	"github.com/quorum/quorum/internal/history"
	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/pool"
)

const (
	projectLabel             = "com.docker.compose.project"
	redisPort    docker.Port = "6379/tcp"
)

// containers is a stage of Docker containers on the network of a Compose project.
type containers struct {
	t       *testing.T
	engine  *dockertest.Pool
	project string
	network string
	tls     *tls.Config
	nodes   []container
}

type container struct {
	*docker.Container
	url, adminURL string
}

// findCompose returns the nodes of the running project, in the order of their names.
func findCompose(t *testing.T) *containers {
	t.Helper()
	c := &containers{t: t, project: os.Getenv("QUORUM_CHAOS_PROJECT")}
	if c.project == "" {
		testbed.Unavailable(t, "QUORUM_CHAOS_PROJECT names no Compose project (make chaos starts one)")
	}
	var err error
	c.engine, err = dockertest.NewPool("")
	must(t, err)
	found, err := c.engine.Client.ListContainers(docker.ListContainersOptions{
		Filters: map[string][]string{"label": {projectLabel + "=" + c.project}},
	})
	must(t, err)
	if len(found) != nodeCount {
		t.Fatalf("project %s has %d running containers, want %d", c.project, len(found), nodeCount)
	}
	for _, summary := range found {
		node := c.inspect(summary.ID)
		url := "redis://" + publishedAddress(node)
		c.nodes, c.network = append(c.nodes, container{node, url, url}), node.HostConfig.NetworkMode
	}
	slices.SortFunc(c.nodes, func(a, b container) int { return cmp.Compare(a.Name, b.Name) })
	return c
}

// startNode runs one more server of the project's image, and returns it with
// its address after the given prefixes.
func (c *containers) startNode(prefix, adminPrefix string, mounts []string, args ...string) container {
	c.t.Helper()
	// A port of Docker's choice would change with each restart.
	port := docker.PortBinding{HostIP: "127.0.0.1", HostPort: strconv.Itoa(testbed.ReservePort(c.t))}
	repository, tag := docker.ParseRepositoryTag(c.nodes[0].Config.Image)
	resource, err := c.engine.RunWithOptions(&dockertest.RunOptions{
		Repository: repository, Tag: tag, Mounts: mounts,
		Entrypoint: []string{"redis-server", "--save", "", "--protected-mode", "no"}, Cmd: args,
		Labels:       map[string]string{projectLabel: c.project},
		ExposedPorts: []string{string(redisPort)},
		PortBindings: map[docker.Port][]docker.PortBinding{redisPort: {port}},
	}, func(host *docker.HostConfig) { host.PublishAllPorts, host.NetworkMode = false, c.network })
	must(c.t, err)
	c.t.Cleanup(func() { must(c.t, resource.Close()) })
	address := publishedAddress(resource.Container)
	return container{resource.Container, prefix + address, adminPrefix + address}
}

func publishedAddress(node *docker.Container) string {
	binding := node.HostConfig.PortBindings[redisPort][0]
	return net.JoinHostPort(binding.HostIP, binding.HostPort)
}

func (c *containers) inspect(id string) *docker.Container {
	c.t.Helper()
	node, err := c.engine.Client.InspectContainer(id)
	must(c.t, err)
	return node
}

func (c *containers) addresses(int) []string {
	urls := make([]string, len(c.nodes))
	for i, node := range c.nodes {
		urls[i] = node.url
	}
	return urls
}

func (c *containers) keys(node int) []string {
	c.t.Helper()
	address, err := pool.Parse(c.nodes[node].adminURL)
	must(c.t, err)
	conn, err := pool.New(address, pool.Config{TLS: c.tls}).DialContext(c.t.Context())
	must(c.t, err)
	defer conn.Close()
	keys, err := redis.Strings(conn.Do("KEYS", "*"))
	must(c.t, err)
	return keys
}

// containerFault makes a fault of two calls to the engine, each made for all
// the containers at once.
func (c *containers) containerFault(what string, effect history.Effect, inject, heal func(id string) error) fault {
	apply := func(nodes []int, call func(id string) error) {
		var calls errgroup.Group
		for _, node := range nodes {
			calls.Go(func() error { return call(c.nodes[node].ID) })
		}
		if err := calls.Wait(); err != nil {
			c.t.Fatalf("%s on nodes %v: %v", what, nodes, err)
		}
	}
	return fault{what, effect, func(nodes []int) func() {
		apply(nodes, inject)
		return func() { apply(nodes, heal) }
	}}
}

func (c *containers) kill() fault {
	return c.containerFault("kill", history.Forgetful, c.stop, c.start)
}

func (c *containers) restart() fault {
	return c.containerFault("restart empty", history.Forgetful, func(id string) error {
		if err := c.stop(id); err != nil {
			return err
		}
		return c.start(id)
	}, func(string) error { return nil })
}

func (c *containers) pause() fault {
	return c.containerFault("pause", history.Unreachable, c.engine.Client.PauseContainer, c.engine.Client.UnpauseContainer)
}

func (c *containers) disconnect() fault {
	return c.containerFault("disconnect", history.Unreachable, func(id string) error {
		return c.engine.Client.DisconnectNetwork(c.network, docker.NetworkConnectionOptions{Container: id})
	}, func(id string) error {
		return c.engine.Client.ConnectNetwork(c.network, docker.NetworkConnectionOptions{Container: id})
	})
}

// stop kills, because Redis ignores the stop signal that dockertest sets.
func (c *containers) stop(id string) error {
	if err := c.engine.Client.KillContainer(docker.KillContainerOptions{ID: id}); err != nil {
		return err
	}
	_, err := c.engine.Client.WaitContainer(id)
	return err
}

func (c *containers) start(id string) error { return c.engine.Client.StartContainer(id, nil) }
