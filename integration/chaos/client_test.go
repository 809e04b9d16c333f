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
	"testing"
	"time"

	"github.com/quorum/quorum/internal/chaos"
	"github.com/quorum/quorum/internal/history"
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

	// The zero value of each of these leaves the default.
	Drift                   float64
	NodeTimeout, RetryDelay time.Duration
	NoQueue                 bool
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

// runClient works until its input is closed.
func runClient(encoded string) error {
	var cfg clientConfig
	if err := json.Unmarshal([]byte(encoded), &cfg); err != nil {
		return err
	}
	opts := []redlock.Option{
		redlock.WithOwner(cfg.Name), redlock.WithTTL(cfg.TTL), redlock.WithRestartGuard(cfg.Guard),
		redlock.WithConnectTimeout(2 * cfg.TTL), redlock.WithLogger(slog.New(slog.DiscardHandler)),
	}
	addIf := func(set bool, opt redlock.Option) {
		if set {
			opts = append(opts, opt)
		}
	}
	addIf(cfg.Drift != 0, redlock.WithDriftFactor(cfg.Drift))
	addIf(cfg.NodeTimeout != 0, redlock.WithNodeTimeout(cfg.NodeTimeout))
	addIf(cfg.RetryDelay != 0, redlock.WithRetryDelay(cfg.RetryDelay))
	addIf(cfg.NoQueue, redlock.WithoutQueue())
	if roots := x509.NewCertPool(); roots.AppendCertsFromPEM(cfg.Authority) {
		opts = append(opts, redlock.WithTLSConfig(&tls.Config{RootCAs: roots}))
	}
	locks, err := redlock.Dial(cfg.Nodes, opts...)
	if err != nil {
		return err
	}

	file, err := os.OpenFile(os.Getenv(history.Variable), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer file.Close()

	ctx, stop := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	workload.Run(ctx, locks, workload.Config{
		Client: cfg.Name, Seed: cfg.Seed, Workers: 3, TTL: cfg.TTL, Record: history.Lines(file),
	})
	return locks.Close()
}

// client is a test's handle on a client process.
type client struct {
	*chaos.Command
	t      *testing.T
	name   string
	input  io.Closer
	stderr bytes.Buffer
}

func startClient(t *testing.T, h *chaos.Harness, cfg clientConfig) *client {
	t.Helper()
	c := &client{t: t, name: cfg.Name}
	encoded, err := json.Marshal(cfg)
	must(t, err)
	self, err := os.Executable()
	must(t, err)

	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), clientVariable+"="+string(encoded), "GORACE=atexit_sleep_ms=0")
	cmd.Stderr = &c.stderr
	c.input, err = cmd.StdinPipe()
	must(t, err)
	c.Command, err = h.Start(cmd)
	must(t, err)
	return c
}

// stop ends the client. Only a panic or a data race makes it write an error.
func (c *client) stop() {
	c.t.Helper()
	_ = c.input.Close()
	select {
	case <-c.Exited():
	case <-time.After(patience):
		c.t.Fatalf("client %s did not stop", c.name)
	}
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
