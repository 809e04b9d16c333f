package testbed

import (
	"testing"

	"github.com/quorum/quorum/internal/proxy"
)

// These are package proxy's own, so that a test needs only one import.
type (
	// Proxy stands between clients and one server.
	Proxy = proxy.Proxy
	// Direction selects the traffic that a fault affects.
	Direction = proxy.Direction
	// An Action is what the proxy does with one command.
	Action = proxy.Action
)

// The directions of a connection.
const (
	Requests = proxy.Requests
	Replies  = proxy.Replies
	BothWays = proxy.BothWays
)

// The actions, which package proxy describes.
var (
	Forward    = proxy.Forward
	LoseReply  = proxy.LoseReply
	Sever      = proxy.Sever
	Stall      = proxy.Stall
	Answer     = proxy.Answer
	Rewrite    = proxy.Rewrite
	Substitute = proxy.Substitute
)

// NewProxy starts a proxy for the server at a host:port.
func NewProxy(tb testing.TB, target string) *Proxy {
	tb.Helper()
	p, err := proxy.New(target)
	must(tb, err)
	tb.Cleanup(p.Close)
	return p
}

// Proxies is one client's way to a set of servers.
type Proxies []*Proxy

// Addrs returns each proxy's Addr.
func (ps Proxies) Addrs() []string { return collect(ps, (*Proxy).Addr) }

// Heal heals each proxy.
func (ps Proxies) Heal() {
	for _, p := range ps {
		p.Heal()
	}
}
