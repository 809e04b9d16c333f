// Package pool turns a node's address, as people type it, into a redigo pool.
//
// Every step of a dial honours the context, and no error contains a password.
// A connection fails, rather than exhaust the process's memory, on a reply
// that would take more than 128 MiB.
package pool

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/gomodule/redigo/redis"
)

const (
	maxIdle = 4
	// A connection that has been idle for longer is pinged before it is lent.
	trustedIdleTime = time.Second
)

// Credentials supplies the login for a node, named as by [Address.String]. It
// is called at each dial of an address that carries no password, so passwords
// can rotate. An empty user stands for the address's own, or else the default.
type Credentials func(ctx context.Context, node string) (user, password string, err error)

// Config holds the settings that do not fit in an address.
type Config struct {
	// TLS serves rediss:// and valkeys://, and turns TLS on for addresses typed
	// without a scheme. redis://, valkey:// and sockets stay plain.
	TLS *tls.Config

	// Credentials may be nil.
	Credentials Credentials

	// Dial, if not nil, opens the socket in place of a [net.Dialer], to reach a
	// node through a tunnel, say. It gets "tcp" and host:port, or "unix" and a
	// path. TLS, where the address uses it, and the login run over its result.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// New returns a pool of connections to address, without touching the network.
// When a server refuses a dial, errors.As finds a [redis.Error] in the error.
// A panic in one of config's functions becomes the error of that dial.
func New(address Address, config Config) *redis.Pool {
	return &redis.Pool{
		DialContext:         dialer{address, config}.dial,
		TestOnBorrowContext: pingIfStale,
		MaxIdle:             maxIdle,
	}
}

func pingIfStale(ctx context.Context, conn redis.Conn, lastUsed time.Time) error {
	if time.Since(lastUsed) < trustedIdleTime {
		return nil
	}
	_, err := redis.DoContext(conn, ctx, "PING")
	return err
}

type dialer struct {
	address Address
	config  Config
}

func (d dialer) dial(ctx context.Context) (redis.Conn, error) {
	user, password, err := d.login(ctx)
	if err != nil {
		return nil, fmt.Errorf("fetching credentials: %w", err)
	}
	socket, err := d.open(ctx)
	if err != nil {
		return nil, err
	}
	// Closing the socket interrupts whichever step is under way.
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	conn, step, err := d.greet(ctx, socket, user, password)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		_ = socket.Close()
		return nil, fmt.Errorf("%s: %w", step, err)
	}
	return conn, nil
}

func (d dialer) login(ctx context.Context) (user, password string, err error) {
	user, password = d.address.login()
	if password != "" || d.config.Credentials == nil {
		return user, password, nil
	}
	defer catchPanic("the Credentials function", &err)
	fetchedUser, password, err := d.config.Credentials(ctx, d.address.String())
	return cmp.Or(fetchedUser, user), password, err
}

func (d dialer) open(ctx context.Context) (socket net.Conn, err error) {
	if d.config.Dial == nil {
		return new(net.Dialer).DialContext(ctx, d.address.network, d.address.endpoint)
	}
	defer catchPanic("the Dial function", &err)
	socket, err = d.config.Dial(ctx, d.address.network, d.address.endpoint)
	if socket == nil && err == nil {
		err = errors.New("the Dial function returned neither a connection nor an error")
	}
	return socket, err
}

// catchPanic, when deferred, turns a panic into an error. Dials run on
// background goroutines, where the program could not recover by itself.
func catchPanic(culprit string, err *error) {
	if value := recover(); value != nil {
		*err = fmt.Errorf("%s panicked: %v", culprit, value)
	}
}

// greet makes a socket ready for commands, and names the last step it began.
func (d dialer) greet(ctx context.Context, socket net.Conn, user, password string) (conn redis.Conn, step string, err error) {
	step = "connecting"
	if d.address.UsesTLS(d.config) {
		step = "TLS handshake"
		client := tls.Client(socket, d.tlsConfig())
		if err := client.HandshakeContext(ctx); err != nil {
			return nil, step, err
		}
		socket = abruptConn{client}
	}
	conn = newPipelineConn(&boundedConn{Conn: socket})
	if user != "" || password != "" {
		step = "logging in"
		if password == "" {
			step = "logging in with a user but no password"
		} else if d.address.loneWord {
			step = "logging in with the word before the @ as the password (a user alone is written user:@host)"
		}
		if err := authenticate(conn, user, password); err != nil {
			return nil, step, err
		}
	}
	if d.address.database != 0 {
		step = fmt.Sprintf("selecting database %d", d.address.database)
		_, err = conn.Do("SELECT", d.address.database)
	}
	return conn, step, err
}

func (d dialer) tlsConfig() *tls.Config {
	config := cmp.Or(d.config.TLS, &tls.Config{}).Clone()
	host, _, _ := net.SplitHostPort(d.address.endpoint)
	config.ServerName = cmp.Or(d.address.serverName, config.ServerName, host)
	if d.address.verification != asConfigured {
		config.InsecureSkipVerify = d.address.verification == skipped
	}
	return config
}

// abruptConn closes without TLS's farewell, which blocks for up to 5 s when
// the peer has stopped reading. RESP's own framing reveals any truncation.
type abruptConn struct{ *tls.Conn }

func (c abruptConn) Close() error { return c.NetConn().Close() }

func authenticate(conn redis.Conn, user, password string) error {
	args := []any{user, password}
	if user == "" {
		args = args[1:]
	}
	_, err := conn.Do("AUTH", args...)
	if refusal, ok := errors.AsType[redis.Error](err); ok {
		return withoutEcho(refusal)
	}
	return err
}

// knownRefusals are the beginnings of what servers say to AUTH, longest first.
var knownRefusals = []string{
	"WRONGPASS invalid username-password pair or user is disabled",
	"ERR AUTH <password> called without any password configured",
	"DENIED Redis is running in protected mode",
	"ERR Client sent AUTH, but no password is set",
	"ERR max number of clients reached",
	"ERR wrong number of arguments",
	"ERR invalid password",
	"ERR unknown command",
	"WRONGPASS", "NOAUTH", "NOPERM", "DENIED", "LOADING", "BUSY",
}

// withoutEcho keeps only words that are known to be the server's own. A server
// may quote AUTH's arguments cut short or escaped, so searching its reply for
// the password would not do.
func withoutEcho(refusal redis.Error) redis.Error {
	for _, known := range knownRefusals {
		if strings.HasPrefix(string(refusal), known) {
			return redis.Error(known)
		}
	}
	return "ERR AUTH was refused (the reply is withheld, as it may quote the password)"
}
