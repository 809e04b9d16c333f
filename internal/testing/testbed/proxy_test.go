package testbed

import (
	"fmt"
	"slices"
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

func TestInjectReachesTheClient(t *testing.T) {
	_, proxy, conn := proxied(t)
	proxy.Inject("+unasked\r\n")
	if reply, err := conn.Receive(); reply != "unasked" {
		t.Errorf("received %v, %v", reply, err)
	}
}

func FuzzCommandsAreSplitWhereTheyEnd(f *testing.F) {
	f.Add("SET", "a\r\nb", "*1\r\n$9223372036854775807\r\n")
	f.Add("", "", "%2\r\n$-1\r\n")
	f.Fuzz(func(t *testing.T, name, argument, next string) {
		command := fmt.Sprintf("*2\r\n$%d\r\n%s\r\n$%d\r\n%s\r\n", len(name), name, len(argument), argument)
		if size := valueSize([]byte(command + next)); size != len(command) {
			t.Errorf("size = %d, want %d", size, len(command))
		}
		if size := valueSize([]byte(command[:len(command)-1])); size != 0 {
			t.Errorf("a partial command has size %d", size)
		}
		if got := words([]byte(command)); !slices.Equal(got, []string{name, argument}) {
			t.Errorf("words = %q", got)
		}
		if size := valueSize([]byte(next)); size > len(next) || len(words([]byte(next[:size]))) == 0 {
			t.Errorf("%q has size %d, or no name", next, size)
		}
	})
}
