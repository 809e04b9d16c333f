package testbed

import (
	"net"
	"testing"
	"time"

	"github.com/gomodule/redigo/redis"
)

func dial(t *testing.T, addr string, opts ...redis.DialOption) redis.Conn {
	t.Helper()
	conn, err := redis.Dial("tcp", addr, append(opts, redis.DialReadTimeout(patience))...)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func expectSilence(t *testing.T, conn redis.Conn, command string, args ...any) {
	t.Helper()
	if reply, err := redis.DoWithTimeout(conn, 100*time.Millisecond, command, args...); err == nil {
		t.Fatalf("%s was answered with %v", command, reply)
	}
}

func TestRestartForgetsAndKeepsTheAddress(t *testing.T) {
	server := StartServer(t)
	server.Do("SET", "key", "value")
	server.Do("SAVE")
	before := server.Info("run_id")

	server.Kill()
	if claim, err := net.ListenPacket("udp", server.Addr()); err == nil {
		_ = claim.Close()
		t.Error("the port of a dead server is up for grabs")
	}
	server.Restart()

	if keys, err := redis.Int(dial(t, server.Addr()).Do("DBSIZE")); err != nil || keys != 0 {
		t.Errorf("DBSIZE = %d, %v", keys, err)
	}
	if server.Info("run_id") == before {
		t.Errorf("run_id is still %q", before)
	}
}

func TestRestartFromSnapshotKeepsWhatWasSaved(t *testing.T) {
	server := StartServer(t)
	server.Do("SET", "key", "saved")
	server.Do("SAVE")
	server.Do("SET", "key", "later")
	server.RestartFromSnapshot()
	if value := server.Get("key"); value != "saved" {
		t.Errorf("the key holds %q", value)
	}
}

func TestPausedServerAnswersOnceResumed(t *testing.T) {
	server := StartServer(t)
	server.Pause()
	expectSilence(t, dial(t, server.Addr()), "PING")
	server.Resume()
	server.Do("PING")
}

func TestTLSAndUsers(t *testing.T) {
	certificates := NewCertificates(t)
	server := StartServer(t, TLS(certificates), Args("--tls-auth-clients", "yes"),
		Password("secret"), User("app", "other", "~app:*", "+set"))
	addr := NewProxy(t, server.Addr()).Addr()
	useTLS, config := redis.DialUseTLS(true), redis.DialTLSConfig(certificates.ClientConfig())

	if _, err := dial(t, addr, useTLS, config).Do("PING"); err == nil {
		t.Error("the default user needs no password")
	}
	app := dial(t, addr, useTLS, config, redis.DialUsername("app"), redis.DialPassword("other"))
	_, _ = app.Do("SET", "app:key", 1)
	_, _ = app.Do("SET", "forbidden", 1)
	if keys := server.Keys(); len(keys) != 1 || keys[0] != "app:key" {
		t.Errorf("keys = %q", keys)
	}
}
