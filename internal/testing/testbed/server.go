package testbed

import (
	"bytes"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gomodule/redigo/redis"
)

// The testbed has a user of its own, so a test may lock the default one out.
const (
	adminUser     = "testbed"
	adminPassword = "testbed"
)

// Server is a Redis or Valkey process without persistence. Kill, Pause and
// Resume come from Process.
type Server struct {
	*Process
	tb   testing.TB
	port int
	dir  string
	tls  bool
	args []string
}

// An Option configures a server.
type Option func(*Server)

// Args adds to the server's command line: Args("--maxmemory", "1mb").
func Args(args ...string) Option {
	return func(s *Server) { s.args = append(s.args, args...) }
}

// Password makes the default user need a password.
func Password(password string) Option { return Args("--requirepass", password) }

// User adds an ACL user: User("app", "secret", "~app:*", "+@all").
// Rules for channels are left out on Redis 6.0, where all users have them all.
func User(name, password string, rules ...string) Option {
	return func(s *Server) {
		s.args = slices.Concat(s.args, []string{"--user", name, "on", ">" + password}, KnownRules(s.tb, rules))
	}
}

// KnownRules leaves out the ACL rules for channels where the server has none.
func KnownRules(tb testing.TB, rules []string) []string {
	return slices.DeleteFunc(slices.Clone(rules), func(rule string) bool {
		return (rule == "resetchannels" || strings.HasPrefix(rule, "&")) && !VersionAtLeast(tb, 6, 2)
	})
}

// TLS makes the server's port speak TLS only. Add
// Args("--tls-auth-clients", "yes") after it to demand a client certificate.
func TLS(c *Certificates) Option {
	return func(s *Server) {
		s.tls = true
		Args("--port", "0", "--tls-port", strconv.Itoa(s.port), "--tls-auth-clients", "no",
			"--tls-cert-file", c.CertFile, "--tls-key-file", c.KeyFile, "--tls-ca-cert-file", c.CAFile)(s)
	}
}

// StartServer starts one server and returns once it answers.
func StartServer(tb testing.TB, opts ...Option) *Server {
	tb.Helper()
	// A directory named after the test would be too long for a socket's path.
	dir, err := os.MkdirTemp("", "quorum")
	must(tb, err)
	tb.Cleanup(func() { _ = os.RemoveAll(dir) })

	s := &Server{tb: tb, port: ReservePort(tb), dir: dir}
	s.args = []string{
		"--bind", "127.0.0.1", "--port", strconv.Itoa(s.port), "--unixsocket", s.Socket(),
		"--dir", dir, "--save", "",
	}
	if VersionAtLeast(tb, 7, 0) {
		Args("--enable-debug-command", "yes")(s)
	}
	User(adminUser, adminPassword, "~*", "&*", "+@all")(s)
	for _, opt := range opts {
		opt(s)
	}
	s.launch()
	return s
}

func (s *Server) launch() {
	s.tb.Helper()
	var log bytes.Buffer
	cmd := exec.Command(Binary(s.tb), s.args...)
	cmd.Stdout, cmd.Stderr = &log, &log
	s.Process = Spawn(s.tb, cmd)
	Eventually(s.tb, func() bool {
		if s.Exited() {
			s.tb.Fatalf("%s did not start:\n%s", cmd, &log)
		}
		_, err := s.Try("PING")
		return err == nil
	}, "%s to answer", cmd)
}

// Restart kills the server if it runs, and brings it back empty at the same
// address, with the options that it was started with.
func (s *Server) Restart() {
	s.tb.Helper()
	s.Kill()
	must(s.tb, os.RemoveAll(s.dir))
	must(s.tb, os.Mkdir(s.dir, 0o700))
	s.launch()
}

// RestartFromSnapshot is Restart, but the server loads what its last SAVE wrote.
func (s *Server) RestartFromSnapshot() {
	s.tb.Helper()
	s.Kill()
	s.launch()
}

// Port returns the server's TCP port.
func (s *Server) Port() int { return s.port }

// Addr returns the server's host:port.
func (s *Server) Addr() string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(s.port)) }

// Socket returns the path of the unix socket on which the server also listens.
func (s *Server) Socket() string { return filepath.Join(s.dir, "socket") }

// URL returns the server's redis:// or rediss:// address, without credentials.
func (s *Server) URL() string {
	if s.tls {
		return "rediss://" + s.Addr()
	}
	return "redis://" + s.Addr()
}

// Try runs a command with every permission, on a new connection.
func (s *Server) Try(command string, args ...any) (any, error) {
	conn, err := redis.Dial("unix", s.Socket(),
		redis.DialUsername(adminUser), redis.DialPassword(adminPassword), redis.DialReadTimeout(patience))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.Do(command, args...)
}

// Do is Try for a command that must succeed.
func (s *Server) Do(command string, args ...any) any {
	s.tb.Helper()
	return convert(s, func(reply any, err error) (any, error) { return reply, err }, command, args)
}

// Int is Do for an integer reply.
func (s *Server) Int(command string, args ...any) int {
	s.tb.Helper()
	return convert(s, redis.Int, command, args)
}

// Get returns a key's value, or "" if there is none.
func (s *Server) Get(key string) string {
	s.tb.Helper()
	value, _ := s.Do("GET", key).([]byte)
	return string(value)
}

// Keys returns all the keys, sorted.
func (s *Server) Keys() []string {
	s.tb.Helper()
	keys := convert(s, redis.Strings, "KEYS", []any{"*"})
	slices.Sort(keys)
	return keys
}

// Info returns a field of INFO, or "" if there is none.
func (s *Server) Info(field string) string {
	s.tb.Helper()
	_, rest, _ := strings.Cut(convert(s, redis.String, "INFO", []any{"all"}), "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}

func convert[T any](s *Server, as func(any, error) (T, error), command string, args []any) T {
	s.tb.Helper()
	value, err := as(s.Try(command, args...))
	if err != nil {
		s.tb.Fatalf("%s on %s: %v", command, s.Addr(), err)
	}
	return value
}

// Servers is a set of independent masters.
type Servers []*Server

// Start starts n servers with the same options.
func Start(tb testing.TB, n int, opts ...Option) Servers {
	tb.Helper()
	servers := make(Servers, n)
	for i := range servers {
		servers[i] = StartServer(tb, opts...)
	}
	return servers
}

// Addrs returns each server's Addr.
func (ss Servers) Addrs() []string { return collect(ss, (*Server).Addr) }

// URLs returns each server's URL.
func (ss Servers) URLs() []string { return collect(ss, (*Server).URL) }

// Do runs a command on each server.
func (ss Servers) Do(command string, args ...any) {
	for _, s := range ss {
		s.tb.Helper()
		s.Do(command, args...)
	}
}

// Kill kills each server.
func (ss Servers) Kill() { ss.each((*Server).Kill) }

// Pause pauses each server.
func (ss Servers) Pause() { ss.each((*Server).Pause) }

// Resume resumes each server.
func (ss Servers) Resume() { ss.each((*Server).Resume) }

// Restart restarts each server empty.
func (ss Servers) Restart() { ss.each((*Server).Restart) }

// Proxies puts a new proxy before each server.
func (ss Servers) Proxies() Proxies {
	return collect(ss, func(s *Server) *Proxy { return NewProxy(s.tb, s.Addr()) })
}

func (ss Servers) each(do func(*Server)) {
	for _, s := range ss {
		do(s)
	}
}

func collect[From, To any](items []From, get func(From) To) []To {
	results := make([]To, len(items))
	for i, item := range items {
		results[i] = get(item)
	}
	return results
}
