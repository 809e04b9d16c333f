package supervise

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// ownExecutable is right even after an upgrade has replaced the file.
func ownExecutable() (string, error) { return "/proc/self/exe", nil }

// dieWithParent covers the guard's being killed along with the wrapper.
func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }

// adoptOrphans makes this process, in place of init, the parent of each
// descendant whose own parent dies.
func adoptOrphans() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// descendants yields each descendant as soon as it is read, from the highest pid
// down, so that one that has just been forked has little time to fork again.
func descendants(yield func(process) bool) {
	descends := map[int]bool{os.Getpid(): true}
	more := true
	var visit func(pid int) bool
	visit = func(pid int) bool {
		if _, visited := descends[pid]; !visited {
			descends[pid] = false
			if p, ok := readProcess(pid); ok && visit(p.parent) {
				descends[pid], more = true, more && yield(p)
			}
		}
		return descends[pid]
	}
	for _, pid := range slices.Backward(listProcesses()) {
		visit(pid)
	}
}

// listProcesses keeps the kernel's order, by number, where os.ReadDir would sort by name.
func listProcesses() (pids []int) {
	proc, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	defer proc.Close()
	names, _ := proc.Readdirnames(0)
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

func readProcess(pid int) (p process, ok bool) {
	// See proc_pid_stat(5). The name before these fields may hold anything.
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	const state, parent, group, session, threads = 0, 1, 2, 3, 17
	if len(fields) <= threads {
		return p, false
	}
	number := func(field int) int { n, _ := strconv.Atoi(fields[field]); return n }
	// A process whose first thread has ended shows as a zombie while others run on.
	zombie := fields[state] == "Z" && number(threads) <= 1
	return process{pid, number(parent), number(group), number(session), zombie}, true
}
