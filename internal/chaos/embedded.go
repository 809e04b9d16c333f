package chaos

import (
	"io"
	"net"
	"sync"
	"time"

	"github.com/quorum/quorum/internal/memnode"
	"github.com/quorum/quorum/redlock"
)

// embedded is a node inside this process, served on loopback.
type embedded struct {
	node     *memnode.Node
	listener net.Listener
	serving  sync.WaitGroup
}

// Embed starts nodes that need no server. They have run for longer than any guard.
func Embed() (nodes []Node, stop func() error, err error) {
	stop = func() error {
		for _, node := range nodes {
			node.(*embedded).close()
		}
		return nil
	}
	for range NodeCount {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			_ = stop()
			return nil, nil, err
		}
		e := &embedded{node: memnode.New(memnode.Config{Uptime: redlock.MaxTTL + 30*24*time.Hour}), listener: listener}
		e.serving.Go(e.accept)
		nodes = append(nodes, e)
	}
	return nodes, stop, nil
}

func (e *embedded) accept() {
	for {
		client, err := e.listener.Accept()
		if err != nil {
			return
		}
		e.serving.Go(func() { e.serve(client) })
	}
}

func (e *embedded) serve(client net.Conn) {
	defer client.Close()
	server, err := e.node.Dial(memnode.Direct, memnode.Direct)
	if err != nil {
		return
	}
	e.serving.Go(func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	})
	_, _ = io.Copy(client, server)
}

func (e *embedded) close() {
	_ = e.listener.Close()
	e.node.Stop()
	e.serving.Wait()
}

func (e *embedded) Addr() string { return e.listener.Addr().String() }

func (e *embedded) Do(command string, args ...any) (any, error) {
	return do(e.Addr(), nil, command, args...)
}

func (e *embedded) Kill() error   { e.node.Stop(); return nil }
func (e *embedded) Start() error  { e.node.Restart(); return nil }
func (e *embedded) Pause() error  { e.node.Pause(); return nil }
func (e *embedded) Resume() error { e.node.Resume(); return nil }
