package testbed

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
)

func binaryName() string { return cmp.Or(os.Getenv("QUORUM_TEST_SERVER"), "redis-server") }

// Binary returns the path of the server under test. Without one, the test is
// Unavailable.
func Binary(tb testing.TB) string {
	tb.Helper()
	path, err := exec.LookPath(binaryName())
	if err != nil {
		Unavailable(tb, binaryName()+" is not installed (make test installs it)")
	}
	return path
}

var version = sync.OnceValues(func() ([]int, error) {
	banner, err := exec.Command(binaryName(), "--version").Output()
	if err != nil {
		return nil, err
	}
	var major, minor int
	_, number, _ := strings.Cut(string(banner), " v=")
	if _, err := fmt.Sscanf(number, "%d.%d", &major, &minor); err != nil {
		return nil, fmt.Errorf("found no version in %q: %w", banner, err)
	}
	return []int{major, minor}, nil
})

// VersionAtLeast reports whether the server under test is of that version or a
// later one. Valkey's numbers go on from Redis 7.2.
func VersionAtLeast(tb testing.TB, major, minor int) bool {
	tb.Helper()
	Binary(tb)
	found, err := version()
	must(tb, err)
	return slices.Compare(found, []int{major, minor}) >= 0
}
