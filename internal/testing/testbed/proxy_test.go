package testbed

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gomodule/redigo/redis"
)

func proxied(t *testing.T) (*Server, *Proxy, redis.Conn) {
	t.Helper()
	server := StartServer(t)
	proxy := NewProxy(t, server.Addr())
	conn := dial(t, proxy.Addr())
	_, err := conn.Do("PING")
	must(t, err)
	return server, proxy, conn
}

func TestDelayAppliesEachWay(t *testing.T) {
	_, proxy, conn := proxied(t)
	proxy.Delay(BothWays, 50*time.Millisecond)
	start := time.Now()
	_, err := conn.Do("PING")
	if took := time.Since(start); err != nil || took < 100*time.Millisecond {
		t.Errorf("PING took %v: %v", took, err)
	}
}

func TestUnansweredCommands(t *testing.T) {
	for name, tc := range map[string]struct {
		inject          func(*Proxy)
		runs, runsLater bool
	}{
		"silent requests": {inject: func(p *Proxy) { p.Silence(Requests) }},
		"silent replies":  {inject: func(p *Proxy) { p.Silence(Replies) }, runs: true},
		"held requests":   {inject: func(p *Proxy) { p.Hold(Requests) }, runsLater: true},
		"refused":         {inject: (*Proxy).Refuse},
		"stalled":         {inject: func(p *Proxy) { p.Once("SET", Stall) }, runsLater: true},
		"severed":         {inject: func(p *Proxy) { p.Once("SET", Sever) }},
		"lost reply":      {inject: func(p *Proxy) { p.Once("SET", LoseReply) }, runs: true},
	} {
		t.Run(name, func(t *testing.T) {
			server, proxy, conn := proxied(t)
			tc.inject(proxy)
			expectSilence(t, conn, "SET", "key", "value")
			Eventually(t, func() bool { return (server.Get("key") != "") == tc.runs }, "SET to have run: %v", tc.runs)

			proxy.Heal()
			Eventually(t, func() bool { return server.Info("connected_clients") == "1" }, "the connection to end")
			if ran := server.Get("key") != ""; ran != (tc.runs || tc.runsLater) {
				t.Errorf("SET has run: %v", ran)
			}
			_, err := dial(t, proxy.Addr()).Do("PING")
			must(t, err)
		})
	}
}

func TestAnswerKeepsItsPlaceInThePipeline(t *testing.T) {
	_, proxy, conn := proxied(t)
	proxy.Always("SET", Answer("-OOM canned\r\n"))
	must(t, conn.Send("INCR", "key"))
	must(t, conn.Send("SET", "key", 10))
	must(t, conn.Send("INCR", "key"))
	if replies, err := conn.Do(""); fmt.Sprint(replies) != "[1 OOM canned 2]" {
		t.Errorf("replies = %v, %v", replies, err)
	}
}

func TestRepliesAreRewrittenAndCommandsSubstitutedInPlace(t *testing.T) {
	_, proxy, conn := proxied(t)
	proxy.Intercept(func(command []string) Action {
		return map[string]Action{
			"INCR": Rewrite(func(reply string) string { return ":-" + reply[1:] }),
			"DECR": Substitute("INCRBY", "key", "10"),
		}[command[0]]
	})
	for _, command := range []string{"INCR", "DECR", "EXISTS", "INCR"} {
		must(t, conn.Send(command, "key"))
	}
	if replies, err := conn.Do(""); fmt.Sprint(replies) != "[-1 11 1 -12]" {
		t.Errorf("replies = %v, %v", replies, err)
	}
}

func TestInjectReachesTheClient(t *testing.T) {
	_, proxy, conn := proxied(t)
	proxy.Inject("+unasked\r\n")
	if reply, err := conn.Receive(); reply != "unasked" {
		t.Errorf("received %v, %v", reply, err)
	}
}

func TestThrottleLimitsBandwidth(t *testing.T) {
	_, proxy, conn := proxied(t)
	proxy.Throttle(Replies, 10_000)
	sent, start := strings.Repeat("x", 2000), time.Now()
	echo, err := redis.String(conn.Do("ECHO", sent))
	if took := time.Since(start); echo != sent || took < 200*time.Millisecond {
		t.Errorf("%d bytes came back in %v: %v", len(echo), took, err)
	}
}

func TestForgottenConnectionsStayOpenAndSilent(t *testing.T) {
	server, proxy, conn := proxied(t)
	proxy.Forget()
	proxy.Heal()
	if _, err := redis.DoWithTimeout(conn, 100*time.Millisecond, "SET", "key", "old"); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the forgotten connection gave %v", err)
	}
	_, err := dial(t, proxy.Addr()).Do("APPEND", "key", "new")
	if got := server.Get("key"); got != "new" {
		t.Errorf("key = %q: %v", got, err)
	}
}

func TestRetargetMovesOnlyNewConnections(t *testing.T) {
	first, proxy, conn := proxied(t)
	second := StartServer(t)
	proxy.Retarget(second.Addr())
	_, err := dial(t, proxy.Addr()).Do("SET", "key", "new")
	must(t, err)
	_, err = conn.Do("SET", "key", "old")
	must(t, err)
	if first.Get("key") != "old" || second.Get("key") != "new" {
		t.Errorf("the servers hold %q and %q", first.Get("key"), second.Get("key"))
	}
}
