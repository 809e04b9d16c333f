package chaos

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/history"
	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/internal/workload"
	"github.com/quorum/quorum/redlock"
)

// clientVariable carries a clientConfig, and turns the test binary into a client.
const clientVariable = "QUORUM_CHAOS_CLIENT"

type clientConfig struct {
	Name       string
	Seed       uint64
	Nodes      []string
	TTL, Guard time.Duration
	Authority  []byte // PEM, for nodes that speak TLS
}

func TestMain(m *testing.M) {
	if config := os.Getenv(clientVariable); config != "" {
		if err := runClient(config); err != nil {
			panic(err)
		}
		return
	}
	m.Run()
}

// runClient works until its input is closed, and writes its history as output.
func runClient(encoded string) error {
	var cfg clientConfig
	if err := json.Unmarshal([]byte(encoded), &cfg); err != nil {
		return err
	}
	opts := []redlock.Option{
		redlock.WithOwner(cfg.Name), redlock.WithTTL(cfg.TTL), redlock.WithRestartGuard(cfg.Guard),
		redlock.WithConnectTimeout(2 * cfg.TTL), redlock.WithLogger(slog.New(slog.DiscardHandler)),
	}
	if roots := x509.NewCertPool(); roots.AppendCertsFromPEM(cfg.Authority) {
		opts = append(opts, redlock.WithTLSConfig(&tls.Config{RootCAs: roots}))
	}
	locks, err := redlock.Dial(cfg.Nodes, opts...)
	if err != nil {
		return err
	}

	ctx, stop := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	workload.Run(ctx, locks, workload.Config{
		Client: cfg.Name, Seed: cfg.Seed, Workers: 3, TTL: cfg.TTL, Record: history.Lines(os.Stdout),
	})
	return locks.Close()
}

// client is a test's handle on a client process.
type client struct {
	*testbed.Process
	t      *testing.T
	name   string
	input  io.Closer
	stderr bytes.Buffer
	log    history.Log
	loaded chan error
}

func startClient(t *testing.T, cfg clientConfig) *client {
	t.Helper()
	c := &client{t: t, name: cfg.Name, loaded: make(chan error, 1)}
	encoded, err := json.Marshal(cfg)
	must(t, err)
	self, err := os.Executable()
	must(t, err)
	reports, output, err := os.Pipe()
	must(t, err)
	defer output.Close()

	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), clientVariable+"="+string(encoded), "GORACE=atexit_sleep_ms=0")
	cmd.Stdout, cmd.Stderr = output, &c.stderr
	c.input, err = cmd.StdinPipe()
	must(t, err)
	c.Process = testbed.Spawn(t, cmd)
	go func() {
		defer reports.Close()
		c.loaded <- c.log.Load(reports)
	}()
	return c
}

// reported says whether the client, which must still run, has made such a call.
func (c *client) reported(matches func(history.Call) bool) bool {
	c.t.Helper()
	if c.Exited() {
		c.t.Fatalf("client %s has died:\n%s", c.name, &c.stderr)
	}
	return slices.ContainsFunc(c.log.Calls(), matches)
}

// stop ends the client. Only a panic or a data race makes it write an error.
func (c *client) stop() {
	c.t.Helper()
	_ = c.input.Close()
	testbed.Eventually(c.t, c.Exited, "client %s to stop", c.name)
	must(c.t, <-c.loaded)
	if c.stderr.Len() > 0 {
		c.t.Errorf("client %s:\n%s", c.name, &c.stderr)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
