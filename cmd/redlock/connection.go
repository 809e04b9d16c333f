package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/quorum/quorum/pool"
	"github.com/quorum/quorum/redlock"
)

// connection holds the flags that say where the nodes are and how to use them.
type connection struct {
	root                               *cobra.Command
	nodes                              []string
	prefix, caFile, certFile, keyFile  string
	serverName                         string
	skipVerify                         bool
	guard, nodeTimeout, connectTimeout duration
}

func newConnection(root *cobra.Command) *connection {
	c := &connection{root: root, guard: duration{Duration: redlock.DefaultRestartGuard}, connectTimeout: duration{Duration: 3 * time.Second}}
	flags := root.PersistentFlags()
	flags.StringArrayVar(&c.nodes, "nodes", nil, "the nodes' `addresses`, separated by commas or spaces")
	flags.StringVar(&c.prefix, "prefix", "", "`text` before every key")
	flags.Var(&c.guard, "restart-guard", "how long a node that may have lost data does not vote; 0 is off")
	flags.Var(&c.nodeTimeout, "node-timeout", "how long a node may take to answer (default: up to 500ms)")
	flags.Var(&c.connectTimeout, "connect-timeout", "how long connecting to a node may take")
	flags.StringVar(&c.caFile, "tls-ca", "", "PEM `file` of the authorities to trust")
	flags.StringVar(&c.certFile, "tls-cert", "", "PEM `file` of the client's certificate")
	flags.StringVar(&c.keyFile, "tls-key", "", "PEM `file` of its key")
	flags.StringVar(&c.serverName, "tls-server-name", "", "the `name` in the nodes' certificates, if it is not their host's")
	flags.BoolVar(&c.skipVerify, "tls-skip-verify", false, "accept any certificate, which lets others pose as a node")
	for _, name := range []string{"tls-ca", "tls-cert", "tls-key"} {
		_ = root.MarkPersistentFlagFilename(name)
	}
	root.SetUsageTemplate(root.UsageTemplate() + `
Each global flag is also a variable: REDLOCK_NODES, REDLOCK_TLS_CA and so on.
REDLOCK_USER and REDLOCK_PASSWORD serve the addresses that carry no password.
`)
	return c
}

// readEnvironment sets each flag that is still unset from its variable.
func (c *connection) readEnvironment() (err error) {
	c.root.PersistentFlags().VisitAll(func(flag *pflag.Flag) {
		variable := "REDLOCK_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := os.Getenv(variable); err == nil && !flag.Changed && value != "" {
			if flag.Changed, err = true, flag.Value.Set(value); err != nil {
				err = usagef("%s: %w", variable, err)
			}
		}
	})
	return err
}

// load completes the flags from the environment, and reads the TLS files.
func (c *connection) load() (urls []string, config pool.Config, err error) {
	if err := c.readEnvironment(); err != nil {
		return nil, config, err
	}
	if urls, err = pool.Split(strings.Join(c.nodes, "\n")); err != nil {
		return nil, config, usagef("--nodes: %w", err)
	}
	if len(urls) == 0 {
		return nil, config, usagef("no nodes: give --nodes host1:6379,host2:6379,host3:6379, or set REDLOCK_NODES")
	}
	if user, password := os.Getenv("REDLOCK_USER"), os.Getenv("REDLOCK_PASSWORD"); user != "" || password != "" {
		config.Credentials = func(context.Context, string) (string, string, error) { return user, password, nil }
	}
	config.TLS, err = c.loadTLS()
	return urls, config, err
}

func (c *connection) loadTLS() (*tls.Config, error) {
	if c.caFile == "" && c.certFile == "" && c.keyFile == "" && c.serverName == "" && !c.skipVerify {
		return nil, nil
	}
	if c.skipVerify && c.caFile != "" {
		return nil, usagef("--tls-skip-verify would leave --tls-ca unused: give one of them")
	}
	config := &tls.Config{ServerName: strings.TrimSpace(c.serverName), InsecureSkipVerify: c.skipVerify}
	if c.caFile != "" {
		pem, err := os.ReadFile(c.caFile)
		if err != nil {
			return nil, usagef("--tls-ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, usagef("--tls-ca: %s holds no PEM certificate", c.caFile)
		}
	}
	if c.certFile != "" || c.keyFile != "" {
		// One file may hold both.
		certificate, err := tls.LoadX509KeyPair(cmp.Or(c.certFile, c.keyFile), cmp.Or(c.keyFile, c.certFile))
		if err != nil {
			return nil, usagef("--tls-cert and --tls-key: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}

// validity returns how long a round of votes is trusted: for the TTL, but for no
// longer than the restart guard. Call readEnvironment first.
func (c *connection) validity(ttl time.Duration) time.Duration {
	return min(ttl, cmp.Or(c.guard.Duration, ttl))
}

// dial returns a coordinator, which logs nothing: cron would mail every line.
func (c *connection) dial(opts ...redlock.Option) (*redlock.Coordinator, error) {
	urls, config, err := c.load()
	if err != nil {
		return nil, err
	}
	return redlock.Dial(urls, append(c.options(config), opts...)...)
}

func (c *connection) options(config pool.Config) []redlock.Option {
	opts := []redlock.Option{
		redlock.WithLogger(slog.New(slog.DiscardHandler)),
		redlock.WithKeyPrefix(c.prefix),
		redlock.WithRestartGuard(c.guard.Duration),
		redlock.WithConnectTimeout(c.connectTimeout.Duration),
		redlock.WithTLSConfig(config.TLS),
		redlock.WithCredentials(config.Credentials),
	}
	if c.nodeTimeout.given {
		opts = append(opts, redlock.WithNodeTimeout(c.nodeTimeout.Duration))
	}
	return opts
}
