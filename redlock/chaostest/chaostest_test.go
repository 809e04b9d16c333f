package chaostest_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/internal/chaos"
	"github.com/quorum/quorum/redlock"
	"github.com/quorum/quorum/redlock/chaostest"
)

const (
	ttl = time.Second
	// serviceVariable turns the test binary into a service, which is fenced or not.
	serviceVariable = "CHAOSTEST_SERVICE"
)

var quiet = redlock.WithLogger(slog.New(slog.DiscardHandler))

func TestMain(m *testing.M) {
	if mode := os.Getenv(serviceVariable); mode != "" {
		locks, err := redlock.Dial(strings.Split(os.Getenv("REDLOCK_NODES"), ","),
			redlock.WithHistory(), redlock.WithTTL(ttl), redlock.WithRestartGuard(0), quiet)
		if err != nil {
			panic(err)
		}
		// The deadline ends a service whose test has crashed.
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
		defer cancel()
		serve(ctx, locks, mode == "fenced")
		return
	}
	m.Run()
}

func serve(ctx context.Context, locks *redlock.Coordinator, fenced bool) {
	for ctx.Err() == nil {
		_ = locks.Do(ctx, "account", func(ctx context.Context) error {
			if fenced {
				if _, err := redlock.FromContext(ctx).Fence(ctx); err != nil {
					return err
				}
			}
			select {
			case <-ctx.Done():
			case <-time.After(20 * time.Millisecond):
			}
			return nil
		})
	}
}

// verdicts collects what would fail a test.
type verdicts struct {
	testing.TB
	errors string
}

func (v *verdicts) Errorf(format string, args ...any) { v.errors += fmt.Sprintf(format, args...) }

func unguarded(t testing.TB) *chaostest.Cluster {
	return chaostest.Start(t, chaostest.WithTTL(ttl), chaostest.WithRestartGuard(0))
}

func lockOnce(t *testing.T, locks *redlock.Coordinator, name string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := locks.Do(ctx, name, func(context.Context) error { return nil }); err != nil && !errors.Is(err, redlock.ErrLost) {
		t.Fatal(err)
	}
}

func send(url string, timeout time.Duration, command string, args ...any) (any, error) {
	conn, err := redis.DialURL(url, redis.DialReadTimeout(timeout))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.Do(command, args...)
}

func TestEachFaultDoesWhatItSays(t *testing.T) {
	t.Parallel()
	nodes := unguarded(t)
	for fault, want := range map[chaostest.Fault]struct{ silent, forgets bool }{
		chaostest.Kill: {true, true}, chaostest.Pause: {true, false}, chaostest.Cut: {true, false},
		chaostest.Restart: {false, true}, chaostest.Flush: {false, true}, chaostest.Delay: {false, false},
	} {
		struck, spared := nodes.URLs()[4], nodes.URLs()[0]
		_, _ = send(struck, time.Minute, "SET", "somebody's data", 1)
		heal := nodes.Inject(fault, 4)
		timeout, start := time.Minute, time.Now()
		if want.silent {
			timeout = 100 * time.Millisecond
		}
		if _, err := send(struck, timeout, "PING"); (err != nil) != want.silent || fault == chaostest.Delay && time.Since(start) < ttl/10 {
			t.Errorf("%s: PING gave %v after %v", fault, err, time.Since(start))
		}
		if _, err := send(spared, time.Minute, "PING"); err != nil {
			t.Errorf("%s: another node gave %v", fault, err)
		}
		heal()
		if kept, err := redis.Bool(send(struck, time.Minute, "EXISTS", "somebody's data")); err != nil || kept == want.forgets {
			t.Errorf("%s: healed, the node has its key: %v, %v", fault, kept, err)
		}
	}
	// The key that is left on a node is not the check's business.
	lockOnce(t, nodes.Dial(quiet), "account")
}

func TestOverlappingFaultsHealInAnyOrder(t *testing.T) {
	t.Parallel()
	nodes := unguarded(t)
	resume, revive := nodes.Inject(chaostest.Pause, 0, 1, 2), nodes.Inject(chaostest.Kill, 0, 1, 2)
	nodes.Inject(chaostest.Restart, 1)
	resume()
	revive()
	lockOnce(t, nodes.Dial(quiet), "account")
}

func TestACorrectServicePassesASchedule(t *testing.T) {
	t.Parallel()
	nodes := chaostest.Start(t, chaostest.WithTTL(ttl), chaostest.WithRestartGuard(ttl))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	for range 2 {
		go serve(ctx, nodes.Dial(quiet), true)
	}
	nodes.Run(6 * ttl)
	lockOnce(t, nodes.Dial(quiet), "another")
	nodes.Check()
}

func TestAFrozenHolderNeedsItsFencingToken(t *testing.T) {
	t.Parallel()
	for mode, want := range map[string]string{"fenced": "", "careless": "work past its lease: "} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			v := &verdicts{TB: t}
			nodes := unguarded(v)
			cmd := exec.Command(os.Args[0])
			cmd.Env = append(os.Environ(), serviceVariable+"="+mode)
			stop := nodes.Spawn(cmd)
			thaw := nodes.Inject(chaostest.Freeze)
			rival := nodes.Dial(quiet)
			lease, err := rival.Lock(t.Context(), "account")
			if err != nil {
				t.Fatal(err)
			}
			if mode == "fenced" {
				_, _ = lease.Fence(t.Context())
			}
			_ = lease.Unlock(t.Context())
			thaw()
			nodes.Inject(chaostest.Freeze)() // it holds again, so it has unlocked
			stop()
			nodes.Check()
			if (v.errors == "") != (want == "") || want != "" && !strings.Contains(v.errors, want+"1") {
				t.Errorf("want %q, got: %s", want, v.errors)
			}
		})
	}
}

func TestAnEmptyRunFailsEvenWithoutACheck(t *testing.T) {
	t.Parallel()
	v := &verdicts{}
	t.Run("empty", func(t *testing.T) {
		v.TB = t
		unguarded(v)
	})
	if !strings.Contains(v.errors, "nothing was recorded") && !v.Skipped() {
		t.Errorf("got %q", v.errors)
	}
}

func TestSetenvLeadsAServiceToTheNodes(t *testing.T) {
	unguarded(t).Setenv()
	locks, err := redlock.Dial(strings.Split(os.Getenv("REDLOCK_NODES"), ","), redlock.WithHistory(), redlock.WithRestartGuard(0))
	if err != nil {
		t.Fatal(err)
	}
	defer locks.Close()
	lockOnce(t, locks, "account")
}

func TestTheSeedAndTheServersArgumentsTakeEffect(t *testing.T) {
	t.Setenv("REDLOCK_CHAOS_SEED", "")
	nodes := chaostest.Start(t, chaostest.WithRestartGuard(0), chaostest.WithSeed(7), chaostest.WithServerArgs("--maxclients", "123"))
	if seed := chaos.Of(nodes).Seed; seed != 7 {
		t.Errorf("the seed is %d, want 7", seed)
	}
	for _, url := range nodes.URLs() {
		config, err := redis.StringMap(send(url, time.Minute, "CONFIG", "GET", "maxclients"))
		if err != nil || config["maxclients"] != "123" {
			t.Errorf("%s has %v, %v; want a maxclients of 123", url, config, err)
		}
	}
	lockOnce(t, nodes.Dial(), "account")
}
