package goredis_test

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/auth"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/pool/goredis"
	"github.com/quorum/quorum/redlock"
)

func closing[Client redis.UniversalClient](t *testing.T, client Client) Client {
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// wantSharedKeys checks that a lock lands where the clients themselves see it.
func wantSharedKeys(t *testing.T, options ...*redis.Options) {
	t.Helper()
	var clients []*redis.Client
	for _, o := range options {
		clients = append(clients, closing(t, redis.NewClient(o)))
	}
	pools, err := goredis.Pools(clients...)
	if err != nil {
		t.Fatal(err)
	}
	locks, err := redlock.New(pools, redlock.WithRestartGuard(0))
	if err != nil {
		t.Fatal(err)
	}
	defer locks.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	if _, err := locks.Lock(ctx, t.Name()); err != nil {
		t.Fatal(err)
	}
	for _, client := range clients {
		testbed.Eventually(t, func() bool { return client.Exists(ctx, t.Name()).Val() == 1 }, "%v to see the lock", client)
	}
}

// dial makes one connection with a client's options, and returns its user.
func dial(t *testing.T, client *redis.Client) (user string, err error) {
	t.Helper()
	pools, err := goredis.Pools(client)
	if err != nil {
		t.Fatal(err)
	}
	conn, err := pools[0].DialContext(t.Context())
	if err != nil {
		return "", err
	}
	defer conn.Close()
	reply, err := conn.Do("ACL", "WHOAMI")
	name, _ := reply.([]byte)
	return string(name), err
}

func TestEachClientKeepsItsOwnNetworkAndDatabase(t *testing.T) {
	servers := testbed.Start(t, 3)
	wantSharedKeys(t,
		&redis.Options{Addr: servers[0].Addr(), DB: 3},
		&redis.Options{Network: "unix", Addr: servers[1].Socket(), DB: 5},
		&redis.Options{Addr: servers[2].Addr(), DB: -1})
}

func TestACustomDialerGetsTheAddressAsItWasGiven(t *testing.T) {
	server := testbed.StartServer(t)
	wantSharedKeys(t, &redis.Options{
		Network: "tunnel", Addr: "Project:Region:Locks",
		Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
			if network != "tunnel" || addr != "Project:Region:Locks" {
				return nil, errors.New("no way to " + network + " " + addr)
			}
			return new(net.Dialer).DialContext(ctx, "tcp", server.Addr())
		},
	})
}

func TestTLSIsDoneOnceAndVerified(t *testing.T) {
	certificates := testbed.NewCertificates(t)
	server := testbed.StartServer(t, testbed.TLS(certificates), testbed.Args("--tls-auth-clients", "yes"))
	config := certificates.ClientConfig()
	t.Run("by the default dialer", func(t *testing.T) {
		wantSharedKeys(t, &redis.Options{Addr: server.Addr(), TLSConfig: config})
	})
	t.Run("by a custom dialer", func(t *testing.T) {
		wantSharedKeys(t, &redis.Options{Addr: server.Addr(), TLSConfig: config, Dialer: (&tls.Dialer{Config: config}).DialContext})
	})
	t.Run("with another authority", func(t *testing.T) {
		stranger := testbed.NewCertificates(t).ClientConfig()
		_, err := dial(t, closing(t, redis.NewClient(&redis.Options{Addr: server.Addr(), TLSConfig: stranger})))
		if _, ok := errors.AsType[*tls.CertificateVerificationError](err); !ok {
			t.Errorf("got %v, want a certificate error", err)
		}
	})
}

// A stream is a provider with one login, which counts its listeners.
type stream struct {
	user, password string
	listeners      atomic.Int32
}

func (s *stream) Subscribe(auth.CredentialsListener) (auth.Credentials, auth.UnsubscribeFunc, error) {
	s.listeners.Add(1)
	return auth.NewBasicCredentials(s.user, s.password), func() error { s.listeners.Add(-1); return nil }, nil
}

