// Package proxy makes the network between Redis clients and one server
// misbehave. It listens on loopback only.
package proxy

import (
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const dialTimeout = 30 * time.Second

// Direction selects the traffic that a fault affects.
type Direction int

// The directions of a connection.
const (
	Requests Direction = 1 << iota
	Replies
	BothWays = Requests | Replies
)

// An Action is what the proxy does with one command. Actions do not apply to
// TLS connections, which the proxy cannot read.
type Action struct {
	kind    actionKind
	command []byte                    // what the server gets in place of the command, if it is set
	rewrite func(reply string) string // what the client gets in place of the reply, if it is set
}

type actionKind int

const (
	forward actionKind = iota
	loseReply
	sever
	stall
)

var (
	// Forward lets the command pass.
	Forward = Action{kind: forward}
	// LoseReply lets the server run the command, and resets the connection in
	// place of the reply.
	LoseReply = Action{kind: loseReply, rewrite: func(string) string { return "" }}
	// Sever delivers the pipeline up to the middle of the command, and resets
	// the connection.
	Sever = Action{kind: sever}
	// Stall keeps the command, and all behind it on its connection, until
	// Heal. They arrive then, even if the client has left.
	Stall = Action{kind: stall}
)

// Answer keeps the command from the server and gives the client these bytes in
// its turn: a canned reply such as "-LOADING wait\r\n", or garbage.
func Answer(reply string) Action {
	// The reply to a stand-in marks the answer's place in the pipeline.
	return Action{command: []byte("PING\r\n"), rewrite: func(string) string { return reply }}
}

// Rewrite lets the server run the command, and gives the client what edit makes
// of the reply. Both are in RESP.
func Rewrite(edit func(reply string) string) Action { return Action{rewrite: edit} }

// Substitute has the server run another command, whose reply the client gets.
func Substitute(command ...string) Action { return Action{command: encode(command)} }

// Proxy stands between clients and one server. Like a real network, it never
// lets a connection go on with bytes missing. It is safe for concurrent use.
type Proxy struct {
	listener net.Listener
	accepted atomic.Int64
	running  sync.WaitGroup

	mu     sync.Mutex
	target string
	faults faults
	links  map[*link]struct{}
	closed bool
}

type faults struct {
	delay        [BothWays]time.Duration // by Direction
	rate         [BothWays]int           // in bytes a second, by Direction; 0 is no limit
	silent, held Direction
	refusing     bool
	intercept    func(command []string) Action
	healed       chan struct{} // closed when these faults end
}

// New starts a proxy for the server at a host:port.
func New(target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, target: target, links: map[*link]struct{}{}}
	p.faults.healed = make(chan struct{})
	p.running.Go(p.accept)
	return p, nil
}

// Close resets every connection, and returns once the proxy has stopped.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.locked(func() { p.closed = true })
	p.Reset()
	p.running.Wait()
}

// Addr returns the host:port for clients.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Accepted returns how many connections clients have made so far.
func (p *Proxy) Accepted() int { return int(p.accepted.Load()) }

// Delay adds latency to each of the given directions, and takes no bandwidth.
func (p *Proxy) Delay(way Direction, d time.Duration) {
	p.locked(func() { set(&p.faults.delay, way, d) })
}

// Throttle limits each connection's bandwidth in each of the given directions.
func (p *Proxy) Throttle(way Direction, bytesPerSecond int) {
	p.locked(func() { set(&p.faults.rate, way, bytesPerSecond) })
}

func set[T any](byDirection *[BothWays]T, way Direction, value T) {
	for _, one := range []Direction{Requests, Replies} {
		if way&one != 0 {
			byDirection[one] = value
		}
	}
}

// Forget acts as a NAT that has lost its table. The connections that are open
// now stay open but carry nothing more, not even a close, and Heal does not
// bring them back. New connections work.
func (p *Proxy) Forget() { p.eachLink(func(l *link) { l.forgotten.Store(true) }) }

// Retarget acts as a host name that moves. New connections go to the server at
// hostPort, and open ones stay where they are. Heal does not undo it.
func (p *Proxy) Retarget(hostPort string) { p.locked(func() { p.target = hostPort }) }

// Silence discards traffic. Heal resets the connections that lost some.
func (p *Proxy) Silence(way Direction) { p.locked(func() { p.faults.silent |= way }) }

// Hold keeps traffic back. Heal delivers it, even if its sender has left.
func (p *Proxy) Hold(way Direction) { p.locked(func() { p.faults.held |= way }) }

// Refuse resets every connection, and each new one until Heal.
func (p *Proxy) Refuse() {
	p.locked(func() { p.faults.refusing = true })
	p.Reset()
}

// Reset resets the connections that are open now.
func (p *Proxy) Reset() { p.eachLink((*link).reset) }

// Inject sends bytes that nobody asked for to every connected client.
func (p *Proxy) Inject(data string) {
	p.eachLink(func(l *link) { _, _ = l.client.Write([]byte(data)) })
}

// Intercept has decide choose the action for each command, until Heal or the
// next Intercept. Connections call it concurrently.
func (p *Proxy) Intercept(decide func(command []string) Action) {
	p.locked(func() { p.faults.intercept = decide })
}

// Always intercepts every command of a name, such as "SET".
func (p *Proxy) Always(name string, action Action) {
	p.Intercept(func(command []string) Action {
		if strings.EqualFold(command[0], name) {
			return action
		}
		return Forward
	})
}

// Once intercepts the next command of a name, and then closes the channel.
func (p *Proxy) Once(name string, action Action) <-chan struct{} {
	var spent atomic.Bool
	seen := make(chan struct{})
	p.Intercept(func(command []string) Action {
		if strings.EqualFold(command[0], name) && !spent.Swap(true) {
			close(seen)
			return action
		}
		return Forward
	})
	return seen
}

// Heal ends every fault but Forget and Retarget.
func (p *Proxy) Heal() {
	p.locked(func() {
		close(p.faults.healed)
		p.faults = faults{healed: make(chan struct{})}
	})
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.accepted.Add(1)
		p.running.Go(func() { p.serve(client) })
	}
}

func (p *Proxy) serve(client net.Conn) {
	defer abort(client)
	if p.current().refusing {
		return
	}
	var target string
	p.locked(func() { target = p.target })
	server, err := net.DialTimeout("tcp", target, dialTimeout)
	if err != nil {
		return
	}
	l := &link{proxy: p, client: client, server: server, broken: make(chan struct{})}
	p.locked(func() {
		p.links[l] = struct{}{}
		if p.closed || p.faults.refusing {
			l.reset()
		}
	})
	l.run()
	p.locked(func() { delete(p.links, l) })
}

func (p *Proxy) current() faults {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.faults
}

func (p *Proxy) locked(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
}

func (p *Proxy) eachLink(do func(*link)) {
	p.locked(func() {
		for l := range p.links {
			do(l)
		}
	})
}
