package chaos

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/quorum/quorum/internal/history"
	"github.com/quorum/quorum/internal/proxy"
)

// A Fault is something that can befall a node.
type Fault struct {
	Name   string
	Effect history.Effect
	// Inject strikes one node, while others may be struck at the same time. heal
	// is nil if there is nothing to undo.
	Inject func(h *Harness, node int) (heal func() error, err error)
}

// The faults that every kind of node can suffer.
var (
	Kill = Fault{"kill", history.Forgetful, func(h *Harness, node int) (func() error, error) {
		return func() error { return h.revive(node) }, h.members[node].setKilled(true)
	}}
	Pause = Fault{"pause", history.Unreachable, func(h *Harness, node int) (func() error, error) {
		return func() error { return h.members[node].setPaused(false) }, h.members[node].setPaused(true)
	}}
	Restart = Fault{"restart", history.Forgetful, func(h *Harness, node int) (func() error, error) {
		return nil, errors.Join(h.members[node].setKilled(true), h.revive(node))
	}}
	Flush = Fault{"flush", history.Forgetful, func(h *Harness, node int) (func() error, error) {
		return nil, h.members[node].flush()
	}}
	Cut = Fault{"cut", history.Unreachable, func(h *Harness, node int) (func() error, error) {
		h.EachProxy(node, func(p *proxy.Proxy) { p.Silence(proxy.BothWays) })
		return func() error { h.EachProxy(node, (*proxy.Proxy).Heal); return nil }, nil
	}}
	// Delay gives each node another round trip, from a fiftieth to a tenth of the
	// TTL. So some answer within the default node timeout, and some do not.
	Delay = Fault{"delay", history.Unreachable, func(h *Harness, node int) (func() error, error) {
		oneWay := h.TTL / 100 * time.Duration(1+node%NodeCount)
		h.EachProxy(node, func(p *proxy.Proxy) { p.Delay(proxy.BothWays, oneWay) })
		return func() error { h.EachProxy(node, func(p *proxy.Proxy) { p.Delay(proxy.BothWays, 0) }); return nil }, nil
	}}
	// Freeze stands for [Harness.FreezeHolder] in a list of faults. It strikes no node.
	Freeze = Fault{Name: "freeze", Effect: history.Paused}
)

// Faults lists those that a schedule draws from by default.
var Faults = []Fault{Kill, Pause, Restart, Flush, Cut, Delay, Freeze}

// ParseFaults reads a list of names, or "all" or "none". The result is in the
// order of [Faults], so that a seed means the same however the list is spelled.
func ParseFaults(list string) ([]Fault, error) {
	names := strings.FieldsFunc(strings.ToLower(list), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	choices := fmt.Sprintf("choose from %s, or give all or none", FaultNames(Faults))
	if len(names) == 0 {
		return nil, fmt.Errorf("no fault is named: %s", choices)
	}
	for _, name := range names {
		if name != "all" && name != "none" && !slices.ContainsFunc(Faults, func(f Fault) bool { return f.Name == name }) {
			return nil, fmt.Errorf("%q is no fault: %s", name, choices)
		}
	}
	return slices.DeleteFunc(slices.Clone(Faults), func(f Fault) bool {
		return !slices.Contains(names, f.Name) && !slices.Contains(names, "all")
	}), nil
}

// FaultNames is the inverse of [ParseFaults].
func FaultNames(faults []Fault) string {
	if len(faults) == 0 {
		return "none"
	}
	names := make([]string, len(faults))
	for i, f := range faults {
		names[i] = f.Name
	}
	return strings.Join(names, ",")
}

// Inject strikes the nodes at once, and records the fault until it is healed.
// heal may be called more than once, and is needed after an error too.
func (h *Harness) Inject(f Fault, nodes ...int) (heal func() error, err error) {
	nodes = slices.Compact(slices.Sorted(slices.Values(nodes)))
	if len(nodes) == 0 || nodes[0] < 0 || nodes[len(nodes)-1] >= h.Nodes() {
		return func() error { return nil }, fmt.Errorf("%s: give one or more nodes from 0 to %d, not %v", f.Name, h.Nodes()-1, nodes)
	}
	end := h.Note(history.Fault{What: f.Name, Effect: f.Effect, Nodes: nodes})
	heals := make([]func() error, h.Nodes())
	err = onEach(f.Name, nodes, func(node int) (err error) {
		heals[node], err = f.Inject(h, node)
		return err
	})
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(node int) bool { return heals[node] == nil })
	heal = sync.OnceValue(func() error {
		defer end()
		return onEach("healing "+f.Name, nodes, func(node int) error { return heals[node]() })
	})
	if len(nodes) == 0 {
		_ = heal() // the fault is over already
	}
	return heal, err
}

func onEach(what string, nodes []int, do func(node int) error) error {
	errs := make([]error, len(nodes))
	var calls sync.WaitGroup
	for i, node := range nodes {
		calls.Go(func() {
			if err := do(node); err != nil {
				errs[i] = fmt.Errorf("%s on node %d: %w", what, node+1, err)
			}
		})
	}
	calls.Wait()
	return errors.Join(errs...)
}
