package integration_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

func inspect(t *testing.T, c *redlock.Coordinator, name string) redlock.Status {
	t.Helper()
	status, err := c.Inspect(within(t, patience), name)
	must(t, err)
	return status
}

func wantState(t *testing.T, c *redlock.Coordinator, name string, state redlock.State, kind redlock.Kind) redlock.Status {
	t.Helper()
	status := inspect(t, c, name)
	if status.State != state || status.Kind != kind {
		t.Fatalf("%q is %s, %q, want %s, %q", name, status.State, status.Kind, state, kind)
	}
	return status
}

func forceRelease(t *testing.T, c *redlock.Coordinator, want int, opts ...redlock.ReleaseOption) {
	t.Helper()
	if released, err := c.ForceRelease(t.Context(), "name", opts...); len(released) != want || err != nil {
		t.Fatalf("ForceRelease = %v, %v, want %d holders", released, err, want)
	}
}

func TestInspectDescribesANameWithoutWriting(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	c := connect(t, servers.URLs(), append(steady, redlock.WithOwner("host:1\n"))...)
	wantState(t, c, "name", redlock.StateFree, redlock.KindNone)
	before := time.Now().Truncate(time.Millisecond)
	lockEverywhere(t, c, servers, "name")

	writes := servers[0].Info("rdb_changes_since_last_save")
	holder := wantState(t, c, "name", redlock.StateHeld, redlock.KindExclusive).Holders[0]
	if holder.Owner != "host:1\n" || holder.Since.Before(before) || holder.Since.After(time.Now()) ||
		holder.TimeLeft > longTTL || holder.TimeLeft < longTTL-time.Minute {
		t.Errorf("holder = %+v", holder)
	}
	must(t, errOf(c.List(t.Context(), "")))
	if after := servers[0].Info("rdb_changes_since_last_save"); after != writes {
		t.Errorf("the count of writes went from %s to %s", writes, after)
	}

	servers[0].Kill()
	servers[1].Do("DEL", "name")
	status := wantState(t, c, "name", redlock.StateUnknown, redlock.KindExclusive)
	if status.Nodes[0].Err == nil || status.Nodes[1].Kind != redlock.KindNone || status.Nodes[2].Holders[0].ID != holder.ID {
		t.Errorf("nodes = %+v", status.Nodes)
	}
	servers[1].Kill()
	wantErr(t, errOf(c.List(t.Context(), "")), redlock.ErrNoQuorum)
	wantErr(t, errOf(c.ForceRelease(t.Context(), "name")), redlock.ErrNoQuorum)
}

func TestListFindsLocksAmongDataWithoutKEYS(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	servers.Do("EVAL", "for i = 1, 5000 do redis.call('SET', 'a*:job:data' .. i, 'q1 report', 'EX', 3600) end", 0)
	servers.Do("SET", "a*:job:redsync", "AAAAAAAAAAAAAAAAAAAAAA==", "EX", 3600)
	servers.Do("SET", "a*:job:lasting", "AAAAAAAAAAAAAAAAAAAAAA==")
	c := connect(t, servers.URLs(), append(steady, redlock.WithKeyPrefix("a*:"))...)
	lock(t, connect(t, servers.URLs(), append(steady, redlock.WithKeyPrefix("ab:"))...), "job:not ours")
	lock(t, c, "job:\xff")
	lock(t, c, "other")
	must(t, errOf(c.RLock(t.Context(), "job:read")), errOf(c.Acquire(t.Context(), "job:slots", 3)))

	statuses, err := c.List(t.Context(), "job:*")
	must(t, err)
	var got []string
	for _, s := range statuses {
		got = append(got, fmt.Sprint(s.Name, " ", s.Kind, " ", s.Limit))
	}
	if want := []string{"job:read read 0", "job:redsync foreign 0", "job:slots semaphore 3", "job:\xff exclusive 0"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if servers[0].Info("cmdstat_keys") != "" {
		t.Error("it called KEYS")
	}
}

func TestForcedReleaseAdmitsNobodyWhileTheHolderTrustsItsLease(t *testing.T) {
	eachKind(t, func(t *testing.T, servers testbed.Servers, take taker) {
		c := connect(t, servers.URLs(), steady...)
		lease := take.now(t, c)
		forceRelease(t, c, 1)
		wantErr(t, asWriter.try(t, c), redlock.ErrHeld)
		if holder := inspect(t, c, "name").Holders[0]; !holder.Broken || holder.TimeLeft < longTTL-time.Minute || holder.TimeLeft > longTTL {
			t.Errorf("tombstone = %+v", holder)
		}
		wantErr(t, lease.Extend(t.Context()), redlock.ErrLost)

		forceRelease(t, c, 0)
		waiting := asWriter.later(t, c)
		forceRelease(t, c, 1, redlock.Immediately())
		unlock(t, receive(t, waiting))
	})
}

func TestForcedReleaseSparesOtherOwnersAndLaterHolders(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	dead := connect(t, servers.URLs(), append(steady, redlock.WithOwner("dead"))...)
	c := connect(t, servers.URLs(), steady...)
	asReader.now(t, dead)
	live := asReader.now(t, c)
	forceRelease(t, c, 0, redlock.OnlyOwner(""), redlock.Immediately())
	forceRelease(t, c, 1, redlock.OnlyOwner("dead"), redlock.Immediately())
	seen := inspect(t, c, "name")
	unlock(t, live)

	later := asWriter.now(t, c)
	forceRelease(t, c, 0, redlock.OnlyHolders(seen.Holders...), redlock.Immediately())
	must(t, later.Extend(t.Context()))
}

func TestForcedReleaseSwapsOnlyTheTokenThatItSaw(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 1)
	proxy := servers.Proxies()[0]
	lock(t, connect(t, servers.URLs(), steady...), "name")
	proxy.Intercept(func(command []string) testbed.Action {
		if isScript(command, "force") {
			occupy(servers, "name")
		}
		return testbed.Forward
	})
	must(t, errOf(connect(t, []string{proxy.Addr()}, steady...).ForceRelease(t.Context(), "name", redlock.Immediately())))
	if got := servers[0].Get("name"); got != foreignToken {
		t.Errorf("the successor's token became %q", got)
	}
}

