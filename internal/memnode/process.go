package memnode

import (
	"bufio"
	"crypto/rand"
	"encoding/hex"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
)

// A process is a node from one start to the next stop. Node.mu guards it.
type process struct {
	config      Config
	runID       string
	started     time.Time
	now         time.Time
	replication replication
	stats       stats
	data        *miniredis.Miniredis
	scripts     *interpreter
	sessions    map[*session]struct{}
	serving     sync.WaitGroup
}

// stats is what CONFIG RESETSTAT zeroes.
type stats struct {
	copied  int            // stands for the bytes read as a replica
	calls   map[string]int // by the command's name in upper case
	evicted int
}

func newStats() stats { return stats{calls: map[string]int{}} }

func start(config Config, uptime time.Duration) *process {
	p := &process{
		config: config, runID: newID(), started: config.Now().Add(-uptime),
		replication: replication{id: newID()}, stats: newStats(),
		data: miniredis.NewMiniRedis(), sessions: map[*session]struct{}{},
	}
	p.scripts = newInterpreter(p.execute)
	p.tick()
	p.data.ClockTTL(true)
	// Dialling is the only way to start miniredis without a listener. It cannot fail.
	unused, _ := p.data.Dial()
	_ = unused.Close()
	return p
}

// newID makes a run id or a replication id, which has 40 hexadecimal digits.
func newID() string {
	var id [20]byte
	rand.Read(id[:])
	return hex.EncodeToString(id[:])
}

// tick reads the clock, which then stands still for a whole command or script.
func (p *process) tick() {
	p.now = p.config.Now()
	p.data.SetTime(p.now)
}

// execute runs a command that a client or a script sent. Like Redis, it counts
// the command afterwards, so INFO leaves itself out and RESETSTAT does not.
func (p *process) execute(peer *server.Peer, args []string) {
	name := strings.ToUpper(args[0])
	switch {
	case name == "INFO":
		peer.WriteBulk(p.info(args[1:]))
	case name == "PUBLISH" && len(args) == 3:
		peer.WriteInt(p.publish(args[1], args[2]))
	case name == "CONFIG" && len(args) == 2 && strings.EqualFold(args[1], "RESETSTAT"):
		name, p.stats = "CONFIG|RESETSTAT", newStats()
		peer.WriteOK()
	default:
		p.data.Server().Dispatch(peer, args)
		if !p.data.Server().IsRegisteredCommand(name) {
			return
		}
	}
	p.stats.calls[name]++
}

// administer runs an operator's command, whose reply nobody reads.
func (p *process) administer(args ...string) {
	p.execute(server.NewPeer(bufio.NewWriter(io.Discard)), args)
}

func (p *process) publish(channel, message string) (receivers int) {
	for s := range p.sessions {
		if s.channels[channel] {
			s.peer.WriteStrings([]string{"message", channel, message})
			s.peer.Flush()
			receivers++
		}
	}
	return receivers
}
