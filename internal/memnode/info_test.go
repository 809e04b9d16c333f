package memnode_test

import (
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/internal/memnode"
	"github.com/quorum/quorum/internal/testing/testbed"
)

// A reader reads from INFO what a memnode and a real server must agree on.
type reader struct {
	do  func(command string, args ...any) any
	ids map[string]string
}

func (w *reader) fields(section ...any) map[string]string {
	text, _ := redis.String(w.do("INFO", section...), nil)
	fields := map[string]string{}
	for line := range strings.SplitSeq(text, "\r\n") {
		if name, value, ok := strings.Cut(line, ":"); ok {
			// Valkey has its own name for one field.
			fields[strings.Replace(name, "server_mode", "redis_mode", 1)] = value
		}
	}
	return fields
}

// look tells of an id only whether it is new, and of an offset whether it is set.
func (w *reader) look() map[string]any {
	fields := w.fields()
	seen := map[string]any{"inherited": fields["second_repl_offset"] != "-1", "value": w.do("GET", "k")}
	for _, name := range []string{"redis_mode", "role", "connected_slaves", "repl_backlog_active", "maxmemory_policy", "evicted_keys"} {
		seen[name] = fields[name]
	}
	for _, name := range []string{"run_id", "master_replid"} {
		seen["new "+name], seen["length of "+name] = fields[name] != w.ids[name], len(fields[name])
	}
	const copied = "total_net_repl_input_bytes"
	seen["new "+copied] = fields[copied] != w.ids[copied]
	w.ids = fields
	commands := w.fields("commandstats")
	for _, name := range []string{"flushall", "flushdb", "swapdb", "replicaof", "config|resetstat"} {
		seen[name], _, _ = strings.Cut(commands["cmdstat_"+name], ",usec=")
	}
	return seen
}

func TestInfoFollowsLossesOfDataAsOnARealServer(t *testing.T) {
	if !testbed.VersionAtLeast(t, 7, 0) {
		t.Skip("a memnode imitates Redis 7")
	}
	servers := testbed.Start(t, 3, testbed.Args("--repl-diskless-sync-delay", "0"))
	server, replica, empty := servers[0], servers[1], servers[2]
	node := start(t, memnode.Config{})
	genuine := &reader{do: func(command string, args ...any) any { return server.Do(command, args...) }}
	fake := &reader{do: func(command string, args ...any) any { return do(t, dial(t, node), command, args...) }}
	compare := func(after string) {
		t.Helper()
		if got, want := fake.look(), genuine.look(); !reflect.DeepEqual(got, want) {
			t.Errorf("after %s\n got %v\nwant %v", after, got, want)
		}
	}
	both := func(command string, args ...any) {
		t.Helper()
		genuine.do(command, args...)
		fake.do(command, args...)
		compare(command)
	}
	follow := func(replica, master *testbed.Server) {
		replica.Do("REPLICAOF", "127.0.0.1", master.Port())
		testbed.Eventually(t, func() bool { return replica.Info("master_link_status") == "up" }, "the replica does not sync")
	}

	for _, loss := range [][]any{{"FLUSHALL"}, {"FLUSHDB"}, {"SWAPDB", 0, 1}, {"CONFIG", "resetstat"}} {
		both("SET", "k", "v")
		both(loss[0].(string), loss[1:]...)
	}
	server.Do("FLUSHALL")
	node.Flush()
	compare("Flush")
	server.Do("CONFIG", "RESETSTAT")
	node.ResetStats()
	compare("ResetStats")

	follow(server, empty)
	server.Do("REPLICAOF", "NO", "ONE")
	node.Resync(memnode.Snapshot{})
	compare("Resync")

	server.Restart()
	node.Restart()
	both("SET", "k", "old")
	follow(replica, server)
	node.AttachReplica()
	compare("AttachReplica")

	old := node.Snapshot()
	replica.Do("REPLICAOF", "NO", "ONE")
	server.Do("SET", "k", "new")
	fake.do("SET", "k", "new")
	server = replica
	node.Promote(old)
	compare("Promote")
}

func TestInfoHasTheSectionsOfARealServer(t *testing.T) {
	if !testbed.VersionAtLeast(t, 7, 0) {
		t.Skip("a memnode imitates Redis 7")
	}
	conn := dial(t, start(t, memnode.Config{}))
	server, err := redis.DialURL(testbed.StartServer(t).URL())
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	genuine := &reader{do: func(command string, args ...any) any { return do(t, server, command, args...) }}
	fake := &reader{do: func(command string, args ...any) any { return do(t, conn, command, args...) }}
	genuine.fields()
	fake.fields()
	known := fake.fields("all")
	for _, section := range [][]any{nil, {"server"}, {"memory"}, {"STATS"}, {"replication"}, {"commandstats"}, {"all"}, {"none"}} {
		got, want := fake.fields(section...), genuine.fields(section...)
		for name := range known {
			if (got[name] == "") != (want[name] == "") {
				t.Errorf("INFO %v: %s is %q, and %q on a real server", section, name, got[name], want[name])
			}
		}
	}
	for _, w := range []*reader{genuine, fake} {
		w.do("CONFIG", "RESETSTAT")
		w.do("EVAL", "return redis.call('GET', 'k')", 0)
		if got := w.fields("stats")["total_commands_processed"]; got != "3" {
			t.Errorf("%s commands were counted, want 3", got)
		}
	}
}

func TestSnapshotsBringBackOldDataThatHasAged(t *testing.T) {
	for name, test := range map[string]struct {
		restore   func(*memnode.Node, memnode.Snapshot)
		uptime    string
		connected bool
	}{
		"RestartFrom": {(*memnode.Node).RestartFrom, "0", false},
		"Promote":     {(*memnode.Node).Promote, "86400", false},
		"Resync":      {(*memnode.Node).Resync, "2", true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				node := start(t, memnode.Config{})
				old := dial(t, node)
				do(t, old, "SET", "brief", "v", "PX", 1000)
				do(t, old, "SET", "string", "v", "PX", 5000)
				do(t, old, "HSET", "hash", "f", "v")
				do(t, old, "ZADD", "zset", 7, "m")
				snapshot := node.Snapshot()
				do(t, old, "ZADD", "zset", 8, "m")
				do(t, old, "SET", "later", "v")
				time.Sleep(2 * time.Second)

				test.restore(node, snapshot)
				if _, err := old.Do("PING"); (err == nil) != test.connected {
					t.Errorf("the old connection answers with %v", err)
				}
				wantKeys(t, node, "hash", "string", "zset")
				conn := dial(t, node)
				got := []any{do(t, conn, "PTTL", "string"), do(t, conn, "HGET", "hash", "f"), do(t, conn, "ZSCORE", "zset", "m"), info(t, conn, "uptime_in_seconds")}
				if want := []any{int64(3000), []byte("v"), []byte("7"), test.uptime}; !reflect.DeepEqual(got, want) {
					t.Errorf("got %v, want %v", got, want)
				}
			})
		})
	}
}
