package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"runtime"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"golang.org/x/text/width"
)

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// isCapableTerminal reports whether file understands escape sequences, which on
// Windows only the newer Terminal does unasked.
func isCapableTerminal(file *os.File) bool {
	return isTerminal(file) && os.Getenv("TERM") != "dumb" && (runtime.GOOS != "windows" || os.Getenv("WT_SESSION") != "")
}

// A style is the parameter of an escape sequence for colour.
type style string

const (
	bold   style = "1"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
)

// A styled is a cell in colour.
type styled struct {
	text  string
	style style
}

// A printer writes text that others control, such as names, owners and the
// servers' errors, so it escapes everything.
type printer struct {
	w      io.Writer
	colour bool
}

func newPrinter(file *os.File) printer {
	return printer{file, isCapableTerminal(file) && os.Getenv("NO_COLOR") == ""}
}

func (p printer) linef(format string, args ...any) {
	fmt.Fprintln(p.w, escape(fmt.Sprintf(format, args...)))
}

// A row's cells are styled, or anything that fmt prints.
type row []any

func heading(titles ...string) row {
	cells := make(row, len(titles))
	for i, title := range titles {
		cells[i] = styled{title, bold}
	}
	return cells
}

// table aligns the columns, which tabwriter cannot for colour or wide characters.
func (p printer) table(rows ...row) {
	cells := make([][]styled, len(rows))
	widths := map[int]int{}
	for r, row := range rows {
		for c, value := range row {
			cell, ok := value.(styled)
			if !ok {
				cell.text = fmt.Sprint(value)
			}
			cell.text = escape(cell.text)
			cells[r] = append(cells[r], cell)
			if c < len(row)-1 {
				widths[c] = max(widths[c], displayWidth(cell.text))
			}
		}
	}
	for _, row := range cells {
		var line strings.Builder
		for c, cell := range row {
			if p.colour && cell.style != "" {
				fmt.Fprintf(&line, "\x1b[%sm%s\x1b[0m", cell.style, cell.text)
			} else {
				line.WriteString(cell.text)
			}
			line.WriteString(strings.Repeat(" ", max(widths[c]-displayWidth(cell.text), 0)+2))
		}
		fmt.Fprintln(p.w, strings.TrimRight(line.String(), " "))
	}
}

func addJSONFlag(cmd *cobra.Command) *bool { return cmd.Flags().Bool("json", false, "print JSON") }

// json prints value on one line. encoding/json lets through DEL, the C1 controls
// and the marks that reverse text, which terminals act on.
func (p printer) json(value any) error {
	var encoded, line strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	for _, r := range encoded.String() {
		if r == '\n' || unicode.IsPrint(r) {
			line.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&line, `\u%04x`, unit)
		}
	}
	_, err := io.WriteString(p.w, line.String())
	return err
}

// escape writes control characters and invalid UTF-8 as a Go string would.
func escape(text string) string {
	var escaped strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if char := text[:size]; unicode.IsPrint(r) && utf8.ValidString(char) {
			escaped.WriteString(char)
		} else {
			escaped.WriteString(strings.Trim(strconv.Quote(char), `"`))
		}
		text = text[size:]
	}
	return escaped.String()
}

func displayWidth(text string) (columns int) {
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.In(r, unicode.Mn, unicode.Me):
		case kind == width.EastAsianWide, kind == width.EastAsianFullwidth:
			columns += 2
		default:
			columns++
		}
	}
	return columns
}

// truncate cuts text to fit columns, if that is known.
func truncate(text string, columns int) string {
	var used int
	for i, r := range text {
		if used += displayWidth(string(r)); columns > 0 && used > columns {
			return text[:i]
		}
	}
	return text
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
