package pool

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

const (
	// commandStart is the start of a line of redis-cli, with any prompt and directory.
	commandStart = `(?:\$ +)?(?:[\w./]*/)?(?:redis|valkey)\d*-cli(?:\.exe)?[ \t]+-`
	// shellPiece is one run of a shell's word: bare, escaped or in quotes.
	shellPiece = `[^\s'"\\]+|\\.|'[^']*'|"(?:[^"\\]|\\.)*"`
)

var (
	commandLine   = regexp.MustCompile(`^` + commandStart)
	shellWords    = regexp.MustCompile(`(?:` + shellPiece + `)+`)
	shellPieces   = regexp.MustCompile(shellPiece)
	quotedEscapes = regexp.MustCompile("\\\\([\"\\\\$`])")
	continuations = strings.NewReplacer("\\\r\n", " ", "\\\n", " ")
)

// commandOptions are those of redis-cli that take a value, but for the ones that
// say where the server is.
var commandOptions = settings{"-a": setPassword, "--pass": setPassword, "--user": setUser, "-n": setDatabase, "--sni": setServerName}.
	refusing("--cacert --cacertdir --cert --key", adviceOnFiles).
	refusing("--tls-ciphers --tls-ciphersuites", adviceOnTLS)

// parseCommandLine reads a line such as redis-cli -h host -p 6380 --tls.
func parseCommandLine(line string) (Address, error) {
	words, err := splitWords(line[len(commandLine.FindString(line))-len("-"):])
	if err != nil {
		return Address{}, err
	}
	where := map[string]string{}
	var options []string
	var useTLS, insecure bool
	for i := 0; i < len(words); i++ {
		switch word := words[i]; word {
		case "--tls":
			useTLS = true
		case "--insecure":
			insecure = true
		case "-2", "-3", "-c", "--raw", "--no-raw", "--no-auth-warning": // These shape redis-cli's own session.
		default:
			locates := word == "-h" || word == "-p" || word == "-s" || word == "-u"
			if !locates && commandOptions[word] == nil {
				return Address{}, fmt.Errorf("word number %d after redis-cli is no option of a connection: remove it, or quote a password with spaces", i+1)
			}
			if i++; i == len(words) {
				return Address{}, fmt.Errorf("option %q has no value", word)
			}
			if locates {
				where[word] = words[i]
			} else {
				options = append(options, word, words[i])
			}
		}
	}

	a, err := locate(where)
	if err != nil {
		return a, err
	}
	for i := 0; i < len(options); i += 2 {
		if err := commandOptions[options[i]](&a, options[i+1]); err != nil {
			return a, fmt.Errorf("option %q: %w", options[i], err)
		}
	}
	if useTLS {
		a.security = encrypted
	}
	if insecure {
		a.verification = skipped
	}
	return a, nil
}

// locate reads the options that say where the server is.
func locate(where map[string]string) (a Address, err error) {
	url, hasURL := where["-u"]
	socket, hasSocket := where["-s"]
	host, hasHost := where["-h"]
	switch scheme, rest, _ := strings.Cut(url, "://"); {
	case (hasURL || hasSocket) && len(where) > 1:
		return a, errors.New("it says twice where the server is: give -u, or -s, or -h and -p")
	case hasURL:
		return parseURL(scheme, rest)
	case hasSocket:
		return parseSocket(socket)
	case !hasHost:
		host = "127.0.0.1"
	}
	a.network = "tcp"
	a.endpoint, err = canonicalEndpoint(host, cmp.Or(where["-p"], defaultPort))
	return a, err
}

// isClosed reports whether each quote in line has its end.
func isClosed(line string) bool {
	return strings.TrimSpace(shellWords.ReplaceAllString(line, "")) == ""
}

// splitWords reads quotes and backslashes as a shell does, but expands nothing.
func splitWords(line string) ([]string, error) {
	if !isClosed(line) {
		return nil, errors.New("a quote in the redis-cli line is not closed")
	}
	words := shellWords.FindAllString(line, -1)
	for i, word := range words {
		words[i] = shellPieces.ReplaceAllStringFunc(word, func(piece string) string {
			switch piece[0] {
			case '\\':
				return piece[1:]
			case '\'':
				return piece[1 : len(piece)-1]
			case '"':
				return quotedEscapes.ReplaceAllString(piece[1:len(piece)-1], "$1")
			}
			return piece
		})
	}
	return words, nil
}
