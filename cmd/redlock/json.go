package main

import (
	"time"
	"unicode/utf8"

	"github.com/quorum/quorum/redlock"
)

// Scripts depend on these shapes, so they are kept apart from the library's types.
type (
	lockJSON struct {
		Name      string        `json:"name"`
		NameBytes []byte        `json:"name_base64,omitempty"` // if JSON cannot spell the name
		State     redlock.State `json:"state"`
		Kind      redlock.Kind  `json:"kind"`
		Limit     int           `json:"limit,omitempty"`
		Holders   []holderJSON  `json:"holders"`
		Waiters   int           `json:"waiters"`
		Nodes     []viewJSON    `json:"nodes"`
	}
	holderJSON struct {
		ID       string    `json:"id"`
		Owner    string    `json:"owner"`
		Since    time.Time `json:"since,omitzero"`
		TimeLeft int64     `json:"time_left_ms"`
		Slot     *int      `json:"slot,omitempty"`
		Broken   bool      `json:"broken"`
	}
	viewJSON struct {
		Node      string       `json:"node"`
		Error     string       `json:"error,omitempty"`
		WarmingUp int64        `json:"warming_up_ms,omitempty"`
		Kind      redlock.Kind `json:"kind"`
		Holders   []holderJSON `json:"holders"`
		Waiters   int          `json:"waiters"`
	}
	breakJSON struct {
		Name     string       `json:"name"`
		Released []holderJSON `json:"released"`
	}
)

func lockAsJSON(s redlock.Status) lockJSON {
	lock := lockJSON{
		Name: s.Name, State: s.State, Kind: s.Kind, Limit: s.Limit, Waiters: s.Waiters,
		Holders: mapped(s.Holders, holderAsJSON), Nodes: mapped(s.Nodes, viewAsJSON),
	}
	if !utf8.ValidString(s.Name) {
		lock.NameBytes = []byte(s.Name)
	}
	return lock
}

func holderAsJSON(h redlock.Holder) holderJSON {
	holder := holderJSON{ID: h.ID, Owner: h.Owner, Since: h.Since.UTC(), TimeLeft: h.TimeLeft.Milliseconds(), Broken: h.Broken}
	if h.Slot >= 0 {
		holder.Slot = &h.Slot
	}
	return holder
}

func viewAsJSON(v redlock.NodeView) viewJSON {
	return viewJSON{
		Node: v.Node, Error: explain(v.Err), WarmingUp: v.WarmingUp.Milliseconds(),
		Kind: v.Kind, Holders: mapped(v.Holders, holderAsJSON), Waiters: v.Waiters,
	}
}

// mapped never returns nil, which JSON would spell null.
func mapped[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
