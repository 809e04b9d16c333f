//go:build unix

package main_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/quorum/quorum/internal/testing/testbed"
)

func TestCertificateWithoutAMatchingName(t *testing.T) {
	certificates := testbed.NewCertificates(t)
	s := newSite(t, testbed.TLS(certificates))
	s.useNodes(s.servers.Addrs()...)
	run := func(status int, flags ...string) *process {
		t.Helper()
		return s.redlock(status, append(append([]string{"run", "-n"}, flags...), "job", "true")...)
	}
	run(69, "--tls-ca", certificates.CAFile, "--tls-server-name", "other.test").says("not other.test")
	run(0, "--tls-ca", certificates.CAFile, "--tls-server-name", " LocalHost ")
	run(69, "--tls-server-name", "localhost").says("unknown authority")
	run(0, "--tls-skip-verify")
	run(64, "--tls-skip-verify", "--tls-ca", certificates.CAFile).says("give one of them")
	s.setenv("REDLOCK_TLS_SKIP_VERIFY=true")
	run(0)
	run(64, "--nodes", "redis://"+s.servers[0].Addr()).says("rediss://")
}

// wantPastedNodesWork writes each node's port into format, and checks that every node is used.
func (s *site) wantPastedNodesWork(before, format, separator, after string) {
	s.Helper()
	var nodes []string
	for _, server := range s.servers {
		nodes = append(nodes, fmt.Sprintf(format, server.Port()))
	}
	list := before + strings.Join(nodes, separator) + after
	p := s.redlock(0, "status", "--nodes", list, "job").says(s.servers.Addrs()...).neverSays("hunter")
	s.redlock(0, "run", "-n", "--nodes", list, "job", "true")
	if strings.Contains(p.stdout.String(), "AUTH") {
		s.Errorf("a node refused its login: %v", p)
	}
}

func TestPastedNodes(t *testing.T) {
	s := newSite(t, testbed.Password("hunter2="))
	s.wantPastedNodesWork("", "redis://hunter2=@127.0.0.1:%d", ",", "")
	s.wantPastedNodesWork(`"`, "tcp://:hunter2=@127.0.0.1:%d/1?pool_size=10&dial_timeout=3s", ",", `,"`)
	s.wantPastedNodesWork("[", `"redis://default:hunter2=@127.0.0.1:%d"`, ", ", "]")
	s.wantPastedNodesWork("", "127.0.0.1:%d,password=hunter2=,ssl=False,abortConnect=False", ",", "")
	s.wantPastedNodesWork("", "redis-cli -h 127.0.0.1 -p %d -a 'hunter2='", "\r\n", "\r\n")
	s.redlock(0, "run", "-n", "--nodes", "redis://:hunter2=@"+s.servers[0].Socket(), "job", "true")
}

func TestPastedNodesWithTLS(t *testing.T) {
	certificates := testbed.NewCertificates(t)
	s := newSite(t, testbed.TLS(certificates), testbed.Password("hunter2"))
	s.wantPastedNodesWork("", "rediss://:hunter2@127.0.0.1:%d?skip_verify=true", " ", "")
	s.wantPastedNodesWork("", "redis-cli --tls --insecure -u redis://default:hunter2@127.0.0.1:%d", ", ", "")
	s.setenv("REDLOCK_TLS_CA=" + certificates.CAFile)
	s.wantPastedNodesWork("", "127.0.0.1:%d,password=hunter2,ssl=True,abortConnect=False", "\n", "")
}
