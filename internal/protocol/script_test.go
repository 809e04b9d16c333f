package protocol

import (
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func luaFile(t *testing.T, path string) string {
	t.Helper()
	text, err := files.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestTheTrialsAreTheCommandsThatScriptsCall(t *testing.T) {
	calls := regexp.MustCompile(`redis\.p?call\(([^,)]*)`)
	called := map[string]bool{}
	for source, name := range names {
		for _, call := range calls.FindAllStringSubmatch(source, -1) {
			if command, literal := strings.CutPrefix(call[1], "'"); literal {
				called[strings.ToLower(strings.TrimSuffix(command, "'"))] = true
			} else if name != examineScript.name {
				t.Errorf("%s computes the name of a command: %s", name, call[0])
			}
		}
	}
	if got := slices.Sorted(maps.Keys(called)); !slices.Equal(got, ScriptCommands()) {
		t.Errorf("scripts call %v, but there are trials for %v", got, ScriptCommands())
	}
	for command, trial := range trials {
		if verb, _, _ := strings.Cut(trial, " "); !strings.EqualFold(verb, command) {
			t.Errorf("the trial of %s is %q", command, trial)
		}
	}
	for _, command := range EssentialCommands {
		if !called[command] {
			t.Errorf("%s is essential, but no script calls it", command)
		}
	}
}

func TestGoAndLuaAgreeOnTheirConstants(t *testing.T) {
	for _, row := range []struct{ file, text string }{
		{"lua/lib/call.lua", fmt.Sprintf("local MARKER_LIFE = %d\n", MarkerLife.Milliseconds())},
		{"lua/lib/status.lua", fmt.Sprintf("local DONE, REFUSED, DATA, OTHER_LIMIT, GONE = %d, %d, %d, %d, %d\n", Done, Refused, Data, OtherLimit, Gone)},
		{"lua/lib/base.lua", "'^" + markerPrefix},
		{"lua/lib/call.lua", "'" + markerPrefix + "'"},
		{"lua/lib/queue.lua", "'^" + semaphorePrefix},
	} {
		if !strings.Contains(luaFile(t, row.file), row.text) {
			t.Errorf("%s lacks %q", row.file, row.text)
		}
	}
}

func TestEveryScriptIsLoaded(t *testing.T) {
	paths, err := fs.Glob(files, "lua/*.lua")
	var loaded []string
	for _, name := range names {
		loaded = append(loaded, "lua/"+name+".lua")
	}
	if slices.Sort(loaded); err != nil || !slices.Equal(paths, slices.Compact(loaded)) {
		t.Errorf("the files are %v (%v), and the scripts %v", paths, err, loaded)
	}
}
