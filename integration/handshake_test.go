package integration_test

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

// wantRefusal demands the error of a call that did not wait, and whose text
// matches cause in any letter case.
func wantRefusal(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil {
		t.Fatal("the nodes were accepted")
	}
	wantNotErr(t, err, context.DeadlineExceeded, redlock.ErrWarmingUp, redlock.ErrHeld)
	if !regexp.MustCompile("(?i)" + cause).MatchString(err.Error()) {
		t.Fatalf("got %v, want it to match %q", err, cause)
	}
}

func wantUnfit(t *testing.T, addrs []string, cause string) {
	t.Helper()
	c := open(t, addrs, shortlyGuarded...)
	wantRefusal(t, errOf(c.Lock(within(t, patience), "job")), cause)
	wantRefusal(t, c.Ready(within(t, patience)), cause)
}

func TestNodesThatLackACommandAreRefusedAtOnce(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		args  []string
		cause string
	}{
		"EVAL is disabled":  {[]string{"--rename-command", "EVAL", "", "--rename-command", "EVALSHA", ""}, "eval|script"},
		"EVAL is forbidden": {strings.Fields("--user app on nopass ~* +@all -@scripting"), "eval|script"},
		"GET is forbidden":  {strings.Fields("--user app on nopass ~* +@all -get"), `\bget\b`},
		"INFO is forbidden": {strings.Fields("--user app on nopass ~* +@all -info"), `\+info`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			servers := testbed.Start(t, 3, testbed.Args(tc.args...))
			addrs := servers.Addrs()
			if tc.args[0] == "--user" {
				addrs = withLogin("app:any", servers)
			}
			wantUnfit(t, addrs, tc.cause)
		})
	}
}

func TestAMasterAndItsReplicasAreRefusedAtOnce(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3, promptSync)
	follow(t, servers[1], servers[0])
	follow(t, servers[2], servers[0])
	wantUnfit(t, servers.Addrs(), "replica")
}

func TestServersThatCannotKeepALockAreRefusedAtOnce(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		disguise func(testbed.Proxies)
		cause    string
	}{
		"sharded Redis Enterprise": {asShardedEnterprise, "crossslot|shard"},
		"Garnet":                   {asGarnet, "garnet|script"},
		"Garnet with scripts":      {asGarnetWithScripts, "garnet"},
		"an active KeyDB replica":  {asActiveKeyDB, "replica"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			proxies := testbed.Start(t, 3).Proxies()
			tc.disguise(proxies)
			wantUnfit(t, proxies.Addrs(), tc.cause)
		})
	}
}

func TestAServerThatHidesItsEvictionPolicyAdmitsNoSecondHolder(t *testing.T) {
	servers := parallelOn(t, 1, evicting)
	proxies := servers.Proxies()
	asOldEnterprise(proxies)
	holder, rival := warm(t, proxies.Addrs(), shortlyGuarded...), warm(t, proxies.Addrs(), shortlyGuarded...)
	lease := lock(t, holder, "job", redlock.WithoutRenewal())
	evict(t, servers[0], "job")
	wantOneHolder(t, lease, rival, shortGuard)
}

func TestAServerThatSaysLittleOfItselfIsSafeOrRefusedAtOnce(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		disguise func(testbed.Proxies)
		cause    string
	}{
		"Dragonfly": {asDragonfly, "dragonfly|run_id|undeclared"},
		"Kvrocks":   {asKvrocks, "kvrocks|run_id"},
		"no INFO": {func(proxies testbed.Proxies) {
			proxies[0].Always("INFO", testbed.Answer("-ERR unknown command 'INFO'\r\n"))
		}, "info"},
		"no count of evictions": {func(proxies testbed.Proxies) {
			imitate(proxies, withoutField("maxmemory_policy"), withoutField("evicted_keys"))
		}, "evict"},
	} {
		t.Run(name, func(t *testing.T) {
			servers := parallelOn(t, 1, evicting)
			proxies := servers.Proxies()
			tc.disguise(proxies)
			holder, rival := open(t, proxies.Addrs(), shortlyGuarded...), open(t, proxies.Addrs(), shortlyGuarded...)
			if err := holder.Ready(within(t, patience)); err != nil {
				wantUnfit(t, proxies.Addrs(), tc.cause)
				return
			}
			must(t, rival.Ready(within(t, patience)))
			for _, take := range kinds {
				unlock(t, take.now(t, holder))
			}
			lease := lock(t, holder, "job", redlock.WithoutRenewal())
			evict(t, servers[0], "job")
			wantOneHolder(t, lease, rival, shortGuard)
			lease = lock(t, holder, "job", redlock.WithoutRenewal())
			servers.Do("FLUSHALL")
			wantOneHolder(t, lease, rival, shortGuard)
		})
	}
}

func TestARunningProcessFollowsAddressesThatMove(t *testing.T) {
	servers := parallelOn(t, 5)
	names := servers[:3].Proxies()
	older := warm(t, names.Addrs(), shortlyGuarded...)
	names[0].Retarget(servers[3].Addr())
	names[1].Retarget(servers[4].Addr())
	lease := lock(t, open(t, names.Addrs(), shortlyGuarded...), "job")

	testbed.Eventually(t, func() bool {
		time.Sleep(100 * time.Millisecond)
		return errors.Is(older.Do(t.Context(), "job", nothing, redlock.WithoutWait()), redlock.ErrHeld)
	}, "the older process to see the newer one's lock")
	unlock(t, lease)
	lockEverywhere(t, older, servers[2:], "job")
}

func TestAConnectionLogsInAgainBeforeItsTokenRunsOut(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3, testbed.Password("unused"),
		testbed.User("first", "token", "~*", "&*", "+@all"), testbed.User("second", "token", "~*", "&*", "+@all"))
	var user atomic.Value
	user.Store("first")
	c := connect(t, servers.Addrs(), redlock.WithCredentials(func(context.Context, string) (string, string, error) {
		return user.Load().(string), "token", nil
	}))
	lease := lock(t, c, "job")

	user.Store("second")
	for _, s := range servers {
		testbed.Eventually(t, func() bool {
			time.Sleep(100 * time.Millisecond)
			clients, err := redis.String(s.Try("CLIENT", "LIST"))
			return err == nil && !strings.Contains(clients, "user=first")
		}, "the first login to be given up on %s", s.Addr())
	}
	must(t, lease.Extend(t.Context()), lease.Unlock(t.Context()))
}
