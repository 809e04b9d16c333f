package proxy

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
)

var crlf = []byte("\r\n")

// valueSize returns the length of the RESP value that data begins with, or 0
// if some of it is still to come. A line that is not RESP counts as a value.
func valueSize(data []byte) int {
	size := 0
	for values := 1; values > 0; values-- {
		line, rest, whole := bytes.Cut(data[size:], crlf)
		if !whole {
			return 0
		}
		size += len(line) + len(crlf)
		count, counted := declaredCount(line)
		switch {
		case !counted:
		case count > len(rest):
			return 0
		case line[0] == '%':
			values += 2 * count
		case line[0] == '*' || line[0] == '>' || line[0] == '~':
			values += count
		case count+len(crlf) > len(rest):
			return 0
		default:
			size += count + len(crlf)
		}
	}
	return size
}

// declaredCount returns the number of bytes or elements that a header announces.
func declaredCount(line []byte) (int, bool) {
	if len(line) == 0 || !strings.ContainsRune("$=*>~%", rune(line[0])) {
		return 0, false
	}
	count, err := strconv.Atoi(string(line[1:]))
	return count, err == nil && count >= 0
}

// words returns the name and the arguments of a whole command: one word at least.
func words(command []byte) []string {
	header, rest, _ := bytes.Cut(command, crlf)
	var found []string
	for size := valueSize(rest); size > 0; size = valueSize(rest) {
		_, word, _ := bytes.Cut(rest[:size], crlf)
		found = append(found, string(bytes.TrimSuffix(word, crlf)))
		rest = rest[size:]
	}
	if found == nil {
		return strings.Split(string(header), " ")
	}
	return found
}

// encode is the inverse of words.
func encode(command []string) []byte {
	data := fmt.Appendf(nil, "*%d\r\n", len(command))
	for _, word := range command {
		data = fmt.Appendf(data, "$%d\r\n%s\r\n", len(word), word)
	}
	return data
}
