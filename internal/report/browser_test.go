package report

import (
	"context"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// The script's last step counts the names, so the count shows that the page's
// policy admits the script, and that the script reads what Write packs.
func TestTheScriptRunsInABrowser(t *testing.T) {
	if _, err := exec.LookPath("chromium"); err != nil {
		t.Skip(err)
	}
	const name = "</script><b>bold</b>"
	dir := t.TempDir()
	page := filepath.Join(dir, "report.html")
	if err := os.WriteFile(page, []byte(render(t, awkward(name))), 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	output, err := exec.CommandContext(ctx, "chromium", "--headless", "--no-sandbox", "--user-data-dir="+dir,
		"--host-resolver-rules=MAP * ~NOTFOUND", "--virtual-time-budget=60000", "--dump-dom", "file://"+page).Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{`role="status">1 name<`, "held by " + html.EscapeString(name)} {
		if !strings.Contains(string(output), want) {
			t.Errorf("the page lacks %q", want)
		}
	}
}
