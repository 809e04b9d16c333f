package report

import (
	"cmp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// label returns a name as the page shows it. A name that could pass for another
// is quoted as in Go, so different names never get the same label.
func label(name string) string {
	if name == "" || name[0] == '"' || name != strings.TrimSpace(name) || !printable(name) {
		return strconv.Quote(name)
	}
	return name
}

// text returns a sentence in which nothing is invisible or changes the
// direction of writing.
func text(sentence string) string {
	if printable(sentence) {
		return sentence
	}
	return strconv.Quote(sentence)
}

func printable(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return !strconv.IsPrint(r) })
}

// compareNames orders runs of digits by their length first, so that account:9
// comes before account:10.
func compareNames(a, b string) int {
	for a != "" && b != "" {
		m, n := leadingDigits(a), leadingDigits(b)
		if m == 0 || n == 0 {
			m, n = 1, 1
		}
		if order := cmp.Or(cmp.Compare(m, n), strings.Compare(a[:m], b[:n])); order != 0 {
			return order
		}
		a, b = a[m:], b[n:]
	}
	return cmp.Compare(len(a), len(b))
}

func leadingDigits(s string) (n int) {
	for n < len(s) && '0' <= s[n] && s[n] <= '9' {
		n++
	}
	return n
}

// count writes a number that is not negative with its thousands set apart.
func count(n int) string {
	digits := strconv.Itoa(n)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return count(n) + " " + noun
}

// duration rounds to three significant digits, but to nothing coarser than a second.
func duration(d time.Duration) string {
	unit := time.Microsecond
	for d >= 1000*unit && unit < time.Second {
		unit *= 10
	}
	return d.Round(unit).String()
}