func TestCredentialsRankAsInGoRedis(t *testing.T) {
	server := testbed.StartServer(t, testbed.Password("secret"))
	for _, user := range []string{"static", "function", "context", "stream"} {
		server.Do("ACL", "SETUSER", user, "on", ">"+user+" %@:/", "+@all")
	}
	provider := &stream{user: "stream", password: "stream %@:/"}
	options := redis.Options{Addr: server.Addr()}
	// Each step adds a source that outranks those before it.
	for _, step := range []struct {
		user string
		add  func()
	}{
		{"default", func() { options.Password = "secret" }},
		{"static", func() { options.Username, options.Password = "static", "static %@:/" }},
		{"function", func() { options.CredentialsProvider = func() (string, string) { return "function", "function %@:/" } }},
		{"context", func() {
			options.CredentialsProviderContext = func(context.Context) (string, string, error) { return "context", "context %@:/", nil }
		}},
		{"stream", func() { options.StreamingCredentialsProvider = provider }},
	} {
		step.add()
		client := closing(t, redis.NewClient(new(options)))
		ours, err := dial(t, client)
		if n := provider.listeners.Load(); n != 0 {
			t.Errorf("%d listeners are left after a dial", n)
		}
		if theirs := client.Do(t.Context(), "ACL", "WHOAMI").Val(); ours != step.user || theirs != step.user {
			t.Errorf("we are %q (%v) and go-redis is %q, want both to be %q", ours, err, theirs, step.user)
		}
	}
}

func TestEachDialAsksForThePasswordAgain(t *testing.T) {
	server := testbed.StartServer(t, testbed.User("app", "old-secret", "+@all"))
	provider := &stream{user: "app"}
	pools, err := goredis.Pools(closing(t, redis.NewClient(&redis.Options{Addr: server.Addr(), StreamingCredentialsProvider: provider})))
	if err != nil {
		t.Fatal(err)
	}
	provider.password = "new-secret"
	if _, err := pools[0].DialContext(t.Context()); err == nil || strings.Contains(err.Error(), "new-secret") {
		t.Fatalf("with a wrong password: got %v, want an error without it", err)
	}
	provider.password = "old-secret"
	conn, err := pools[0].DialContext(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	conn.Close()
}

func TestAClientThatIsNotOneMasterIsRefusedWithTheFix(t *testing.T) {
	addr := testbed.StartServer(t).Addr()
	plain := closing(t, redis.NewClient(&redis.Options{Addr: addr}))
	sentinel := redis.FailoverOptions{MasterName: "main", SentinelAddrs: []string{addr}}
	for _, tc := range []struct {
		client   redis.UniversalClient
		why, fix string
	}{
		{closing(t, redis.NewFailoverClient(new(sentinel))), "Sentinel", "standalone masters"},
		{closing(t, redis.NewUniversalClient(&redis.UniversalOptions{MasterName: "main", Addrs: []string{addr}})), "Sentinel", "standalone masters"},
		{closing(t, redis.NewFailoverClusterClient(new(sentinel))), "replica", "standalone masters"},
		{closing(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{addr}})), "Cluster", "standalone masters"},
		{closing(t, redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": addr}})), "Ring", "standalone masters"},
		{closing(t, redis.NewClient(&redis.Options{Addr: addr, OnConnect: func(context.Context, *redis.Conn) error { return nil }})), "OnConnect", "without it"},
		{struct{ redis.UniversalClient }{plain}, "does not show its options", "*redis.Client"},
		{(*redis.Client)(nil), "nil", ""},
		{nil, "nil", ""},
	} {
		_, err := goredis.Pools[redis.UniversalClient](struct{ *redis.Client }{plain}, tc.client)
		if !errors.Is(err, redlock.ErrInvalid) {
			t.Fatalf("%s: got %v, want ErrInvalid", tc.why, err)
		}
		for _, want := range []string{"client 2", tc.why, tc.fix} {
			if !strings.Contains(err.Error(), want) {
				t.Errorf("%q does not say %q", err, want)
			}
		}
	}
}
