package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/quorum/quorum/internal/history"
)

// marksDescribed is how many marks of a group carry their finding's whole text.
// The others carry the group's title, which keeps the page of a hopeless run small.
const marksDescribed = 1000

// A timeline is what the script draws; data.js reads it. Times are microseconds
// since the run's start.
type timeline struct {
	Length int64      `json:"length"`
	Faults []faultRow `json:"faults"`

	Rows struct {
		Name  column `json:"name"`
		Holds column `json:"holds"` // how many of the holds are this row's
	} `json:"rows"`
	// Holds go row by row, and in a row by grant.
	Holds struct {
		Granted column `json:"granted"` // less the previous hold's
		Waited  column `json:"waited"`
		Lease   column `json:"lease"`
		Overrun column `json:"overrun"` // how long the work outlasted the lease
		Holder  column `json:"holder"`  // an index of Holders
		Call    column `json:"call"`    // its number, less the previous hold's
		Flags   column `json:"flags"`
	} `json:"holds"`
	Holders struct {
		Client column `json:"client"`
		Owner  column `json:"owner"`
	} `json:"holders"`
	// Marks are in the order of the verdict's findings.
	Marks struct {
		Row      column `json:"row"`
		From     column `json:"from"`
		Length   column `json:"length"`
		Severity column `json:"severity"`
		What     column `json:"what"`
	} `json:"marks"`

	start time.Time
}

// The flags of a hold. A semaphore's slot is in the bits above them.
const (
	flagRead = 1 << iota
	flagSemaphore
	flagLost
	flagFenced
	flagGuilty // its overrun is a violation
	slotUnit
)

// A faultRow is the faults of one node or one client.
type faultRow struct {
	Label  string  `json:"label"`
	Faults []fault `json:"faults"`
}

type fault struct {
	What   string `json:"what"`
	Effect string `json:"effect"`
	From   int64  `json:"from"`
	To     int64  `json:"to"`
}

var effects = map[history.Effect]string{
	history.Unreachable: "unreachable",
	history.Forgetful:   "forgetful",
	history.Paused:      "stopped",
	history.Killed:      "stopped",
}

func newTimeline(res *history.Result, groups []group) *timeline {
	start, end := res.Period()
	t := &timeline{start: start, Length: end.Sub(start).Microseconds()}
	t.addFaults(res.Run())

	rows := sortRows(res.Tracks, groups)
	t.addHolds(rows, res.Violations)
	t.addMarks(rows, groups)
	return t
}

func (t *timeline) at(moment time.Time) int64 { return moment.Sub(t.start).Microseconds() }

func (t *timeline) addFaults(run *history.Run) {
	for node := range run.Nodes {
		t.Faults = append(t.Faults, faultRow{Label: fmt.Sprint("node ", node+1)})
	}
	owners := map[int]string{} // by process
	for i := range run.Calls {
		if c := &run.Calls[i]; c.PID != 0 && owners[c.PID] == "" {
			owners[c.PID] = c.Owner
		}
	}
	clients := map[string]int{} // their rows
	for _, f := range run.Faults {
		rows := f.Nodes
		if f.Effect == history.Paused || f.Effect == history.Killed {
			client := f.Client
			if f.PID != 0 {
				client = fmt.Sprintf("%s (pid %d)", cmp.Or(owners[f.PID], "process"), f.PID)
			}
			if _, known := clients[client]; !known {
				clients[client] = len(t.Faults)
				t.Faults = append(t.Faults, faultRow{Label: label(client)})
			}
			rows = []int{clients[client]}
		}
		drawn := fault{text(f.What), effects[f.Effect], t.at(f.From), max(t.at(f.From), t.at(f.To))}
		t.Length = max(t.Length, drawn.To)
		for _, row := range rows {
			t.Faults[row].Faults = append(t.Faults[row].Faults, drawn)
		}
	}
}

// A row is one name.
type row struct {
	history.Track
	gravest severity
}

// sortRows puts the names with findings first, even those that were never held.
func sortRows(tracks []history.Track, groups []group) []row {
	gravest := map[string]severity{}
	for _, g := range slices.Backward(groups) {
		for _, f := range g.Findings {
			if f.Mark >= 0 {
				gravest[f.name] = g.severity
			}
		}
	}
	rows := make([]row, 0, len(tracks))
	for _, track := range tracks {
		r := row{track, unremarkable}
		if s, found := gravest[track.Name]; found {
			r.gravest = s
			delete(gravest, track.Name)
		}
		rows = append(rows, r)
	}
	for name, s := range gravest {
		rows = append(rows, row{history.Track{Name: name}, s})
	}
	slices.SortFunc(rows, func(a, b row) int {
		return cmp.Or(cmp.Compare(a.gravest, b.gravest), compareNames(a.Name, b.Name))
	})
	return rows
}

func (t *timeline) addHolds(rows []row, violations []history.Violation) {
	guilty := map[*history.Call]bool{}
	for _, v := range violations {
		if v.Rule == history.Overrun {
			guilty[v.Calls[0]] = true
		}
	}
	type holder struct{ client, owner string }
	holders := map[holder]int{}
	var lastGrant, lastCall int64
	for _, r := range rows {
		t.Rows.Name.addLine(label(r.Name))
		t.Rows.Holds.addNumber(int64(len(r.Holds)))
		for _, c := range r.Holds {
			h := holder{c.ID.Client, c.Owner}
			if _, known := holders[h]; !known {
				holders[h] = len(holders)
				t.Holders.Client.addLine(text(h.client))
				t.Holders.Owner.addLine(text(cmp.Or(h.owner, h.client)))
			}
			granted, ended, call := t.at(c.Granted), t.at(c.LeaseEnd()), int64(c.ID.Seq)
			t.Holds.Granted.addNumber(granted - lastGrant)
			t.Holds.Waited.addNumber(granted - t.at(c.Asked))
			t.Holds.Lease.addNumber(ended - granted)
			t.Holds.Overrun.addNumber(max(ended, t.at(c.Unlocked)) - ended)
			t.Holds.Holder.addNumber(int64(holders[h]))
			t.Holds.Call.addNumber(call - lastCall)
			t.Holds.Flags.addNumber(flags(c, guilty[c]))
			lastGrant, lastCall = granted, call
		}
	}
}

func flags(c *history.Call, guilty bool) int64 {
	bits := int64(c.Slot) * slotUnit
	set := func(flag int64, on bool) {
		if on {
			bits |= flag
		}
	}
	set(flagRead, c.Kind == history.Read)
	set(flagSemaphore, c.Kind == history.Semaphore)
	set(flagLost, c.Lost)
	set(flagFenced, c.Fence != 0)
	set(flagGuilty, guilty)
	return bits
}

func (t *timeline) addMarks(rows []row, groups []group) {
	index := map[string]int{}
	for i := 0; i < len(rows) && rows[i].gravest != unremarkable; i++ {
		index[rows[i].Name] = i
	}
	for _, g := range groups {
		for i, f := range g.Findings {
			if f.Mark < 0 {
				continue
			}
			what := g.Title
			if i < marksDescribed {
				what += ": " + text(f.What)
			}
			t.Marks.Row.addNumber(int64(index[f.name]))
			t.Marks.From.addNumber(t.at(f.from))
			t.Marks.Length.addNumber(max(0, f.to.Sub(f.from).Microseconds()))
			t.Marks.Severity.addNumber(int64(g.severity))
			t.Marks.What.addLine(what)
		}
	}
}
