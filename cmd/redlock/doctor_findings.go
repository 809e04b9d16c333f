package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/quorum/quorum/clock"
)

const (
	slowRoundTrip = 100 * time.Millisecond
	notableSkew   = time.Second
)

type severity string

const (
	healthy severity = "ok"
	warning severity = "warning"
	hazard  severity = "hazard" // to exclusion, or to getting a lock at all
)

// A finding is one problem, on all the nodes that have it.
type finding struct {
	Severity severity `json:"severity"`
	Check    string   `json:"check"`
	Nodes    []string `json:"nodes"`
	Problem  string   `json:"problem"`
	Fix      string   `json:"fix"`
}

// diagnose judges the nodes for a fleet with the given restart guard.
func diagnose(nodes []*checkup, guard time.Duration) diagnosis {
	d := diagnosis{Nodes: nodes, Quorum: majority(len(nodes)), Findings: []finding{}}
	// A client waits out the longest guard that any node announces.
	adopted := guard
	for _, c := range nodes {
		if guard > 0 && c.Announced != nil {
			adopted = max(adopted, time.Duration(*c.Announced))
		}
	}
	for i, c := range nodes {
		c.Health = healthy
		if d.checkVote(c, nodes[:i]) {
			d.Usable++
		}
		if c.err == nil {
			d.checkMemory(c, guard)
			d.checkAge(c, guard, adopted)
			d.checkTiming(c, guard)
		}
	}
	d.Survives = d.Usable - d.Quorum

	all := mapped(nodes, func(c *checkup) string { return c.Node })
	if len(nodes) < 3 {
		d.Findings = append(d.Findings, finding{warning, "count", all, "with fewer than 3 nodes, any failure stops all locking", "use 3 or 5 independent masters"})
	} else if len(nodes)%2 == 0 {
		d.Findings = append(d.Findings, finding{warning, "count", all, "an even number survives no more failures than one node fewer", "add or remove one node"})
	}
	slices.SortStableFunc(d.Findings, func(a, b finding) int { return strings.Compare(string(a.Severity), string(b.Severity)) })
	return d
}

func (d *diagnosis) add(c *checkup, severity severity, check, problem, fix string) {
	if c.Health != hazard {
		c.Health = severity
	}
	i := slices.IndexFunc(d.Findings, func(f finding) bool { return f.Problem == problem && f.Fix == fix })
	if i < 0 {
		i, d.Findings = len(d.Findings), append(d.Findings, finding{severity, check, nil, problem, fix})
	}
	d.Findings[i].Nodes = append(d.Findings[i].Nodes, c.Node)
}

const prefixHint = " (if the user is limited to a key prefix, give --prefix)"

// checkVote reports whether the node can vote.
func (d *diagnosis) checkVote(c *checkup, earlier []*checkup) bool {
	twin := slices.IndexFunc(earlier, func(e *checkup) bool { return e.Node == c.Node || e.RunID != "" && e.RunID == c.RunID })
	switch {
	case twin >= 0:
		d.add(c, hazard, "duplicate", "is the same server as "+earlier[twin].Node, "list each server once")
	case c.err != nil:
		d.add(c, hazard, "reachability", c.Error, remedy(c.err))
	case c.unfit != nil && c.ACLFix != "" && (c.unfit.Check == "acl" || c.unfit.Check == "info" && c.infoDenied):
		d.add(c, hazard, "acl", c.unfit.Problem+prefixHint, c.ACLFix)
	case c.unfit != nil:
		d.add(c, hazard, c.unfit.Check, c.unfit.Problem, c.unfit.Fix)
	case c.cannotLock:
		d.add(c, hazard, "acl", "the user may not take locks"+prefixHint, c.ACLFix)
	default:
		if c.ACLFix != "" {
			d.add(c, hazard, "acl", "the user lacks rights that some features need", c.ACLFix)
		}
		return true
	}
	return false
}

func remedy(err error) string {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case untrusted:
		return "give the authority's certificate with --tls-ca, and the name in the node's certificate with --tls-server-name; " +
			"or accept any certificate, an impostor's too, with --tls-skip-verify"
	case refused(err, "NOAUTH"), refused(err, "WRONGPASS"), refused(err, "ERR AUTH"):
		return "correct REDLOCK_USER and REDLOCK_PASSWORD, or the login in the address"
	case refused(err, ""):
		return "see to the server's complaint"
	}
	return "check that the server runs, the address, the firewall, and whether it needs rediss://"
}

// checkMemory looks for ways in which the node could forget a lock unnoticed.
func (d *diagnosis) checkMemory(c *checkup, guard time.Duration) {
	if c.Replicas > 0 {
		d.add(c, hazard, "replicas", "has replicas attached, and a failover to one would lose locks", "detach them: the other nodes are the redundancy")
	}
	if c.Eviction != "" && c.Eviction != "noeviction" {
		d.add(c, hazard, "eviction", "policy "+c.Eviction+" evicts locks when memory is short", "CONFIG SET maxmemory-policy noeviction")
	}
	if guard == 0 && c.Persistence != "aof/always" {
		d.add(c, hazard, "persistence", "the restart guard is off, and the node is not known to fsync every write",
			"leave the guard on, or CONFIG SET appendonly yes, and CONFIG SET appendfsync always")
	}
}

// checkAge says why a node that is fit does not vote yet.
func (d *diagnosis) checkAge(c *checkup, guard, adopted time.Duration) {
	if c.Announced != nil && time.Duration(*c.Announced) >= guard+time.Millisecond {
		d.add(c, warning, "guard", fmt.Sprintf("a client has announced a longer restart guard, of %v, which all clients with a guard wait out", c.Announced),
			"give every client the same guard, and this tool too (--restart-guard)")
	}
	if guard == 0 || c.Age == nil || time.Duration(*c.Age) >= adopted+clock.DefaultDriftFactor.Drift(adopted) {
		return
	}
	d.add(c, warning, "age", fmt.Sprintf("%s, and votes once it is older than the restart guard of %v", strings.TrimPrefix(c.youthReason, "it "), adopted),
		"wait; "+skipWarmUp)
	if !*c.Witness {
		d.add(c, warning, "witness", "has no witness yet, and after a loss of data its age counts only from when a client writes one", "start a client, or run redlock ready")
	}
}

func (d *diagnosis) checkTiming(c *checkup, guard time.Duration) {
	if time.Duration(*c.RoundTrip) > slowRoundTrip {
		d.add(c, warning, "round-trip", fmt.Sprintf("a round trip takes more than %v", slowRoundTrip), "move it closer, or raise --node-timeout")
	}
	if c.Skew == nil {
		return
	}
	const fix = "run NTP on the node and on this machine, slewing rather than stepping"
	if skew := time.Duration(*c.Skew).Abs(); skew > max(guard, notableSkew) {
		d.add(c, hazard, "clock", "its clock is off by more than the restart guard, so fencing tokens could fall after data loss", fix)
	} else if skew > notableSkew {
		d.add(c, warning, "clock", fmt.Sprintf("its clock is off by more than %v, and a step forward would expire locks early", notableSkew), fix)
	}
}
