// Package report writes the verdict on a chaos run as one HTML page that needs
// no other file and no network.
//
// The verdict is plain HTML. The timeline is drawn on a canvas from packed
// columns, and only the rows in view are drawn, so that neither the page's
// elements nor the work for a frame grow with the number of names.
package report

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"

	"github.com/quorum/quorum/internal/history"
)

var (
	//go:embed page.html
	layout string
	//go:embed page.css
	style string
	//go:embed data.js
	dataScript string
	//go:embed draw.js
	drawScript string
	//go:embed controls.js
	controlsScript string
)

// Write writes the page for a run's verdict.
func Write(w io.Writer, res *history.Result) error {
	page, err := template.New("page").Funcs(template.FuncMap{
		"count": count, "counted": counted, "duration": duration, "text": text,
	}).Parse(layout)
	if err != nil {
		return fmt.Errorf("parsing the report's template: %w", err)
	}
	script := dataScript + drawScript + controlsScript
	hash := sha256.Sum256([]byte(script))
	groups := groupFindings(res)

	err = page.Execute(w, map[string]any{
		"Verdict":  newVerdict(res, groups),
		"Timeline": newTimeline(res, groups),
		"Style":    template.CSS(style),
		"Script":   template.JS(script),
		// The browser runs our script and nothing else, and fetches nothing.
		"Policy": "default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-" + base64.StdEncoding.EncodeToString(hash[:]) + "'",
	})
	if err != nil {
		return fmt.Errorf("writing the report: %w", err)
	}
	return nil
}
