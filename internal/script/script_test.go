package script

import (
	"fmt"
	"strings"
	"testing"
)

func TestGoAndLuaAgreeOnTheMarkersLife(t *testing.T) {
	source, _ := Wait.Source.(string)
	if want := fmt.Sprintf("MARKER_LIFE = ARGV[1], %d\n", MarkerLife.Milliseconds()); !strings.Contains(source, want) {
		t.Errorf("wait.lua lacks %q", want)
	}
}
