package peers

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	// Keeps the dependencies of the manual's code in go.mod.
	_ "github.com/quorum/quorum/redlock/redlocktest"
)

// The manual's code is declarations that may use these packages and call work.
var manualImports = []string{
	"cmp", "context", "database/sql", "errors", "net/http", "os", "strings", "testing", "time",
	"github.com/go-redsync/redsync/v4",
	"github.com/quorum/quorum/redlock",
	"github.com/quorum/quorum/redlock/otelredlock",
	"github.com/quorum/quorum/redlock/redlocktest",
}

// The test is in this module because the manual shows redsync too.
func TestCodeInTheManualCompilesAndItsTestsPass(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md")
	code := "func work(context.Context) error { return nil }\n"
	for _, page := range append(pages, "../../README.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllSubmatch(text, -1) {
			code += string(block[1])
		}
	}
	var source strings.Builder
	source.WriteString("package manual\n")
	for _, imported := range manualImports {
		if strings.Contains(code, path.Base(strings.TrimSuffix(imported, "/v4"))+".") {
			fmt.Fprintf(&source, "import %q\n", imported)
		}
	}

	// An overlay puts the file inside the module without touching the tree.
	file, overlay := filepath.Join(t.TempDir(), "manual_test.go"), filepath.Join(t.TempDir(), "overlay.json")
	mapping, _ := json.Marshal(map[string]any{"Replace": map[string]string{"manual/manual_test.go": file}})
	for name, content := range map[string][]byte{file: []byte(source.String() + code), overlay: mapping} {
		if err := os.WriteFile(name, content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	binary := filepath.Join(t.TempDir(), "manual.test")
	for _, command := range [][]string{{"go", "test", "-vet=off", "-overlay", overlay, "-c", "-o", binary, "./manual"}, {binary, "-test.v"}} {
		output, err := exec.CommandContext(t.Context(), command[0], command[1:]...).CombinedOutput()
		if err != nil || command[0] == binary && !strings.Contains(string(output), "--- PASS") {
			t.Fatalf("%v\n%s", err, output)
		}
	}
}
