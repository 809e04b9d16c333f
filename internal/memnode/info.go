package memnode

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// sections are the parts of INFO, in Redis's order.
var sections = []struct {
	title     string
	byDefault bool
	fields    func(*process) string
}{
	{"Server", true, (*process).serverInfo},
	{"Memory", true, (*process).memoryInfo},
	{"Stats", true, (*process).statsInfo},
	{"Replication", true, (*process).replicationInfo},
	{"Commandstats", false, (*process).commandInfo},
}

func (p *process) info(wanted []string) string {
	wants := func(name string) bool {
		return slices.ContainsFunc(wanted, func(w string) bool { return strings.EqualFold(w, name) })
	}
	all, defaults := wants("all") || wants("everything"), len(wanted) == 0 || wants("default")
	var parts []string
	for _, section := range sections {
		if all || defaults && section.byDefault || wants(section.title) {
			parts = append(parts, "# "+section.title+"\r\n"+section.fields(p))
		}
	}
	return strings.Join(parts, "\r\n")
}

func (p *process) serverInfo() string {
	// Redis subtracts whole seconds, and so overstates its uptime by up to one.
	uptime := p.now.Unix() - p.started.Unix()
	return fmt.Sprintf("redis_version:7.0.15\r\nredis_mode:standalone\r\nrun_id:%s\r\nuptime_in_seconds:%d\r\n", p.runID, uptime)
}

// The policy stays noeviction through Evict, as on a server that was reconfigured for a moment.
func (*process) memoryInfo() string { return "maxmemory_policy:noeviction\r\n" }

func (p *process) statsInfo() string {
	total := 0
	for _, calls := range p.stats.calls {
		total += calls
	}
	return fmt.Sprintf("total_commands_processed:%d\r\ntotal_net_repl_input_bytes:%d\r\nevicted_keys:%d\r\n", total, p.stats.copied, p.stats.evicted)
}

func (p *process) replicationInfo() string {
	secondOffset, backlog := -1, 0
	if p.replication.inherited {
		secondOffset = 1
	}
	if p.replication.backlog {
		backlog = 1
	}
	return fmt.Sprintf("role:master\r\nconnected_slaves:%d\r\nmaster_replid:%s\r\nsecond_repl_offset:%d\r\nrepl_backlog_active:%d\r\n",
		p.replication.replicas, p.replication.id, secondOffset, backlog)
}

func (p *process) commandInfo() string {
	var lines strings.Builder
	for _, name := range slices.Sorted(maps.Keys(p.stats.calls)) {
		fmt.Fprintf(&lines, "cmdstat_%s:calls=%d,usec=0,usec_per_call=0.00,rejected_calls=0,failed_calls=0\r\n",
			strings.ToLower(name), p.stats.calls[name])
	}
	return lines.String()
}
