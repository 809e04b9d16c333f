package chaos

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/gomodule/redigo/redis"
	"github.com/ory/dockertest/v3"
	"github.com/ory/dockertest/v3/docker"

	"github.com/quorum/quorum/internal/protocol"
)

// ProjectLabel is how Compose marks all that belongs to a project.
const ProjectLabel = "com.docker.compose.project"

// composeGrace is how long Compose may go on starting services after an interruption.
const composeGrace = 15 * time.Second

// A Project is a private copy of the services of a Compose file. Its name is
// new, so no container that was there before can be taken for one of its own.
type Project struct {
	Name   string
	Engine *dockertest.Pool
	Nodes  []Node // each a *Container, in the order of their names
}

// Compose starts the services of a file, and returns once its nodes answer.
func Compose(ctx context.Context, file string) (*Project, error) {
	if _, err := os.Stat(file); err != nil {
		return nil, err
	}
	engine, err := dockertest.NewPool("")
	if err == nil {
		err = engine.Client.PingWithContext(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("reaching Docker: %w", err)
	}
	name := fmt.Sprintf("%s-chaos-%.8s", cmp.Or(os.Getenv("COMPOSE_PROJECT_NAME"), "redlock"), rand.Text())
	p := &Project{Name: strings.ToLower(name), Engine: engine}
	if err = p.up(ctx, file); err == nil {
		err = p.findNodes(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// up starts the services one by one, for the reason given at [ChangeEndpoint].
func (p *Project) up(ctx context.Context, file string) error {
	program := []string{"docker", "compose"}
	if exec.CommandContext(ctx, "docker", "compose", "version").Run() != nil {
		program = []string{"docker-compose"}
	}
	compose := func(args ...string) (string, error) {
		cmd := exec.CommandContext(ctx, program[0], slices.Concat(program[1:], []string{"--project-name", p.Name, "--file", file}, args)...)
		// A container whose creation is interrupted can appear after Close has looked.
		// So Compose is kept from the terminal's signals, and gets some time to finish.
		leadSession(cmd)
		var complaints bytes.Buffer
		cmd.Cancel, cmd.WaitDelay, cmd.Stderr = nil, composeGrace, &complaints
		output, err := cmd.Output()
		if err != nil && ctx.Err() == nil {
			return "", fmt.Errorf("%s %s: %w\n%s", strings.Join(program, " "), args[0], err, bytes.TrimSpace(complaints.Bytes()))
		}
		return string(output), context.Cause(ctx)
	}
	services, err := compose("config", "--services")
	if err != nil {
		return err
	}
	for service := range strings.FieldsSeq(services) {
		if _, err := compose("up", "--detach", "--", service); err != nil {
			return err
		}
	}
	return nil
}

func (p *Project) filter() map[string][]string {
	return map[string][]string{"label": {ProjectLabel + "=" + p.Name}}
}

func (p *Project) findNodes(ctx context.Context) error {
	summaries, err := p.Engine.Client.ListContainers(docker.ListContainersOptions{All: true, Filters: p.filter()})
	if err != nil {
		return err
	}
	slices.SortFunc(summaries, func(a, b docker.APIContainers) int { return slices.Compare(a.Names, b.Names) })
	for _, summary := range summaries {
		details, err := p.Engine.Client.InspectContainer(summary.ID)
		if err != nil {
			return err
		}
		port := serverPort(details.Config)
		if len(details.HostConfig.PortBindings[port]) == 0 {
			continue
		}
		node := &Container{Client: p.Engine.Client, ID: summary.ID, Port: port}
		if err := node.Await(ctx); err != nil {
			return fmt.Errorf("container %s: %w", details.Name, err)
		}
		// A volume can give a new container data that is somebody's.
		if keyspace, err := node.keyspaceLessWitness(); err != nil || strings.Contains(keyspace, "keys=") {
			return fmt.Errorf("container %s: %w", details.Name,
				cmp.Or(err, errors.New("it starts with data, which the faults would destroy; use a Compose file without its volume")))
		}
		p.Nodes = append(p.Nodes, node)
	}
	if len(p.Nodes) == 0 {
		return errors.New(`the Compose file has no node: publish each server's port, as in ports: ["127.0.0.1::6379"]`)
	}
	return nil
}

// serverPort is where a container listens, if it is a node.
func serverPort(config *docker.Config) docker.Port {
	words := strings.Fields(strings.Join(slices.Concat(config.Entrypoint, config.Cmd), " "))
	server := slices.ContainsFunc(words, func(word string) bool {
		return strings.HasSuffix(word, "redis-server") || strings.HasSuffix(word, "valkey-server")
	})
	if i := slices.Index(words, "--port"); server && i >= 0 && i+1 < len(words) {
		return docker.Port(words[i+1] + "/tcp")
	}
	return "6379/tcp"
}

// Close removes what bears the project's label. "compose down" would also remove
// the volumes and networks that the file names, which may have been there before.
func (p *Project) Close() error {
	client := p.Engine.Client
	containers, err := client.ListContainers(docker.ListContainersOptions{All: true, Filters: p.filter()})
	errs := []error{err}
	for _, c := range containers {
		errs = append(errs, client.RemoveContainer(docker.RemoveContainerOptions{ID: c.ID, Force: true, RemoveVolumes: true}))
	}
	networks, err := client.FilteredListNetworks(docker.NetworkFilterOpts{"label": {ProjectLabel + "=" + p.Name: true}})
	errs = append(errs, err)
	for _, network := range networks {
		errs = append(errs, client.RemoveNetwork(network.ID))
	}
	volumes, err := client.ListVolumes(docker.ListVolumesOptions{Filters: p.filter()})
	errs = append(errs, err)
	for _, volume := range volumes {
		errs = append(errs, client.RemoveVolumeWithOptions(docker.RemoveVolumeOptions{Name: volume.Name}))
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("removing the Compose project %s: %w", p.Name, err)
	}
	return nil
}

// keyspaceLessWitness is INFO keyspace without a lone witness, which a health
// check may already have written.
func (c *Container) keyspaceLessWitness() (string, error) {
	keyspace, err := c.info("keyspace")
	if before, after, lone := strings.Cut(keyspace, "db0:keys=1,"); lone {
		if keys, _ := redis.Strings(c.Do("KEYS", "*")); len(keys) == 1 && protocol.IsWitness(keys[0]) {
			return before + after, err
		}
	}
	return keyspace, err
}
