package memnode_test

import (
	"errors"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/internal/memnode"
	"github.com/quorum/quorum/internal/testing/testbed"
)

func start(t *testing.T, config memnode.Config) *memnode.Node {
	node := memnode.New(config)
	t.Cleanup(node.Stop)
	return node
}

func dial(t *testing.T, node *memnode.Node) redis.Conn {
	t.Helper()
	conn, err := node.Pool().Dial()
	if err != nil {
		t.Fatal(err)
	}
	return conn
}

func do(t *testing.T, conn redis.Conn, command string, args ...any) any {
	t.Helper()
	reply, err := conn.Do(command, args...)
	if err != nil {
		t.Fatalf("%s: %v", command, err)
	}
	return reply
}

func info(t *testing.T, conn redis.Conn, field string) string {
	t.Helper()
	text, _ := redis.String(do(t, conn, "INFO"), nil)
	_, rest, _ := strings.Cut(text, field+":")
	value, _, _ := strings.Cut(rest, "\r\n")
	return value
}

func wantKeys(t *testing.T, node *memnode.Node, want ...string) {
	t.Helper()
	if got := node.Keys(); !slices.Equal(got, want) {
		t.Errorf("keys %q, want %q", got, want)
	}
}

func TestKeysExpireByTheNodesOwnClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		origin := time.Now()
		node := start(t, memnode.Config{Now: func() time.Time { return origin.Add(time.Hour + 2*time.Since(origin)) }})
		conn := dial(t, node)
		time.Sleep(time.Minute)
		do(t, conn, "SET", "k", "v", "PX", 1000)
		if now, _ := redis.Int64s(do(t, conn, "TIME"), nil); now[0] != origin.Add(62*time.Minute).Unix() {
			t.Errorf("TIME is %v", now)
		}
		time.Sleep(499 * time.Millisecond)
		wantKeys(t, node, "k")
		time.Sleep(2 * time.Millisecond)
		wantKeys(t, node)
	})
}

func TestRestartForgetsDataAgeAndIdentity(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := start(t, memnode.Config{Uptime: time.Minute})
		old := dial(t, node)
		do(t, old, "SET", "k", "v")
		runID := info(t, old, "run_id")
		if got := info(t, old, "uptime_in_seconds"); got != "60" {
			t.Errorf("uptime %s, want 60", got)
		}

		node.Stop()
		if _, err := old.Do("PING"); err == nil {
			t.Error("a connection outlived its node")
		}
		if _, err := node.Pool().Dial(); !errors.Is(err, memnode.ErrStopped) {
			t.Errorf("dialling a stopped node: %v", err)
		}

		time.Sleep(999 * time.Millisecond)
		node.Restart()
		time.Sleep(time.Millisecond)
		conn := dial(t, node)
		wantKeys(t, node)
		if info(t, conn, "run_id") == runID {
			t.Error("the run_id survived")
		}
		if got := info(t, conn, "uptime_in_seconds"); got != "1" {
			t.Errorf("uptime %s, want it overstated as 1", got)
		}
	})
}

func TestPausedNodeRunsCommandsLateEvenIfTheClientLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := start(t, memnode.Config{})
		node.Pause()
		if _, err := redis.DoWithTimeout(dial(t, node), time.Minute, "SET", "k", "v", "PX", 1000); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("got %v, want a timeout", err)
		}
		wantKeys(t, node)
		node.Resume()
		synctest.Wait()
		wantKeys(t, node, "k")
	})
}

func TestEvictionSparesLastingKeysAndIsCounted(t *testing.T) {
	node := start(t, memnode.Config{})
	conn := dial(t, node)
	do(t, conn, "SET", "lasting", "v")
	do(t, conn, "SET", "spared", "v", "EX", 600)
	do(t, conn, "SET", "victim", "v", "EX", 600)
	node.Evict(func(key string) bool { return key != "spared" })
	wantKeys(t, node, "lasting", "spared")
	if count := info(t, conn, "evicted_keys"); count != "1" {
		t.Errorf("it counts %q evictions", count)
	}
}

