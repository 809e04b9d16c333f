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
	owner          string
	keyPrefix      string
	guard          time.Duration
	guardSet       bool
	drift          clock.DriftFactor
	nodeTimeout    time.Duration
	nodeTimeoutSet bool
	connectTimeout time.Duration
	retryDelay     time.Duration
	noQueue        bool
	clock          clock.Clock
	logger         *slog.Logger
	observers      []Observer
	dialing        pool.Config
}

// WithOwner labels the coordinator's locks for whoever inspects them. The label
// gives no rights. The default is made of the host, the program and its pid.
func WithOwner(owner string) Option { return option(func(c *config) { c.owner = owner }) }

// WithRestartGuard sets the longest TTL that any client of these nodes uses. A
// node votes only once it has kept its data for longer than that, plus drift.
// The default is the coordinator's TTL. 0 turns the guard off, which is safe
// only for nodes that fsync every write and never evict.
func WithRestartGuard(d time.Duration) Option {
	return option(func(c *config) { c.guard, c.guardSet = d, true })
}

// WithDriftFactor sets the share by which clocks' rates may differ, from 0 to
// 0.25. The default is 0.01.
func WithDriftFactor(factor float64) Option {
	return option(func(c *config) { c.drift = clock.DriftFactor(factor) })
}

// WithNodeTimeout sets how long a node may stay silent before it counts as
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
// All clients of a name must use the same prefix.
func WithKeyPrefix(prefix string) Option { return option(func(c *config) { c.keyPrefix = prefix }) }

// WithoutQueue makes callers wait by jittered retry, in no order. Use it while
// hot names are shared with another Redlock client, which cannot join the queue
// and would starve behind it.
func WithoutQueue() Option { return option(func(c *config) { c.noQueue = true }) }

// WithClock replaces the system's clock.
func WithClock(source clock.Clock) Option { return option(func(c *config) { c.clock = source }) }

// WithLogger sets where failing nodes and warm-ups are logged. The default is
// [slog.Default].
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
// address without a password, so that passwords can rotate.
func WithCredentials(credentials pool.Credentials) Option {
	return option(func(c *config) { c.dialing.Credentials = credentials })
}

func newConfig(opts []Option) (config, error) {
	c := config{
		terms:          terms{ttl: DefaultTTL},
		owner:          defaultOwner(),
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
	if !c.guardSet {
		c.guard = c.terms.ttl
	}
	if !c.nodeTimeoutSet {
		c.nodeTimeout = min(max(c.terms.ttl/5, 50*time.Millisecond), 500*time.Millisecond)
	}
	err := c.validate()
	return c, err
}

func (c *config) validate() error {
	if !(0 <= c.drift && c.drift <= maxDriftFactor) {
		return invalidf("drift factor %v: it must be from 0 to %v", c.drift, maxDriftFactor)
	}
	if err := c.terms.validate(c.drift); err != nil {
		return err
	}
	switch {
	case c.guard != 0 && (c.guard < MinTTL || c.guard > MaxTTL):
		return invalidf("restart guard %v: it must be 0, or from %v to %v", c.guard, MinTTL, MaxTTL)
	case c.nodeTimeoutSet && (c.nodeTimeout < time.Millisecond || c.nodeTimeout >= c.terms.ttl):
		return invalidf("node timeout %v: it must be at least 1ms and below the TTL of %v", c.nodeTimeout, c.terms.ttl)
	case c.connectTimeout <= 0:
		return invalidf("connect timeout %v: it must be positive", c.connectTimeout)
	case c.retryDelay <= 0:
		return invalidf("retry delay %v: it must be positive", c.retryDelay)
	case c.owner == "" || len(c.owner) > MaxOwnerLength:
		return invalidf("owner: it must have from 1 to %d bytes, not %d", MaxOwnerLength, len(c.owner))
	case len(c.keyPrefix) > MaxNameLength:
		return invalidf("key prefix: its %d bytes exceed the limit of %d", len(c.keyPrefix), MaxNameLength)
	case strings.HasPrefix(c.keyPrefix, reservedPrefix):
		return invalidf("key prefix %q: the prefix %q is reserved", c.keyPrefix, reservedPrefix)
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
