package recipes

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	redsyncredis "github.com/go-redsync/redsync/v4/redis"
	redsyncgoredis "github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
	"github.com/quorum/quorum/redlock/otelredlock"
)

// These recipes dial with the default restart guard. They share their servers,
// so that only the first waits for it.
func TestOnRealServers(t *testing.T) {
	t.Parallel() // No other parallel test sets work.
	servers := testbed.Start(t, 3)
	var clients []*redis.Client
	var pools []redsyncredis.Pool
	for _, addr := range servers.Addrs() {
		client := redis.NewClient(&redis.Options{Addr: addr})
		defer client.Close()
		clients, pools = append(clients, client), append(pools, redsyncgoredis.NewPool(client))
	}

	t.Run("beside redsync", func(t *testing.T) {
		locks := ready(t, must(sideBySide(clients, 8*time.Second)))
		wantExclusion(t, servers,
			func(ctx context.Context) error { return withRedsync(ctx, redsync.New(pools...)) },
			func(ctx context.Context) error { return withQuorum(ctx, locks) })
	})
	t.Run("beside redislock", func(t *testing.T) {
		locks := ready(t, must(sideBySide(clients[:1], 10*time.Second)))
		wantExclusion(t, servers,
			func(ctx context.Context) error { return withRedislock(ctx, redislock.New(clients[0])) },
			func(ctx context.Context) error { return tryWithQuorum(ctx, locks) })
	})
	t.Run("with telemetry", func(t *testing.T) {
		spans := tracetest.NewSpanRecorder()
		tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
		locks := ready(t, must(dialObserved(servers.Addrs(), byFamily, otelredlock.WithTracerProvider(tracers))))
		check(t, locks.Do(t.Context(), "order:1234", func(context.Context) error { return nil }))
		testbed.Eventually(t, func() bool {
			return slices.ContainsFunc(spans.Ended(), func(span sdktrace.ReadOnlySpan) bool {
				return slices.Contains(span.Attributes(), attribute.String("redlock.name", "order"))
			})
		}, "a span of the family")
	})
	t.Run("with a password that rotates", func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "secret")
		rotate := func(password string) {
			servers.Do("ACL", "SETUSER", "app", "on", "resetpass", ">"+password, "~*", "&*", "+@all")
			check(t, os.WriteFile(file, []byte(password+"\n"), 0o600))
		}
		rotate("old")
		locks := ready(t, must(dialWithRotation(servers.Addrs(), file)))
		rotate("new")
		for _, server := range servers {
			testbed.Eventually(t, func() bool { return server.Int("CLIENT", "KILL", "USER", "app") > 0 }, "a connection to drop")
		}
		testbed.Eventually(t, func() bool {
			return locks.Do(t.Context(), "rotated", func(context.Context) error { return nil }, redlock.WithoutWait()) == nil
		}, "a lock with the new password")
	})
}

func ready(t *testing.T, locks *redlock.Coordinator) *redlock.Coordinator {
	t.Cleanup(func() { _ = locks.Close() })
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	check(t, locks.Ready(ctx))
	return locks
}

// wantExclusion runs each recipe inside the other's work, where it must be refused.
func wantExclusion(t *testing.T, servers testbed.Servers, a, b func(context.Context) error) {
	for _, pair := range [][2]func(context.Context) error{{a, b}, {b, a}} {
		runs := 0
		work = func(context.Context) error {
			if runs++; runs > 1 {
				return nil
			}
			ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
			defer cancel()
			if pair[1](ctx) == nil {
				return errors.New("both libraries held the name")
			}
			return nil
		}
		check(t, pair[0](t.Context()))
		if runs != 1 {
			t.Errorf("the work ran %d times, want once", runs)
		}
		// A refused attempt may leave a key on a minority until it expires.
		servers.Do("DEL", "invoice:42")
	}
}
