package pool

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"strconv"
	"strings"
)

const defaultPort = "6379"

// security is what an address says about TLS.
type security int

const (
	unstated security = iota
	plain
	encrypted
)

// Address says where a node is and how to log in to it. It is safe to print.
type Address struct {
	network  string // "tcp" or "unix"
	endpoint string // host:port, or the socket's path
	security security
	database int

	// fmt bypasses String for some verbs, and inside unexported fields, but it
	// never follows a pointer to a string. The user is hidden as well, because
	// redis-cli reads redis://word@host as a password.
	user, password *string
}

// The errors of this file quote nothing but a plain scheme or parameter name:
// any other part of a malformed address may be a password.
var (
	plainName      = regexp.MustCompile(`^[a-z][a-z_+-]{0,31}$`)
	hostName       = regexp.MustCompile(`^[a-z0-9_][a-z0-9_.-]*$`)
	queryParameter = regexp.MustCompile(`\?\w+=`)
)

// Parse reads a node's address in any of these forms:
//
//	host    host:port    :port    ::1    [::1]:port    /path/to/socket
//	redis://[[user]:password@]host[:port][/database]
//	unix://[[user]:password@]/path/to/socket[?db=database]
//
// valkey:// is the same as redis://, and rediss:// and valkeys:// add TLS. The
// scheme may be in any letter case, and surrounding space is ignored. The user
// and the password are percent-decoded. No error contains either of them.
func Parse(text string) (Address, error) {
	address, err := parse(strings.TrimSpace(text))
	if err != nil {
		return Address{}, fmt.Errorf("bad address: %w", err)
	}
	return address, nil
}

// String returns "host:port" or "unix:///path" in a canonical spelling, with
// no user, password or database: equal strings name the same server.
func (a Address) String() string {
	if a.network == "unix" {
		return "unix://" + a.endpoint
	}
	return a.endpoint
}

// User returns the user that the address names, or "".
func (a Address) User() string {
	user, _ := a.login()
	return user
}

// UsesTLS reports whether connections to a are encrypted under config.
func (a Address) UsesTLS(config Config) bool {
	return a.security == encrypted || a.security == unstated && config.TLS != nil
}

func parse(text string) (Address, error) {
	scheme, rest, isURL := strings.Cut(text, "://")
	switch {
	case text == "":
		return Address{}, errors.New("it is empty")
	case isURL:
		return parseURL(strings.ToLower(scheme), rest)
	case text[0] == '/':
		return parseSocket(text)
	case strings.Contains(text, "@"):
		// Guessing would send the password of a mistyped rediss:// in the clear.
		return Address{}, errors.New("a user or password needs a scheme, as in redis://user:password@host")
	case text[0] == ':' && strings.Count(text, ":") == 1:
		text = "localhost" + text
	}
	return parseServer(text, unstated)
}

func parseURL(scheme, rest string) (Address, error) {
	switch scheme {
	case "redis", "valkey":
		return parseServer(rest, plain)
	case "rediss", "valkeys":
		return parseServer(rest, encrypted)
	case "unix":
		return parseSocket(rest)
	}
	return Address{}, fmt.Errorf("unknown scheme%s: use redis, rediss, valkey, valkeys or unix", quoteIfPlain(scheme))
}

// parseServer reads [login@]host[:port][/database][?query]. The login ends at
// the last @, so most passwords work without percent-encoding.
func parseServer(text string, security security) (a Address, err error) {
	a = Address{network: "tcp", security: security}
	if login, rest, found := cutLast(text, "@"); found {
		if err := a.setLogin(login); err != nil {
			return a, err
		}
		text = rest
	}
	text, query, _ := strings.Cut(text, "?")
	server, database, _ := strings.Cut(text, "/")
	if a.endpoint, err = canonicalEndpoint(server); err != nil {
		return a, err
	}
	a.database, err = parseDatabase(strings.TrimSuffix(database, "/"), query)
	return a, err
}

