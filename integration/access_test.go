package integration_test

import (
	"context"
	"crypto/tls"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

// lifeCycle has one coordinator lock, renew and unlock, while another is
// refused, waits and is granted.
func lifeCycle(t *testing.T, urls []string, opts ...redlock.Option) {
	t.Helper()
	var seen events
	opts = append(opts, redlock.WithTTL(longTTL))
	holder, waiter := connect(t, urls, opts...), connect(t, urls, append(opts, seen.option())...)
	lease := lock(t, holder, "job")
	wantErr(t, errOf(waiter.TryLock(t.Context(), "job")), redlock.ErrHeld)
	refusals := len(seen.of(redlock.EventAttempt))
	done := background(func() error { return waiter.Do(t.Context(), "job", nothing) })
	seen.await(t, redlock.EventAttempt, refusals+1)
	time.Sleep(100 * time.Millisecond) // to favour the case in which it has settled down to wait
	must(t, lease.Extend(t.Context()), lease.Unlock(t.Context()), receive(t, done))
}

func withLogin(login string, servers testbed.Servers) (urls []string) {
	for _, url := range servers.URLs() {
		urls = append(urls, strings.Replace(url, "://", "://"+login+"@", 1))
	}
	return urls
}

func TestTheLifeCycleWorksUnderANarrowACL(t *testing.T) {
	t.Parallel()
	for name, rules := range map[string][]string{
		"the stated rules":                 redlock.ACLRules("app:"),
		"no dangerous commands or channel": {"~app:*", "+@all", "-@dangerous"},
		"no side keys":                     {"~app:job", "&*", "+@all"},
		"no pub/sub commands":              {"~app:*", "+@all", "-@pubsub"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			servers := testbed.Start(t, 3, testbed.Password("unused"), testbed.User("app", "secret", rules...))
			lifeCycle(t, withLogin("app:secret", servers), redlock.WithKeyPrefix("app:"))
			awaitNoKey(t, servers, "app:job")
		})
	}
}

func TestANameThatTheACLForbidsEndsAWaitAtOnce(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3, testbed.User("app", "secret", "~app:*", "+@all"))
	c := connect(t, withLogin("app:secret", servers))
	wantText(t, lockAtOnce(t, c, "job"), "NOPERM")
	unlock(t, lock(t, c, "app:job"))
}

func TestTheLifeCycleWorksOverMutualTLSAsAnACLUser(t *testing.T) {
	t.Parallel()
	certificates := testbed.NewCertificates(t)
	servers := testbed.Start(t, 3, testbed.TLS(certificates), testbed.Args("--tls-auth-clients", "yes"),
		testbed.Password("unused"), testbed.User("app", "p@ss/word", redlock.ACLRules("")...))
	lifeCycle(t, withLogin("app:p%40ss%2Fword", servers), redlock.WithTLSConfig(certificates.ClientConfig()))
}

func TestTheLifeCycleWorksOnAUnixSocketAndInAnotherDatabase(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 2)
	occupy(servers, "job") // in database 0
	lifeCycle(t, []string{"unix://" + servers[0].Socket() + "?db=3", " VALKEY://" + servers[1].Addr() + "/5 "})
}

func TestAnUntrustedCertificateEndsAWaitAtOnce(t *testing.T) {
	t.Parallel()
	c := open(t, testbed.Start(t, 1, testbed.TLS(testbed.NewCertificates(t))).URLs())
	err := lockAtOnce(t, c, "job")
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); !ok {
		t.Errorf("got %v, want a certificate error", err)
	}
}

func TestAColdTLSConnectionWithLatencyServesTheFirstCall(t *testing.T) {
	t.Parallel()
	certificates := testbed.NewCertificates(t)
	servers := testbed.Start(t, 3, testbed.TLS(certificates), testbed.Password("secret"))
	var urls []string
	for _, p := range servers.Proxies() {
		// TLS, AUTH, SELECT, INFO and SET together take longer than the node timeout.
		p.Delay(testbed.BothWays, 75*time.Millisecond)
		urls = append(urls, "rediss://:secret@"+p.Addr()+"/1")
	}
	must(t, errOf(open(t, urls, unguarded, redlock.WithTLSConfig(certificates.ClientConfig())).TryLock(t.Context(), "job")))
}

func TestARotatedPasswordIsUsedAtTheNextDial(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3, testbed.Password("unused"), testbed.User("app", "old", "~*", "&*", "+@all"))
	var password atomic.Value
	password.Store("old")
	c := connect(t, servers.Addrs(), redlock.WithCredentials(func(context.Context, string) (string, string, error) {
		return "app", password.Load().(string), nil
	}))
	lease := lock(t, c, "job")
	servers.Do("ACL", "SETUSER", "app", "resetpass", ">new")
	password.Store("new")
	must(t, lease.Extend(t.Context()))

	servers.Do("CLIENT", "KILL", "USER", "app")
	testbed.Eventually(t, func() bool { return lease.Extend(t.Context()) == nil }, "a renewal on new connections")
	unlock(t, lease)
}

func TestAFailureToFetchCredentialsIsReportedAndRetried(t *testing.T) {
	t.Parallel()
	errVault := errors.New("the vault is sealed")
	var unsealed atomic.Bool
	c := open(t, testbed.Start(t, 1, testbed.Password("secret")).Addrs(), unguarded,
		redlock.WithCredentials(func(context.Context, string) (string, string, error) {
			if !unsealed.Load() {
				return "", "", errVault
			}
			return "", "secret", nil
		}))
	wantErr(t, errOf(c.TryLock(t.Context(), "job")), redlock.ErrNoQuorum, errVault)
	unsealed.Store(true)
	unlock(t, lock(t, c, "job"))
}

func TestAPasswordInABorrowedPoolsErrorIsLeftOut(t *testing.T) {
	t.Parallel()
	const password = "hunter2"
	server := testbed.StartServer(t)
	var logged logs
	var pools []*redis.Pool
	for _, url := range []string{"redis://:" + password + "%zz@" + server.Addr(), "redis::" + password + "@" + server.Addr()} {
		pools = append(pools, &redis.Pool{Dial: func() (redis.Conn, error) { return redis.DialURL(url) }})
	}
	_, err := borrow(t, pools, logged.option()).TryLock(t.Context(), "job")
	wantErr(t, err, redlock.ErrNoQuorum)
	if strings.Contains(err.Error(), password) || len(logged.mentioning(password)) > 0 {
		t.Errorf("the password is in %q or in %q", err, logged.all())
	}
}
