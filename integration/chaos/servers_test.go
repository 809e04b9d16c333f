package chaos

import (
	"testing"

	"github.com/quorum/quorum/internal/history"
	"github.com/quorum/quorum/internal/testing/testbed"
)

// processes is a stage of server processes, which each client reaches through
// proxies of its own.
type processes struct {
	t       *testing.T
	servers testbed.Servers
	proxies [clientCount]testbed.Proxies
}

// evicting is the policy that managed services ship.
var evicting = testbed.Args("--maxmemory-policy", "volatile-lru")

func startProcesses(t *testing.T, opts ...testbed.Option) *processes {
	t.Helper()
	p := &processes{t: t, servers: testbed.Start(t, nodeCount, opts...)}
	for seat := range p.proxies {
		p.proxies[seat] = p.servers.Proxies()
	}
	return p
}

func (p *processes) addresses(seat int) []string { return p.proxies[seat].Addrs() }
func (p *processes) keys(node int) []string      { return p.servers[node].Keys() }

// serverFault makes a fault of what can be done to one server.
func (p *processes) serverFault(what string, effect history.Effect, inject func(*testbed.Server) (heal func())) fault {
	return fault{what, effect, func(nodes []int) func() {
		heals := make([]func(), len(nodes))
		for i, node := range nodes {
			heals[i] = inject(p.servers[node])
		}
		return func() {
			for _, heal := range heals {
				heal()
			}
		}
	}}
}

func (p *processes) kill() fault {
	return p.serverFault("kill", history.Forgetful, func(s *testbed.Server) func() {
		s.Kill()
		return s.Restart
	})
}

func (p *processes) restart() fault {
	return p.serverFault("restart empty", history.Forgetful, func(s *testbed.Server) func() {
		s.Restart()
		return func() {}
	})
}

func (p *processes) pause() fault {
	return p.serverFault("pause", history.Unreachable, func(s *testbed.Server) func() {
		s.Pause()
		return s.Resume
	})
}

func (p *processes) crashes() []fault { return []fault{p.kill(), p.restart(), p.pause()} }

// refusals are named after the first word of the error that they cause.
func (p *processes) refusals() []fault {
	return []fault{
		p.serverFault("OOM", history.Unreachable, exhaustMemory),
		p.serverFault("READONLY", history.Forgetful, p.demote),
		p.serverFault("LOADING", history.Unreachable, p.reloadSlowly),
		p.serverFault("BUSY", history.Unreachable, p.runEndlessScript),
	}
}

// evict needs servers that were started as evicting.
func (p *processes) evict() fault {
	return p.serverFault("evict every lock", history.Forgetful, func(s *testbed.Server) func() {
		exhaustMemory(s)()
		return func() {}
	})
}

func exhaustMemory(s *testbed.Server) func() {
	s.Do("CONFIG", "SET", "maxmemory", 1)
	return func() { s.Do("CONFIG", "SET", "maxmemory", 0) }
}

func (p *processes) demote(s *testbed.Server) func() {
	s.Do("REPLICAOF", "127.0.0.1", testbed.ReservePort(p.t))
	return func() { s.Do("REPLICAOF", "NO", "ONE") }
}

// reloadSlowly has the server load its data, and enough filler to last until
// it is healed. The filler is in another database than the locks.
func (p *processes) reloadSlowly(s *testbed.Server) func() {
	s.Do("EVAL", "redis.call('SELECT', 1) for i = 1, 2000 do redis.call('SET', i, string.rep('x', 512)) end", 0)
	s.Do("CONFIG", "SET", "rdbcompression", "no", "loading-process-events-interval-bytes", 1024, "key-load-delay", 20_000)
	finished := p.occupy(s, "DEBUG", "RELOAD")
	return func() {
		s.Do("CONFIG", "SET", "key-load-delay", 0)
		<-finished
		s.Do("EVAL", "redis.call('SELECT', 1) redis.call('FLUSHDB')", 0)
	}
}

func (p *processes) runEndlessScript(s *testbed.Server) func() {
	s.Do("CONFIG", "SET", "busy-reply-threshold", 10)
	finished := p.occupy(s, "EVAL", "while true do end", 0)
	return func() {
		s.Do("SCRIPT", "KILL")
		<-finished
		s.Do("CONFIG", "SET", "busy-reply-threshold", 5000)
	}
}

// occupy starts a command that makes the server refuse others, and returns once it does.
func (p *processes) occupy(s *testbed.Server, command string, args ...any) (finished <-chan struct{}) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = s.Try(command, args...)
	}()
	testbed.Eventually(p.t, func() bool {
		_, err := s.Try("GET", "any")
		return err != nil
	}, "%s to occupy the server", command)
	return done
}