// parseSocket reads [login@]/path[?query]. The path may contain @.
func parseSocket(text string) (a Address, err error) {
	a = Address{network: "unix", security: plain}
	if !strings.HasPrefix(text, "/") {
		login, rest, found := cutLast(text, "@/")
		if !found {
			return a, errors.New("a socket's path must be absolute, as in unix:///run/redis.sock")
		}
		if err := a.setLogin(login); err != nil {
			return a, err
		}
		text = "/" + rest
	}
	text, query, _ := strings.Cut(text, "?")
	if strings.Contains(text, ":") && strings.Contains(text, "@") {
		return a, errors.New("a password goes before the path, as in unix://user:password@/run/redis.sock")
	}
	if text, err = url.PathUnescape(text); err != nil {
		return a, errors.New("a % in the socket's path must be written %25")
	}
	if a.endpoint = path.Clean(text); a.endpoint == "/" {
		return a, errors.New("the socket's path is missing")
	}
	a.database, err = parseDatabase("", query)
	return a, err
}

func (a *Address) setLogin(login string) error {
	if queryParameter.MatchString(login) {
		// In host?password=a@b, b would be taken for the host, and printed.
		return errors.New("it has an @ after a ?: the only parameter is db, and a ? in a password is written %3F")
	}
	user, password, _ := strings.Cut(login, ":")
	user, userErr := url.PathUnescape(user)
	password, passwordErr := url.PathUnescape(password)
	if userErr != nil || passwordErr != nil {
		return errors.New("a % in the user or password must be written %25")
	}
	a.user, a.password = &user, &password
	return nil
}

func (a Address) login() (user, password string) {
	if a.user == nil {
		return "", ""
	}
	return *a.user, *a.password
}

func canonicalEndpoint(server string) (string, error) {
	host, port, err := net.SplitHostPort(server)
	if err != nil {
		host, port = server, defaultPort
		if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
			host = host[1 : len(host)-1]
		}
	}
	if host, err = canonicalHost(host); err != nil {
		return "", err
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 {
		return "", errors.New("the port must be a number from 1 to 65535")
	}
	return net.JoinHostPort(host, strconv.FormatUint(number, 10)), nil
}

func canonicalHost(host string) (string, error) {
	// A URL spells the % before an IPv6 zone as %25.
	ip, err := netip.ParseAddr(strings.Replace(host, "%25", "%", 1))
	if err == nil && hostName.MatchString(strings.ToLower(cmp.Or(ip.Zone(), "none"))) {
		return ip.Unmap().String(), nil
	}
	host = strings.ToLower(host)
	switch {
	case host == "":
		return "", errors.New("the host is missing")
	case strings.ContainsAny(host, ",; \t\n"):
		return "", errors.New("the host contains a separator: give each node an address of its own")
	case !hostName.MatchString(host) || strings.Trim(host, "0123456789.") == "":
		return "", errors.New("the host is neither a name nor an IP address")
	}
	return host, nil
}

// parseDatabase reads the database's number from the path or the query, where
// it is the only parameter that can be honoured.
func parseDatabase(database, query string) (int, error) {
	for parameter := range strings.SplitSeq(query, "&") {
		name, value, hasValue := strings.Cut(parameter, "=")
		switch {
		case parameter == "":
		case !hasValue:
			return 0, errors.New("a parameter has no value: the only parameter is db")
		case !strings.EqualFold(name, "db"):
			return 0, fmt.Errorf("unsupported parameter%s: the only parameter is db", quoteIfPlain(strings.ToLower(name)))
		case database != "" && database != value:
			return 0, errors.New("it names two databases")
		default:
			database = value
		}
	}
	number, err := strconv.ParseUint(cmp.Or(database, "0"), 10, 31)
	if err != nil {
		return 0, errors.New("the database must be a number from 0 up")
	}
	return int(number), nil
}

func quoteIfPlain(name string) string {
	if !plainName.MatchString(name) {
		return ""
	}
	return " " + strconv.Quote(name)
}

func cutLast(text, separator string) (before, after string, found bool) {
	i := strings.LastIndex(text, separator)
	if i < 0 {
		return text, "", false
	}
	return text[:i], text[i+len(separator):], true
}
