package redlock

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/quorum/quorum/clock"
	"github.com/quorum/quorum/internal/protocol"
	"github.com/quorum/quorum/pool"
)

const maxDriftFactor = 0.25

var (
	errNilOption   = invalidf("option: it is nil")
	errNilFunction = invalidf("function: it is nil")
)

// An Option configures a coordinator. Every [LockOption] is one.
type Option interface{ apply(*config) }

type option func(*config)

func (o option) apply(c *config) { o(c) }

type config struct {
	terms          terms
	keyspace       protocol.Keyspace
	guard          time.Duration
	readOnly       bool
	drift          clock.DriftFactor
	nodeTimeout    time.Duration
	nodeTimeoutSet bool
	connectTimeout time.Duration
	retryDelay     time.Duration
	noQueue        bool
	clock          clock.Clock
	logger         *slog.Logger
	observers      []Observer
	historyFile    string
	dialing        pool.Config
}

// DefaultRestartGuard is the restart guard of every client that does not set one.
const DefaultRestartGuard = 10 * time.Second

// WithRestartGuard replaces the guard of 10 s. A node votes only once it has kept
// its data for longer than the guard, and a holder trusts a round of votes for
// no longer, whatever its TTL. So a lease rides out an outage of at most two
// thirds of the guard.
//
// All clients of the nodes should set the same. Each announces its own on the
// nodes, and waits out the longest that it has seen there.
//
// 0 turns the guard off. That is for development, and for nodes that fsync every
// write and are never flushed, failed over or left to evict.
func WithRestartGuard(d time.Duration) Option { return option(func(c *config) { c.guard = d }) }

// WithReadOnly is for a coordinator that only looks at locks. It writes nothing
// to the nodes, and its calls that would are [ErrInvalid].
func WithReadOnly() Option { return option(func(c *config) { c.readOnly = true }) }

// WithDriftFactor sets the share by which clocks' rates may differ, from 0 to
// 0.25. The default is 0.01.
func WithDriftFactor(factor float64) Option {
	return option(func(c *config) { c.drift = clock.DriftFactor(factor) })
}

// WithNodeTimeout sets how long a node may take to answer before it counts as
// down. The default is a fifth of the TTL, but from 50 to 500 ms.
func WithNodeTimeout(d time.Duration) Option {
	return option(func(c *config) { c.nodeTimeout, c.nodeTimeoutSet = d, true })
}

// WithConnectTimeout bounds a dial with its TLS handshake and login. The
// default is 3 s.
func WithConnectTimeout(d time.Duration) Option {
	return option(func(c *config) { c.connectTimeout = d })
}

// WithRetryDelay sets the longest pause between tries where there is no message
// to wait for. Pauses are jittered. The default is 100 ms. While many names are
// waited for, it stretches to 10 ms a name, but to no more than 2 s.
func WithRetryDelay(d time.Duration) Option { return option(func(c *config) { c.retryDelay = d }) }

// WithKeyPrefix puts prefix before every key and channel, side keys included.
// Clients that split one key into different prefixes and names exclude each
// other, but share no queue, read lock or fence counter.
func WithKeyPrefix(prefix string) Option {
	return option(func(c *config) { c.keyspace = protocol.Keyspace(prefix) })
}

// WithoutQueue makes callers wait by jittered retry, in no order. Use it while
// hot names are shared with another Redlock client, which cannot join the queue
// and would starve behind it.
func WithoutQueue() Option { return option(func(c *config) { c.noQueue = true }) }

// WithClock replaces the system's clock.
func WithClock(source clock.Clock) Option { return option(func(c *config) { c.clock = source }) }

// WithLogger sets where failing nodes and warm-ups are logged. The default is
// [slog.Default]. Lines are written on a goroutine of their own, and dropped
// while thousands are waiting for it.
func WithLogger(logger *slog.Logger) Option { return option(func(c *config) { c.logger = logger }) }

// WithObserver adds an observer.
func WithObserver(observer Observer) Option {
	return option(func(c *config) { c.observers = append(c.observers, observer) })
}

// WithTLSConfig configures TLS for [Dial]'s rediss:// addresses, and turns it on
// for those that have no scheme.
func WithTLSConfig(tlsConfig *tls.Config) Option {
	return option(func(c *config) { c.dialing.TLS = tlsConfig })
}

// WithCredentials makes [Dial] fetch the login for each new connection to an
// address without a password, so that passwords and tokens can rotate. Each
// connection is replaced every 10 to 14 s, so a function that is slow or
// rate-limited should keep its last answer.
func WithCredentials(credentials pool.Credentials) Option {
	return option(func(c *config) { c.dialing.Credentials = credentials })
}

func newConfig(opts []Option) (config, error) {
	c := config{
		terms:          terms{ttl: DefaultTTL, owner: defaultOwner()},
		guard:          DefaultRestartGuard,
		drift:          clock.DefaultDriftFactor,
		connectTimeout: 3 * time.Second,
		retryDelay:     100 * time.Millisecond,
		clock:          clock.System{},
		logger:         slog.Default(),
	}
	for _, opt := range opts {
		if lockOption, ok := opt.(LockOption); opt == nil || ok && lockOption == nil {
			return config{}, errNilOption
		}
		opt.apply(&c)
	}
	if !c.nodeTimeoutSet {
		c.nodeTimeout = min(max(c.terms.ttl/5, 50*time.Millisecond), 500*time.Millisecond)
	}
	err := c.validate()
	if err == nil {
		err = c.startHistory()
	}
	return c, err
}

func (c *config) validate() error {
	if !(0 <= c.drift && c.drift <= maxDriftFactor) {
		return invalidf("drift factor %v: it must be from 0 to %v", c.drift, maxDriftFactor)
	}
	if c.guard != 0 && (c.guard < MinTTL || c.guard > MaxTTL) {
		return invalidf("restart guard %v: it must be 0, or from %v to %v", c.guard, MinTTL, MaxTTL)
	}
	if err := c.terms.validate(c.drift, c.guard); err != nil {
		return err
	}
	switch {
	case c.nodeTimeoutSet && (c.nodeTimeout < time.Millisecond || c.nodeTimeout >= c.terms.ttl):
		return invalidf("node timeout %v: it must be at least 1ms and below the TTL of %v", c.nodeTimeout, c.terms.ttl)
	case c.connectTimeout <= 0:
		return invalidf("connect timeout %v: it must be positive", c.connectTimeout)
	case c.retryDelay <= 0:
		return invalidf("retry delay %v: it must be positive", c.retryDelay)
	case len(c.keyspace) > MaxNameLength:
		return invalidf("key prefix: its %d bytes exceed the limit of %d", len(c.keyspace), MaxNameLength)
	case strings.HasPrefix(string(c.keyspace), protocol.ReservedPrefix):
		return invalidf("key prefix %q: the prefix %q is reserved", c.keyspace, protocol.ReservedPrefix)
	case c.clock == nil:
		return invalidf("clock: it is nil")
	case c.logger == nil:
		return invalidf("logger: it is nil")
	case slices.ContainsFunc(c.observers, func(o Observer) bool { return o == nil }):
		return invalidf("observer: it is nil")
	}
	return nil
}

func defaultOwner() string {
	host, _ := os.Hostname()
	owner := fmt.Sprintf("%s/%s/%d", host, filepath.Base(os.Args[0]), os.Getpid())
	return owner[:min(len(owner), MaxOwnerLength)]
}
