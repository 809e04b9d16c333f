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

const (
	defaultPort   = "6379"
	adviceOnLists = "in a list, a password's comma and space are written %2C and %20"
)

// security is what an address says about TLS.
type security int

const (
	unstated security = iota
	plain
	encrypted
)

// verification is what an address says about checking the server's certificate.
type verification int

const (
	asConfigured verification = iota
	required
	skipped
)

// Address says where a node is and how to log in to it. It is safe to print.
type Address struct {
	network  string // "tcp" or "unix"
	endpoint string // host:port, or the socket's path

	security     security
	verification verification
	serverName   string

	database      int
	namesDatabase bool

	// fmt bypasses String for some verbs, and inside unexported fields, but it
	// never follows a pointer to a string. The user is hidden as well, because a
	// password may have been typed in its place.
	user, password *string
	loneWord       bool // the password was the only word before the @
}

// The parsers' errors quote nothing but names that this package knows: any other
// part of a malformed address may be a password.
var (
	hostName       = regexp.MustCompile(`^[a-z0-9_][a-z0-9_.-]*$`)
	queryParameter = regexp.MustCompile(`\?\w+=`)
	furtherURL     = regexp.MustCompile(`[,;\s][` + quotes + `]?(?i:rediss?|valkeys?|tcp|tls|unix)://`)
)

// ErrEmpty is in the error of [Parse] for text that holds nothing but space and
// quotes, such as what follows the last comma of a list.
var ErrEmpty = errors.New("it is empty")

// Parse reads a node's address in any of these forms:
//
//	host    host:port    :port    ::1    [::1]:port    /path/to/socket
//	redis://[[user:]password@]host[:port][/database][?parameters]
//	unix://[[user:]password@]/path/to/socket[?db=database]
//	host:port,password=secret,ssl=True
//	redis-cli -h host -p port -a password --tls
//
// valkey:// is the same as redis://; rediss://, valkeys:// and tls:// add TLS;
// and tcp:// is the same as no scheme. The scheme may be in any letter case, and
// surrounding space and quotes are ignored. A URL's user and password are
// percent-decoded. No error contains either of them.
//
// Parameters and options that only tune another client's pool are ignored. All
// others are honoured or refused. For a list of addresses, see [Split].
func Parse(text string) (Address, error) {
	address, err := parse(unquote(continuations.Replace(text)))
	if err == nil {
		err = address.checkTLS()
	}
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
		return Address{}, ErrEmpty
	case commandLine.MatchString(text):
		return parseCommandLine(text)
	case connectionOption.MatchString(text):
		return Address{}, errStrayOption
	case connectionString.MatchString(text):
		return parseConnectionString(text)
	case isURL:
		return parseURL(scheme, rest)
	case text[0] == '/' && (!strings.Contains(text, "@") || strings.Contains(text, ".sock")):
		// Any other path with an @ may be the rest of a password that a list has cut.
		return parseSocket(text)
	case strings.Contains(text, "@"):
		// Guessing would send the password of a mistyped rediss:// in the clear.
		return Address{}, errors.New("an @ needs a scheme, as in redis://user:password@host or unix:///path; " + adviceOnLists)
	case text[0] == ':' && strings.Count(text, ":") == 1:
		text = "localhost" + text
	}
	return parseServer(text, unstated)
}

// checkTLS refuses settings for TLS that might go unused, since whoever wrote them
// believes that the connection is encrypted.
func (a Address) checkTLS() error {
	switch {
	case a.security == encrypted && a.network == "unix":
		return errors.New("a socket cannot use TLS")
	case a.security != encrypted && (a.verification != asConfigured || a.serverName != ""):
		return errors.New("it has a setting for TLS, but does not turn TLS on: write rediss://, --tls or ssl=True")
	}
	return nil
}

func parseURL(scheme, rest string) (Address, error) {
	switch scheme = strings.ToLower(scheme); scheme {
	case "redis", "valkey":
		return parseServer(rest, plain)
	case "rediss", "valkeys", "tls":
		return parseServer(rest, encrypted)
	case "tcp":
		return parseServer(rest, unstated)
	case "unix", "redis+unix", "redis+socket":
		return parseSocket(rest)
	case "redis-sentinel", "redis+sentinel", "sentinel", "redis+cluster":
		return Address{}, fmt.Errorf("scheme %q: %s", scheme, adviceOnTopology)
	case "http", "https":
		return Address{}, fmt.Errorf("scheme %q is not Redis's protocol: use redis or rediss", scheme)
	}
	return Address{}, errors.New("unknown scheme: use redis, rediss, valkey, valkeys or unix")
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
	location, query, _ := strings.Cut(text, "?")
	server, database, _ := strings.Cut(location, "/")
	if server == "" && strings.Trim(database, "0123456789/") != "" {
		// In redis:///run/redis.sock, the path is a socket's.
		socket, err := parseSocket(text)
		socket.security, socket.user, socket.password, socket.loneWord = max(security, plain), a.user, a.password, a.loneWord
		return socket, err
	}
	if a.endpoint, err = canonicalEndpoint(server, defaultPort); err != nil {
		return a, err
	}
	if err := setDatabase(&a, strings.TrimSuffix(database, "/")); err != nil {
		return a, err
	}
	err = a.setQuery(query)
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
	err = a.setQuery(query)
	return a, err
}

func (a *Address) setQuery(query string) error {
	return urlParameters.applyAll(a, "parameter", strings.Split(query, "&"))
}

func (a *Address) setLogin(login string) error {
	switch {
	case queryParameter.MatchString(login):
		// In host?password=a@b, b would be taken for the host, and printed.
		return errors.New("it has an @ after a ?: write the login as in redis://user:password@host, with %3F for a ? in it")
	case furtherURL.MatchString(login):
		return errors.New("it is a list: give each node an address of its own")
	}
	user, password, hasUser := strings.Cut(login, ":")
	if !hasUser {
		user, password, a.loneWord = "", login, login != ""
	}
	user, userErr := url.PathUnescape(user)
	password, passwordErr := url.PathUnescape(password)
	if userErr != nil || passwordErr != nil {
		return errors.New("a % in the user or password must be written %25")
	}
	a.user, a.password = &user, &password
	return nil
}

func (a Address) login() (user, password string) {
	return *cmp.Or(a.user, new(string)), *cmp.Or(a.password, new(string))
}

func canonicalEndpoint(server, defaultPort string) (string, error) {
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
		return "", errors.New("the host is missing: for this machine, write localhost; " + adviceOnLists)
	case strings.ContainsAny(host, ",; \t\n"):
		return "", errors.New("the host contains a separator: give each node an address of its own")
	case !hostName.MatchString(host) || strings.Trim(host, "0123456789.") == "":
		return "", errors.New("the host is neither a name nor an IP address")
	}
	return host, nil
}

func cutLast(text, separator string) (before, after string, found bool) {
	i := strings.LastIndex(text, separator)
	if i < 0 {
		return text, "", false
	}
	return text[:i], text[i+len(separator):], true
}
