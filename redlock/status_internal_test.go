package redlock

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quorum/quorum/internal/protocol"
)

// inspected has a word for each node: ? for no answer, - for a free name, # for
// data, or a letter for each holder. A capital is a tombstone, and f is another
// client's. Each node keeps its holders a second longer than the one before.
func inspected(nodes string) (seen inspection) {
	var views []NodeView
	for i, word := range strings.Fields(nodes) {
		var view NodeView
		description := protocol.Description{IsData: word == "#", Waiters: i}
		for letter := range strings.SplitSeq(strings.Trim(word, "?-#"), "") {
			id := strings.ToLower(letter)
			description.Occupants = append(description.Occupants, protocol.Occupant{
				Token:  protocol.Token{ID: id, Owner: "owner " + id, Made: time.Unix(-int64(id[0]), 0)},
				Broken: id != letter, Foreign: id == "f", Left: time.Duration(i+1) * time.Second,
			})
		}
		if len(word) > 1 {
			description.Mode = protocol.Read
		}
		if word == "?" {
			view.Err = errors.New("silent")
		} else {
			view.describe(description)
		}
		views, seen.occupants = append(views, view), append(seen.occupants, description.Occupants...)
	}
	seen.status = summarize("name", views)
	return seen
}

func letters(holders []Holder) (text string) {
	for _, holder := range holders {
		if holder.Broken {
			holder.ID = strings.ToUpper(holder.ID)
		}
		text += holder.ID
	}
	return text
}

func TestWhatTheNodesViewsAddUpTo(t *testing.T) {
	for _, row := range []struct {
		nodes   string
		state   State
		kind    Kind
		holders string
	}{
		{"- - a", StateFree, KindNone, ""},
		{"- - ?", StateFree, KindNone, ""},
		{"a a -", StateHeld, KindExclusive, "a"},
		{"a a b", StateHeld, KindExclusive, "a"},
		{"a a A", StateHeld, KindExclusive, "a"},
		{"a A -", StateHeld, KindExclusive, "A"},
		{"f f ?", StateHeld, KindForeign, "f"},
		{"# # a", StateHeld, KindData, ""},
		{"ab bc ca", StateHeld, KindRead, "cba"},
		{"a b -", StateUnknown, KindNone, ""},
		{"a - ?", StateUnknown, KindExclusive, "a"},
		{"a a b - ?", StateUnknown, KindExclusive, "a"},
		{"a a - -", StateUnknown, KindNone, ""},
		{"? ? ?", StateUnknown, KindNone, ""},
	} {
		if got := inspected(row.nodes).status; got.State != row.state || got.Kind != row.kind || letters(got.Holders) != row.holders {
			t.Errorf("%s is %s, of kind %q, by %q; want %+v", row.nodes, got.State, got.Kind, letters(got.Holders), row)
		}
	}
}

func TestAHolderLastsAsLongAsAMajorityKeepsIt(t *testing.T) {
	if got := inspected("a a a a a").status; got.Holders[0].TimeLeft != 3*time.Second || got.Waiters != 4 {
		t.Errorf("got %+v", got)
	}
}

func TestWhatAForcedReleasePlans(t *testing.T) {
	type options = []ReleaseOption
	for _, row := range []struct {
		nodes                     string
		opts                      options
		released, broken, deleted string
	}{
		{"a a b", nil, "ab", "ab", ""},
		{"A A A", nil, "", "a", ""},
		{"A a a", nil, "a", "a", ""},
		{"a a b", options{Immediately()}, "ab", "b", "a"},
		{"a A a", options{Immediately()}, "a", "", "aa"},
		{"a a b", options{Immediately(), OnlyHolders(Holder{ID: "b"})}, "b", "", "b"},
		{"ab ab ab", options{OnlyOwner("owner b")}, "b", "b", ""},
		{"ab ab ab", options{OnlyOwner("owner b"), OnlyHolders(Holder{ID: "a"})}, "", "", ""},
		{"a a a", options{OnlyHolders()}, "", "", ""},
		{"a a f", nil, "a", "a", ""},
		{"a a f", options{IncludingForeign()}, "af", "af", ""},
	} {
		var f forcedRelease
		for _, opt := range row.opts {
			opt(&f)
		}
		released, targets := f.plan(inspected(row.nodes))
		ids := map[bool]string{}
		for _, target := range targets {
			ids[target.remove] += target.occupant.Token.ID
		}
		if got := []string{letters(released), ids[false], ids[true]}; !slices.Equal(got, []string{row.released, row.broken, row.deleted}) {
			t.Errorf("%+v: released, broken and deleted are %q", row, got)
		}
	}
}

func TestATombstoneOutlastsEveryCopyOfItsToken(t *testing.T) {
	_, targets := new(forcedRelease).plan(inspected("a b a"))
	if a, b := targets[0], targets[1]; a.left != 3*time.Second || !a.mayHold || b.mayHold {
		t.Errorf("the targets are %+v and %+v", a, b)
	}
}
