package chaos

import (
	"math/rand/v2"
	"sync"
	"time"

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
func (p *processes) networkFault(random *rand.Rand, what string, inject func(*testbed.Proxy)) fault {
	return fault{what, history.Unreachable, func(nodes []int) func() {
		var struck testbed.Proxies
		for _, node := range nodes {
			for _, seat := range random.Perm(clientCount)[:1+random.IntN(clientCount)] {
				inject(p.proxies[seat][node])
				struck = append(struck, p.proxies[seat][node])
			}
		}
		return struck.Heal
	}}
}

func (p *processes) networkFaults(r *run) []fault {
	with := func(what string, inject func(*testbed.Proxy)) fault { return p.networkFault(r.random, what, inject) }
	return []fault{
		with("delay", func(proxy *testbed.Proxy) {
			proxy.Delay(testbed.Requests, time.Duration(r.random.Int64N(int64(r.config.TTL/6))))
			proxy.Delay(testbed.Replies, time.Duration(r.random.Int64N(int64(r.config.TTL/6))))
		}),
		with("partition", func(proxy *testbed.Proxy) { proxy.Silence(testbed.BothWays) }),
		with("silent requests", func(proxy *testbed.Proxy) { proxy.Silence(testbed.Requests) }),
		with("silent replies", func(proxy *testbed.Proxy) { proxy.Silence(testbed.Replies) }),
		with("late requests", func(proxy *testbed.Proxy) { proxy.Hold(testbed.Requests) }),
		with("late SETs", func(proxy *testbed.Proxy) { proxy.Always("SET", testbed.Stall) }),
		with("refused connections", (*testbed.Proxy).Refuse),
		with("lost replies", func(proxy *testbed.Proxy) { proxy.Intercept(sometimes(r, testbed.LoseReply)) }),
		with("resets mid-pipeline", func(proxy *testbed.Proxy) { proxy.Intercept(sometimes(r, testbed.Sever)) }),
		with("garbage", func(proxy *testbed.Proxy) {
			proxy.Inject(oneOf(r, garbage))
			proxy.Intercept(sometimes(r, testbed.Answer(oneOf(r, garbage))))
		}),
	}
}

// sometimes applies an action to one command in four.
func sometimes(r *run, action testbed.Action) func([]string) testbed.Action {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(r.random.Uint64(), 0))
	return func([]string) testbed.Action {
		mu.Lock()
		defer mu.Unlock()
		if random.IntN(4) == 0 {
			return action
		}
		return testbed.Forward
	}
}
