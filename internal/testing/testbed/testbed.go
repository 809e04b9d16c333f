// Package testbed gives tests and benchmarks real Redis servers on loopback,
// and a proxy that makes the network to them misbehave. Whatever it starts
// ends with the test.
//
// The variable QUORUM_TEST_SERVER names the server's binary: redis-server by
// default, or valkey-server.
package testbed

import (
	"fmt"
	"os"
	"sync"
	"testing"
	"time"
)

// patience bounds every wait. It is long because only a failing test uses it up.
const patience = 30 * time.Second

// Eventually waits until done reports true. The format and its arguments say
// what the test was waiting for, should that never happen.
func Eventually(tb testing.TB, done func() bool, format string, args ...any) {
	tb.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("waited %v for: %s", patience, fmt.Sprintf(format, args...))
		}
	}
}

var announced sync.Map // of reasons for a skip

// Unavailable skips a test for want of a tool. In CI it fails the test, so
// that a broken set-up cannot pass for a green run.
func Unavailable(tb testing.TB, reason string) {
	tb.Helper()
	if os.Getenv("CI") != "" {
		tb.Fatalf("%s, and CI may not skip", reason)
	}
	if _, repeated := announced.LoadOrStore(reason, true); !repeated {
		announce(fmt.Sprintf("skipping %s and the tests like it: %s\n", tb.Name(), reason))
	}
	tb.Skip(reason)
}

// announce writes to the terminal, because "go test ./..." hides all that a
// passing package prints. Without a terminal, -v shows the reasons.
func announce(message string) {
	if terminal, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0); err == nil {
		_, _ = terminal.WriteString(message)
		_ = terminal.Close()
	}
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