func TestScriptsPublishToLiveSubscribers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := start(t, memnode.Config{})
		conn, subscriber := dial(t, node), dial(t, node)
		publish := func() any { return do(t, conn, "EVAL", "return redis.call('PUBLISH', 'c', 'hello')", 0) }
		do(t, subscriber, "SUBSCRIBE", "c")
		if got := publish(); got != int64(1) {
			t.Errorf("%v receivers, want 1", got)
		}
		if push, err := redis.Strings(subscriber.Receive()); !slices.Equal(push, []string{"message", "c", "hello"}) {
			t.Errorf("received %q, %v", push, err)
		}
		if pong, err := redis.Strings(subscriber.Do("PING")); !slices.Equal(pong, []string{"pong", ""}) {
			t.Errorf("a subscriber's PING gave %q, %v", pong, err)
		}
		subscriber.Close()
		synctest.Wait()
		if got := publish(); got != int64(0) {
			t.Errorf("%v receivers, want none", got)
		}
	})
}

func TestScriptsAnswerAsOnARealServer(t *testing.T) {
	if !testbed.VersionAtLeast(t, 7, 0) {
		t.Skip("a memnode imitates Redis 7")
	}
	server, err := redis.DialURL(testbed.Start(t, 1).URLs()[0])
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	fake := dial(t, start(t, memnode.Config{}))

	for _, script := range []string{
		"return",
		"return {KEYS, ARGV}",
		"return {1, 2.9, 'x', true, false, {}, nil, 'cut off'}",
		"return redis.call('SET', KEYS[1], 1800000000000123)",
		"return {redis.call('GET', KEYS[1]), redis.call('GET', 'none') == false, redis.call('TYPE', KEYS[1]).ok}",
		"return redis.call('MGET', 'none', KEYS[1])",
		"redis.call('ZADD', 'z', 1800000000001, 'm') return redis.call('ZRANGE', 'z', 0, -1, 'WITHSCORES')",
		"return #redis.call('ZRANGE', 'none', 0, -1)",
		"return redis.call('GET', 'z')",
		"return string.sub(redis.pcall('GET', 'z').err, 1, 9)",
		"return not pcall(redis.call, 'GET', 'z')",
		"return redis.error_reply('MINE failed')",
		"return redis.status_reply('FINE')",
		"return {table.concat({'a', 'b'}, ' '), math.max(1, 2), string.format('%.0f', 1800000000000123)}",
		"return string.match(redis.call('INFO', 'stats'), 'evicted_keys:(%d+)')",
		"return redis.call()",
		"local t, done, n = {}, true, 1 for i = 1, 3 do local r = i > 1 and {i} t[#t + 1], done, n = r or 1, done and not r, n + i end return {t, done, n}",
		"local v, m = 'x', {} local function f() return v, m end if v then v, m = false, nil end return {f() == false, v == false, m == nil}",
		"return {string.match('', '^%S*'), string.match('id 1', '^%S*'), string.match('', '^(%S*) (.*)$') == nil, string.match('0 0 ', '(%d+) (%d+) (.*)')}",
		"local words = {} for word in string.gmatch('SET $ 0', '%S+') do words[#words + 1] = word end return words",
		"return {'1800000000' * 1000000 + '123456', (1800000000123 + '5') .. '', '10' < '9', unpack({1, 2, 3}, 2, 3)}",
		"redis.call('ZADD', 'none', 'XX', 0, 0) redis.call('SET', 'none', 0, 'XX') redis.pcall('HSET', 'none', 0, 0, 0) return redis.call('EXISTS', 'none')",
		"redis.call('HSET', 'h', 'f', 1) return redis.call('HMGET', 'h', 'none', 'f')",
		"redis.call('SET', 'brief', 1) redis.call('PEXPIRE', 'brief', -5) return redis.call('PTTL', 'brief')",
		"return 1 + {}",
		"not Lua",
		"local t = {} for i = 1, 2000 do t[i] = i end return redis.call('EXISTS', unpack(t))",
	} {
		answer := func(conn redis.Conn) any {
			reply, err := conn.Do("EVAL", script, 1, "key", "a\x00\xff", "")
			if err != nil {
				return redis.Error(strings.Fields(err.Error())[0])
			}
			return reply
		}
		if got, want := answer(fake), answer(server); !reflect.DeepEqual(got, want) {
			t.Errorf("%s\n got %#v\nwant %#v", script, got, want)
		}
	}
}
