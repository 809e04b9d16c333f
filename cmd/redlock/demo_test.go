package main

import (
	"context"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gomodule/redigo/redis"
	"github.com/spf13/cobra"

	"github.com/quorum/quorum/internal/memnode"
	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

func playDemo(t *testing.T, nodes *demoNodes) (account string, err error) {
	defer nodes.close()
	var out strings.Builder
	err = runDemo(t.Context(), printer{w: &out}, nodes, redlock.WithLogger(slog.New(slog.DiscardHandler)))
	return out.String(), err
}

// wantStory checks that the demo succeeds and says these things in this order.
func wantStory(t *testing.T, nodes *demoNodes, patterns ...string) {
	t.Helper()
	account, err := playDemo(t, nodes)
	story := regexp.MustCompile(strings.Join(append(patterns, "crashes", "takes over", "never two holders"), "(?s:.*)"))
	if err != nil || !story.MatchString(account) {
		t.Errorf("got %v, and want %q in:\n%s", err, patterns, account)
	}
}

func fiveEmbeddedNodes(t *testing.T) *demoNodes {
	nodes, err := embeddedNodes()
	if err != nil {
		t.Fatal(err)
	}
	return nodes
}

func TestDemoOnEmbeddedNodes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		wantStory(t, fiveEmbeddedNodes(t), "Node 4 dies", "Node 5 dies", `turns: worker-1 [1-9]`, "comes back empty", `no vote for 1\.0s`, "votes again")
		if took := time.Since(start); took > 10*time.Second {
			t.Errorf("it took %v of fake time", took)
		}
	})
}

func TestDemoKeepsTheMajorityOfADegradedSet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nodes := fiveEmbeddedNodes(t)
		nodes.fail(0)
		nodes.fail(4)
		wantStory(t, nodes, "With 3 of 5 nodes voting, none can be spared")
	})
}

func TestDemoCatchesTwoHolders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Every connection leads to a server of its own, which grants everything.
		splitBrain := &redis.Pool{Dial: func() (redis.Conn, error) {
			return memnode.New(memnode.Config{Uptime: time.Hour}).Pool().Dial()
		}}
		account, err := playDemo(t, &demoNodes{pools: []*redis.Pool{splitBrain}, close: func() {}})
		if err == nil || !strings.Contains(err.Error(), "exclusion failed") || strings.Contains(account, "never two holders") {
			t.Errorf("got %v after:\n%s", err, account)
		}
	})
}

func TestDemoLeavesOnlyAWitnessOnRealServers(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	servers.Do("SET", "precious", "data")
	connection := newConnection(new(cobra.Command))
	if err := connection.root.PersistentFlags().Set("nodes", strings.Join(servers.URLs(), ",")); err != nil {
		t.Fatal(err)
	}
	nodes, err := realNodes(connection)
	if err != nil {
		t.Fatal(err)
	}
	wantStory(t, nodes, "only cuts its own connections", "node 3 is "+servers[2].Addr())
	for i, server := range servers {
		testbed.Eventually(t, func() bool { return slices.Equal(server.Keys(), []string{"precious", "redlock:witness"}) }, "node %d to have only its own key and a witness", i+1)
	}
}

func TestDemoCableCutsOldAndNewConnections(t *testing.T) {
	node := memnode.New(memnode.Config{})
	defer node.Stop()
	c := &cable{pool: &redis.Pool{DialContext: func(context.Context) (redis.Conn, error) { return node.Pool().Dial() }}}
	conn, err := c.dial(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	c.setCut(true)
	if _, err := conn.Do("PING"); err == nil {
		t.Error("a connection survived the cut")
	}
	if _, err := c.dial(t.Context()); err == nil {
		t.Error("a connection was made through the cut")
	}
	c.setCut(false)
	if _, err := c.dial(t.Context()); err != nil {
		t.Errorf("after mending: %v", err)
	}
}
