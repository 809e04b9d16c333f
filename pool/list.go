package pool

import (
	"regexp"
	"strings"
	"unicode"
)

const quotes = "\"'`“”‘’"

var (
	// The brackets of an IPv6 address never touch a quote, and a list's do.
	openingQuotes = regexp.MustCompile(`^(?:\[\s*)?[` + quotes + `]+\s*`)
	closingQuotes = regexp.MustCompile(`\s*[` + quotes + `]+(?:\s*\])?$`)
	lastQuote     = regexp.MustCompile(`[` + quotes + `](?:\s*\])?$`)

	// nextCommand's group is the start of a line of redis-cli within a list.
	nextCommand = regexp.MustCompile(`(?:^|[,\s])((?:\[\s*)?[` + quotes + `]*` + commandStart + `)`)
	hasPort     = regexp.MustCompile(`^[^,]*:\d+,`)
)

// Split cuts a list of addresses into entries for [Parse]. Commas and white space
// separate them, but a connection string keeps its options, and a line of
// redis-cli runs to the end of the line or to the next redis-cli. The list and
// its entries may be in quotes. No error contains any of the list.
func Split(list string) ([]string, error) {
	var entries []string
	for line := range strings.Lines(continuations.Replace(list)) {
		// The line is cut before each redis-cli, and only the first part is split further.
		var cuts []int
		for _, match := range nextCommand.FindAllStringSubmatchIndex(line, -1) {
			cuts = append(cuts, match[2])
		}
		cuts = append(cuts, len(line))
		entries = append(entries, splitAddresses(line[:cuts[0]])...)
		for i, end := range cuts[1:] {
			entries = append(entries, strings.TrimRightFunc(line[cuts[i]:end], isSeparator))
		}
	}
	if err := checkConnectionStrings(entries); err != nil {
		return nil, err
	}
	return entries, nil
}

func isSeparator(r rune) bool { return r == ',' || unicode.IsSpace(r) }

// splitAddresses splits a line that has no redis-cli in it.
func splitAddresses(line string) (entries []string) {
	var pieces []string // of the entry at hand
	flush := func() {
		if len(pieces) > 0 {
			entries, pieces = append(entries, strings.Join(pieces, ",")), nil
		}
	}
	for piece := range strings.FieldsFuncSeq(line, isSeparator) {
		if strings.Trim(piece, "[]"+quotes) == "" {
			continue
		}
		if !connectionOption.MatchString(piece) {
			flush()
		}
		pieces = append(pieces, piece)
	}
	flush()
	return entries
}

// checkConnectionStrings refuses a list in which options might be meant for more
// hosts than the one before them, which would leave the others without TLS. A
// later host without a port is more likely the rest of a password.
func checkConnectionStrings(entries []string) error {
	var withOptions, bare bool
	for i, entry := range entries {
		switch entry = unquote(entry); {
		case commandLine.MatchString(entry):
		case connectionString.MatchString(entry):
			withOptions, bare = true, bare || i > 0 && !hasPort.MatchString(entry)
		case !strings.Contains(entry, "://"):
			bare = true
		}
	}
	if withOptions && bare {
		return errSharedOptions
	}
	return nil
}

// unquote drops the quotes around an entry, and those of a list that the entry
// began or ended.
func unquote(entry string) string {
	entry = strings.TrimSpace(entry)
	opening := openingQuotes.FindString(entry)
	entry = entry[len(opening):]
	if !commandLine.MatchString(entry) {
		return closingQuotes.ReplaceAllString(entry, "")
	}
	// A last quote may instead close a word of the line, such as a password.
	shorter := lastQuote.ReplaceAllString(entry, "")
	if isClosed(shorter) && (opening != "" || !isClosed(entry)) {
		return shorter
	}
	return entry
}