func TestForcedReleaseNeverTouchesData(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	c := connect(t, servers.URLs(), steady...)
	servers.Do("SET", "lasting", "data")
	servers.Do("HSET", "hash", "field", "data")
	servers.Do("EXPIRE", "hash", 3600)
	servers.Do("SET", "name", "a secret", "EX", 3600)
	for _, name := range []string{"lasting", "hash"} {
		wantState(t, c, name, redlock.StateHeld, redlock.KindData)
		wantErr(t, errOf(c.ForceRelease(t.Context(), name, redlock.Immediately(), redlock.IncludingForeign())), redlock.ErrNotLock)
	}
	holder := wantState(t, c, "name", redlock.StateHeld, redlock.KindForeign).Holders[0]
	if strings.Contains(fmt.Sprintf("%+v", holder), "secret") {
		t.Errorf("the holder shows the value: %+v", holder)
	}
	wantErr(t, errOf(c.ForceRelease(t.Context(), "name", redlock.Immediately())), redlock.ErrNotLock)

	servers[1:].Do("DEL", "name")
	forceRelease(t, c, 0, redlock.Immediately())
	if got := servers[0].Get("name"); got != "a secret" {
		t.Errorf("data on one node became %q", got)
	}
	servers.Do("SET", "name", "a lock after all", "EX", 3600)
	forceRelease(t, c, 1, redlock.Immediately(), redlock.IncludingForeign())
	wantState(t, c, "name", redlock.StateFree, redlock.KindNone)
}

// The values are spelled out, because later releases must go on reading them.
func TestStoredFormatOneIsRead(t *testing.T) {
	t.Parallel()
	const token = "q1:0b7e1f3a-52c4-4d0e-9a55-6f1d2c3b4a59:1798875797838:web-1/billing/4242"
	servers := testbed.Start(t, 1)
	expiry := time.Now().Add(longTTL).UnixMilli()
	for name, value := range map[string]string{"lock": token, "broken": "q1broken:" + token, "read": "q1readers", "slots": "q1semaphore:4", "marked": "q1next:7:abc"} {
		servers.Do("SET", name, value)
		servers.Do("PEXPIREAT", name, expiry)
	}
	servers.Do("ZADD", "redlock:holders:read", expiry, token)
	servers.Do("ZADD", "redlock:holders:slots", expiry, 2, 0, 3)
	servers.Do("HSET", "redlock:slots:slots", 2, token)
	servers.Do("ZADD", "redlock:queue:marked", 7, "abc")
	servers.Do("HSET", "redlock:waiters:marked", "abc", fmt.Sprint(expiry, " 5 q1readers"), "highest", 9)

	c := connect(t, servers.URLs())
	for name, kind := range map[string]redlock.Kind{"lock": redlock.KindExclusive, "broken": redlock.KindExclusive, "read": redlock.KindRead, "slots": redlock.KindSemaphore} {
		holders := wantState(t, c, name, redlock.StateHeld, kind).Holders
		if h := holders[0]; len(holders) != 1 || h.Owner != "web-1/billing/4242" || h.Since.UnixMilli() != 1798875797838 ||
			h.Broken != (name == "broken") || (h.Slot == 2) != (name == "slots") {
			t.Errorf("%s: holders = %+v", name, holders)
		}
	}
	if n := wantState(t, c, "marked", redlock.StateFree, redlock.KindNone).Waiters; n != 5 {
		t.Errorf("%d waiters, want 5", n)
	}
}
