package chaos

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gomodule/redigo/redis"
	"github.com/ory/dockertest/v3/docker"
)

// A Container is a node in Docker. It is ready for use after [Container.Await].
type Container struct {
	Client *docker.Client
	ID     string
	Port   docker.Port        // inside the container
	Login  []redis.DialOption // for Do

	addr atomic.Value
}

// Await returns once the server answers. It looks the published port up anew, as
// one of Docker's choice changes with each start.
func (c *Container) Await(ctx context.Context) error {
	var incurable error
	err := retry(ctx, patience, func() error {
		details, err := c.Client.InspectContainer(c.ID)
		if err != nil {
			return err
		}
		if !details.State.Running {
			incurable = fmt.Errorf("it has exited with status %d", details.State.ExitCode)
			return nil
		}
		bindings := details.NetworkSettings.Ports[c.Port]
		if len(bindings) == 0 {
			return fmt.Errorf("its port %s is not published", c.Port)
		}
		host := bindings[0].HostIP
		if ip := net.ParseIP(host); ip == nil || ip.IsUnspecified() {
			host = "127.0.0.1"
		}
		c.addr.Store(net.JoinHostPort(host, bindings[0].HostPort))
		_, err = c.Do("PING")
		if refusal, ok := errors.AsType[redis.Error](err); ok && !strings.HasPrefix(string(refusal), "LOADING") {
			incurable = fmt.Errorf("a node must let the harness in without a password: %w", err)
			return nil
		}
		return err
	})
	return errors.Join(err, incurable)
}

// Addr implements [Node].
func (c *Container) Addr() string { return c.addr.Load().(string) }

// Do implements [Node].
func (c *Container) Do(command string, args ...any) (any, error) {
	return do(c.Addr(), c.Login, command, args...)
}

func (c *Container) info(section string) (string, error) { return redis.String(c.Do("INFO", section)) }

var endpoints sync.Mutex

// ChangeEndpoint runs a call that makes a container join or leave a network, as
// starting and stopping it do. Before version 28.1, Docker can miscount a
// network's endpoints when such calls overlap, and then refuses to remove it.
func ChangeEndpoint(call func() error) error {
	endpoints.Lock()
	defer endpoints.Unlock()
	return call()
}

// Kill implements [Node].
func (c *Container) Kill() error {
	return ChangeEndpoint(func() error {
		if err := c.Client.KillContainer(docker.KillContainerOptions{ID: c.ID}); err != nil {
			return err
		}
		_, err := c.Client.WaitContainer(c.ID)
		return err
	})
}

// Start implements [Node].
func (c *Container) Start() error {
	if err := ChangeEndpoint(func() error { return c.Client.StartContainer(c.ID, nil) }); err != nil {
		return err
	}
	if err := c.Await(context.Background()); err != nil {
		return err
	}
	// A container keeps its files, so a server that saves has its data back.
	persistence, err := c.info("persistence")
	loaded := strings.Contains(persistence, "rdb_last_load_keys_loaded:") && !strings.Contains(persistence, "rdb_last_load_keys_loaded:0")
	if loaded || strings.Contains(persistence, "aof_enabled:1") {
		_, err = c.Do("FLUSHALL")
	}
	return err
}

// Pause implements [Node].
func (c *Container) Pause() error { return c.Client.PauseContainer(c.ID) }

// Resume implements [Node].
func (c *Container) Resume() error { return c.Client.UnpauseContainer(c.ID) }
