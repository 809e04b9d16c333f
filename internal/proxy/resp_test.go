package proxy

import (
	"fmt"
	"slices"
	"testing"
)

func FuzzCommandsAreSplitWhereTheyEnd(f *testing.F) {
	f.Add("SET", "a\r\nb", "*1\r\n$9223372036854775807\r\n")
	f.Add("", "", "%2\r\n$-1\r\n")
	f.Fuzz(func(t *testing.T, name, argument, next string) {
		command := fmt.Sprintf("*2\r\n$%d\r\n%s\r\n$%d\r\n%s\r\n", len(name), name, len(argument), argument)
		if size := valueSize([]byte(command + next)); size != len(command) {
			t.Errorf("size = %d, want %d", size, len(command))
		}
		if size := valueSize([]byte(command[:len(command)-1])); size != 0 {
			t.Errorf("a partial command has size %d", size)
		}
		if got := words([]byte(command)); !slices.Equal(got, []string{name, argument}) {
			t.Errorf("words = %q", got)
		}
		if size := valueSize([]byte(next)); size > len(next) || len(words([]byte(next[:size]))) == 0 {
			t.Errorf("%q has size %d, or no name", next, size)
		}
	})
}
