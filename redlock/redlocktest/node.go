package redlocktest

import "github.com/quorum/quorum/internal/memnode"

// A Node is one of a fixture's nodes.
type Node struct{ node *memnode.Node }

// Node returns the node at index i, from 0, in the order of
// [redlock.Coordinator.Nodes]. It panics if there is none.
func (f *Fixture) Node(i int) Node { return Node{f.nodes[i]} }

// Stop kills the node. Its connections break, new ones are refused, and its keys
// are gone.
func (n Node) Stop() { n.node.Stop() }

// Restart brings the node back empty, whether it was stopped or not. As in
// production, it votes again only after the restart guard, which is 10 s by
// default, whatever the TTL.
func (n Node) Restart() { n.node.Restart() }

// Pause freezes the node. It accepts commands and answers none.
func (n Node) Pause() { n.node.Pause() }

// Resume lets a paused node run the commands that it has accepted.
func (n Node) Resume() { n.node.Resume() }
