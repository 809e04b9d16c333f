package main

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// ownExecutable is right even after an upgrade has replaced the file.
func ownExecutable() (string, error) { return "/proc/self/exe", nil }

// dieWithParent covers the moment before the guard knows of the command, and
// the guard's being killed along with the wrapper.
func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }

// withDescendants adds the groups made by children of the members, but not the
// sessions: those are daemons. It drops groups of zombies, which linger for ever
// in a container without an init.
func withDescendants(groups []int) []int {
	processes := readProcesses()
	for grown := true; grown; {
		grown = false
		for _, p := range processes {
			parent, known := processes[p.parent]
			if known && parent.session == p.session && slices.Contains(groups, parent.group) && !slices.Contains(groups, p.group) {
				groups, grown = append(groups, p.group), true
			}
		}
	}
	// A group that /proc hides is kept.
	dead := map[int]bool{}
	for _, p := range processes {
		soFar, seen := dead[p.group]
		dead[p.group] = p.dead && (soFar || !seen)
	}
	return slices.DeleteFunc(groups, func(group int) bool { return dead[group] })
}

type process struct {
	parent, group, session int
	dead                   bool
}

func readProcesses() map[int]process {
	processes := map[int]process{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// See proc_pid_stat(5). The name before these fields may hold anything.
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		const state, parent, group, session, threads = 0, 1, 2, 3, 17
		if len(fields) > threads {
			number := func(field int) int { n, _ := strconv.Atoi(fields[field]); return n }
			processes[pid] = process{number(parent), number(group), number(session), fields[state] == "Z" && number(threads) <= 1}
		}
	}
	return processes
}
