package chaos

import (
	"github.com/quorum/quorum/internal/chaos"
	"github.com/quorum/quorum/internal/history"
	"github.com/quorum/quorum/internal/testing/servernode"
	"github.com/quorum/quorum/internal/testing/testbed"
)

var crashes = []chaos.Fault{chaos.Kill, chaos.Restart, chaos.Pause}

func (r *run) server(node int) *testbed.Server { return r.Node(node).(servernode.Node).Server }

// serverFault makes a fault of what can be done to one server process.
func (r *run) serverFault(name string, effect history.Effect, inject func(*testbed.Server) (heal func())) chaos.Fault {
	return chaos.Fault{Name: name, Effect: effect, Inject: func(_ *chaos.Harness, node int) (func() error, error) {
		heal := inject(r.server(node))
		return func() error { heal(); return nil }, nil
	}}
}

// refusals are named after the first word of the error that they cause.
func (r *run) refusals() []chaos.Fault {
	faults := []chaos.Fault{
		r.serverFault("OOM", history.Unreachable, exhaustMemory),
		r.serverFault("READONLY", history.Forgetful, r.demote),
		r.serverFault("BUSY", history.Unreachable, r.runEndlessScript),
	}
	// An older server cannot be made to answer while it loads so little data.
	if testbed.VersionAtLeast(r.t, 7, 0) {
		faults = append(faults, r.serverFault("LOADING", history.Unreachable, r.reloadSlowly))
	}
	return faults
}

// allowEviction sets the policy that managed services ship, and returns the
// fault that this makes possible. The fault sets it anew, as a restart or a new
// server brings the default back.
func (r *run) allowEviction() chaos.Fault {
	allow := func(s *testbed.Server) { s.Do("CONFIG", "SET", "maxmemory-policy", "volatile-lru") }
	for node := range nodeCount {
		allow(r.server(node))
	}
	return r.serverFault("evict every lock", history.Forgetful, func(s *testbed.Server) func() {
		allow(s)
		exhaustMemory(s)()
		return func() {}
	})
}

func exhaustMemory(s *testbed.Server) func() {
	s.Do("CONFIG", "SET", "maxmemory", 1)
	return func() { s.Do("CONFIG", "SET", "maxmemory", 0) }
}

func (r *run) demote(s *testbed.Server) func() {
	s.Do("REPLICAOF", "127.0.0.1", testbed.ReservePort(r.t))
	return func() { s.Do("REPLICAOF", "NO", "ONE") }
}

// reloadSlowly has the server load its data, and enough filler to last until
// it is healed. The filler is in another database than the locks.
func (r *run) reloadSlowly(s *testbed.Server) func() {
	s.Do("EVAL", "redis.call('SELECT', 1) for i = 1, 2000 do redis.call('SET', i, string.rep('x', 512)) end", 0)
	s.Do("CONFIG", "SET", "rdbcompression", "no")
	s.Do("CONFIG", "SET", "loading-process-events-interval-bytes", 1024)
	s.Do("CONFIG", "SET", "key-load-delay", 20_000)
	finished := r.occupy(s, "DEBUG", "RELOAD")
	return func() {
		s.Do("CONFIG", "SET", "key-load-delay", 0)
		<-finished
		s.Do("EVAL", "redis.call('SELECT', 1) redis.call('FLUSHDB')", 0)
	}
}

func (r *run) runEndlessScript(s *testbed.Server) func() {
	s.Do("CONFIG", "SET", "lua-time-limit", 10)
	finished := r.occupy(s, "EVAL", "while true do end", 0)
	return func() {
		s.Do("SCRIPT", "KILL")
		<-finished
		s.Do("CONFIG", "SET", "lua-time-limit", 5000)
	}
}

// occupy starts a command that makes the server refuse others, and returns once it does.
func (r *run) occupy(s *testbed.Server, command string, args ...any) (finished <-chan struct{}) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = s.Try(command, args...)
	}()
	testbed.Eventually(r.t, func() bool {
		_, err := s.Try("GET", "any")
		return err != nil
	}, "%s to occupy the server", command)
	return done
}
