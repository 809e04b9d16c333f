package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/quorum/quorum/internal/testing/testbed"
)

func TestServesTheMetricsOfARealLock(t *testing.T) {
	nodes := testbed.Start(t, 3).Addrs()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- run(ctx, listener, nodes) }()

	for _, metric := range []string{
		"redlock_node_state", "redlock_leases_held", "redlock_attempt_duration_seconds_count",
		"redlock_wait_duration_seconds_count", "redlock_renewal_duration_seconds_count", "redlock_hold_duration_seconds_count",
	} {
		testbed.Eventually(t, func() bool { return strings.Contains(scrape(t, listener.Addr()), "\n"+metric+"{") }, "%s to be served", metric)
	}
	stop()
	if err := <-done; err != nil {
		t.Error(err)
	}
}

func scrape(t *testing.T, addr net.Addr) string {
	t.Helper()
	response, err := http.Get("http://" + addr.String() + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return string(body)
}
