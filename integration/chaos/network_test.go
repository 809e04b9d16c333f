package chaos

import (
	"math/rand/v2"
	"sync"
	"time"

	"github.com/quorum/quorum/internal/chaos"
	"github.com/quorum/quorum/internal/history"
	"github.com/quorum/quorum/internal/testing/testbed"
)

// garbage cannot pass for a vote. A node that forges votes is beyond Redlock.
var garbage = []string{
	"HTTP/1.1 400 Bad Request\r\n\r\n",
	"\x00\xff\xfe\r\n",
	"\r\n",
	"+PONG\r\n",
	":not a number\r\n",
	":-99999\r\n",
	"$-7\r\n",
	"$9223372036854775807\r\n",
	"*9223372036854775807\r\n",
	"*2\r\n$3\r\nfoo\r\n*0\r\n",
}

// networkFault makes a fault of what can be done to one proxy. At each node it
// may spare some clients, so that they differ on which nodes are up.
func (r *run) networkFault(name string, inject func(*testbed.Proxy, *rand.Rand)) chaos.Fault {
	// Nodes are struck at the same time, so each draws from a source of its own.
	var sources [nodeCount]*rand.Rand
	for node := range sources {
		sources[node] = rand.New(rand.NewPCG(r.random.Uint64(), 0))
	}
	return chaos.Fault{Name: name, Effect: history.Unreachable, Inject: func(h *chaos.Harness, node int) (func() error, error) {
		random := sources[node]
		for _, seat := range random.Perm(clientCount)[:1+random.IntN(clientCount)] {
			inject(r.routes[seat][node], random)
		}
		return func() error { h.EachProxy(node, (*testbed.Proxy).Heal); return nil }, nil
	}}
}

func (r *run) networkFaults() []chaos.Fault {
	plain := func(name string, inject func(*testbed.Proxy)) chaos.Fault {
		return r.networkFault(name, func(proxy *testbed.Proxy, _ *rand.Rand) { inject(proxy) })
	}
	return []chaos.Fault{
		plain("partition", func(proxy *testbed.Proxy) { proxy.Silence(testbed.BothWays) }),
		plain("silent requests", func(proxy *testbed.Proxy) { proxy.Silence(testbed.Requests) }),
		plain("silent replies", func(proxy *testbed.Proxy) { proxy.Silence(testbed.Replies) }),
		plain("late requests", func(proxy *testbed.Proxy) { proxy.Hold(testbed.Requests) }),
		plain("late SETs", func(proxy *testbed.Proxy) { proxy.Always("SET", testbed.Stall) }),
		plain("refused connections", (*testbed.Proxy).Refuse),
		r.networkFault("delay", func(proxy *testbed.Proxy, random *rand.Rand) {
			proxy.Delay(testbed.Requests, time.Duration(random.Int64N(int64(r.TTL/6))))
			proxy.Delay(testbed.Replies, time.Duration(random.Int64N(int64(r.TTL/6))))
		}),
		r.networkFault("lost replies", func(proxy *testbed.Proxy, random *rand.Rand) {
			proxy.Intercept(sometimes(random, testbed.LoseReply))
		}),
		r.networkFault("resets mid-pipeline", func(proxy *testbed.Proxy, random *rand.Rand) {
			proxy.Intercept(sometimes(random, testbed.Sever))
		}),
		r.networkFault("garbage", func(proxy *testbed.Proxy, random *rand.Rand) {
			proxy.Inject(garbage[random.IntN(len(garbage))])
			proxy.Intercept(sometimes(random, testbed.Answer(garbage[random.IntN(len(garbage))])))
		}),
	}
}

// sometimes applies an action to one command in four.
func sometimes(seeds *rand.Rand, action testbed.Action) func([]string) testbed.Action {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seeds.Uint64(), 0))
	return func([]string) testbed.Action {
		mu.Lock()
		defer mu.Unlock()
		if random.IntN(4) == 0 {
			return action
		}
		return testbed.Forward
	}
}
