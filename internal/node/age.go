package node

import "time"

// age tracks since when a node is sure to have kept its data. It outlives
// connections, so that reconnecting does not hide a restart or an eviction.
type age struct {
	since   time.Time
	reason  string // what happened at that time
	runID   string
	evicted int64
	demoted bool // it was seen as a replica, which takes its data from elsewhere
}

// connected takes in what a server said of itself on a new connection.
func (a *age) connected(s server, now time.Time) {
	switch {
	case s.runID == "":
		a.restart(now, "its uptime is hidden and the connection is new")
	case a.runID == "" && s.evicts && s.evicted > 0:
		a.restart(now, "it has evicted keys")
	case a.runID == "":
		// INFO rounds the start time down, so the uptime can be a second too long.
		a.restart(now.Add(-max(s.uptime-time.Second, 0)), "it has just started")
	case a.runID != s.runID:
		a.restart(now, "it has restarted or was replaced")
	default:
		a.counted(s.evicted, now)
	}
	if a.demoted {
		a.restart(now, "it was a replica")
	}
	a.runID, a.evicted, a.demoted = s.runID, s.evicted, false
}

// counted takes in the server's count of evictions, and reports whether it
// restarted the age. A count that was reset may hide some, so any change does.
func (a *age) counted(evicted int64, now time.Time) bool {
	if evicted == a.evicted {
		return false
	}
	a.evicted = evicted
	a.restart(now, "it has evicted keys")
	return true
}

func (a *age) restart(at time.Time, reason string) { a.since, a.reason = at, reason }

// young says why a command sent at that time gets no vote, or returns nil.
func (a *age) young(sent time.Time, guard time.Duration) *YoungError {
	if left := guard - sent.Sub(a.since); guard > 0 && left > 0 {
		return &YoungError{Reason: a.reason, Left: left}
	}
	return nil
}
