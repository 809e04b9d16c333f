// Package servernode makes the testbed's server processes nodes of the chaos harness.
package servernode

import "github.com/quorum/quorum/internal/testing/testbed"

// Node is a chaos.Node. The testbed fails the test itself, so only Do has errors.
type Node struct{ Server *testbed.Server }

// Addr returns the server's host:port.
func (n Node) Addr() string { return n.Server.Addr() }

// Do runs a command with every permission.
func (n Node) Do(command string, args ...any) (any, error) { return n.Server.Try(command, args...) }

// Kill ends the process.
func (n Node) Kill() error { n.Server.Kill(); return nil }

// Start brings the server back empty.
func (n Node) Start() error { n.Server.Restart(); return nil }

// Pause stops the process.
func (n Node) Pause() error { n.Server.Pause(); return nil }

// Resume undoes Pause.
func (n Node) Resume() error { n.Server.Resume(); return nil }
