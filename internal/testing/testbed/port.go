package testbed

import (
	"math/rand/v2"
	"net"
	"syscall"
	"testing"
)

// These ports lie below the range that the kernel hands out by itself, even
// with the 10,000 that a cluster node adds for its bus.
const (
	firstPort = 10000
	portCount = 10000
)

// ReservePort returns a loopback TCP port on which nothing listens, and which
// stays the test's own even while its server is down. The reservation is a UDP
// socket of the same number: other test processes see it, and it cannot
// outlive this one.
func ReservePort(tb testing.TB) int {
	tb.Helper()
	loopback := net.IPv4(127, 0, 0, 1)
	// A child forked meanwhile would keep the probe open until its exec.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	for range 1000 {
		port := firstPort + rand.IntN(portCount)
		claim, err := net.ListenUDP("udp", &net.UDPAddr{IP: loopback, Port: port})
		if err != nil {
			continue
		}
		probe, err := net.ListenTCP("tcp", &net.TCPAddr{IP: loopback, Port: port})
		if err != nil {
			_ = claim.Close()
			continue
		}
		_ = probe.Close()
		tb.Cleanup(func() { _ = claim.Close() })
		return port
	}
	tb.Fatal("found no free port on 127.0.0.1")
	return 0
}
