package main

import (
	"cmp"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorum/quorum/internal/protocol"
	"github.com/quorum/quorum/pool"
)

// A diagnosis is the doctor's report.
type diagnosis struct {
	Nodes    []*checkup `json:"nodes"`
	Usable   int        `json:"usable"` // nodes that vote, or will after the restart guard
	Quorum   int        `json:"quorum"`
	Survives int        `json:"survives"` // more failures; negative without a quorum
	Findings []finding  `json:"findings"`
}

func newDoctorCommand(nodes *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that the nodes are fit for locking",
		Long: `Check that the nodes are fit for locking, and say how to fix them. It writes nothing.

Exit status: 0 no hazard; 1 a hazard; 69 too few usable nodes for a lock.`,
		Args: takes(0, 0),
	}
	asJSON := addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		urls, config, err := nodes.load()
		if err != nil {
			return err
		}
		addresses := make([]pool.Address, len(urls))
		for i, url := range urls {
			if addresses[i], err = pool.Parse(url); err != nil {
				return usagef("node %d: %w", i+1, err)
			}
		}
		if config.TLS != nil && !slices.ContainsFunc(addresses, func(a pool.Address) bool { return a.UsesTLS(config) }) {
			return usagef("there are TLS files, but no node would use them: write rediss:// for redis://")
		}

		examiner := examiner{config, protocol.Keyspace(nodes.prefix), nodes.guard.Duration, nodes.connectTimeout.Duration}
		checkups := make([]*checkup, len(addresses))
		var examining sync.WaitGroup
		for i, address := range addresses {
			examining.Go(func() { checkups[i] = examiner.examine(cmd.Context(), address) })
		}
		examining.Wait()

		d := diagnose(checkups, nodes.guard.Duration)
		if out := newPrinter(os.Stdout); *asJSON {
			err = out.json(d)
		} else {
			out.diagnosis(d)
		}
		return cmp.Or(err, d.verdict())
	}
	return cmd
}

func (d diagnosis) verdict() error {
	switch {
	case d.Survives < 0:
		return exitError{status: exitNoQuorum}
	case slices.ContainsFunc(d.Findings, func(f finding) bool { return f.Severity == hazard }):
		return exitError{status: exitFailure}
	}
	return nil
}

func (p printer) diagnosis(d diagnosis) {
	colours := map[severity]style{healthy: green, warning: yellow, hazard: red}
	rows := []row{heading("NODE", "HEALTH", "RTT", "VERSION", "ROLE", "AGE", "WITNESS", "EVICTION", "DISK", "SKEW")}
	for _, c := range d.Nodes {
		cells := row{c.Node, styled{string(c.Health), colours[c.Health]}}
		if c.Error == "" {
			cells = append(cells, c.RoundTrip)
			for _, fact := range []string{c.Version, c.Role, c.Age.String(), c.describeWitness(), c.Eviction, c.Persistence, c.Skew.String()} {
				cells = append(cells, cmp.Or(fact, "?"))
			}
		}
		rows = append(rows, cells)
	}
	p.table(rows...)

	for _, f := range d.Findings {
		where := strings.Join(f.Nodes, ", ")
		if len(f.Nodes) == len(d.Nodes) {
			where = "all nodes"
		}
		p.linef("")
		p.table(row{styled{string(f.Severity), colours[f.Severity]}, where}, row{"", f.Problem}, row{"  fix:", f.Fix})
	}

	p.linef("")
	outlook := "the set survives " + plural(d.Survives, "more failure")
	if d.Survives < 0 {
		outlook = "no lock can be granted"
	}
	p.linef("%d of %s usable, and a lock needs %d: %s.", d.Usable, plural(len(d.Nodes), "node"), d.Quorum, outlook)
}

func (c *checkup) describeWitness() string {
	switch {
	case c.Witness == nil:
		return ""
	case *c.Witness:
		return "yes"
	}
	return "none yet"
}

// A measure is a duration that may be unknown, which is nil.
type measure time.Duration

func measured(d time.Duration) *measure { return new(measure(d)) }

func (m *measure) String() string {
	if m == nil {
		return ""
	}
	return brief(time.Duration(*m))
}

// MarshalJSON writes milliseconds.
func (m *measure) MarshalJSON() ([]byte, error) {
	return json.Marshal(float64(*m) / float64(time.Millisecond))
}
