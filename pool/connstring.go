package pool

import (
	"errors"
	"regexp"
	"strings"
)

// A connection string, as StackExchange.Redis reads it and Azure's console shows
// it, is a host followed by options: host:6380,password=secret,ssl=True.
var (
	connectionString = regexp.MustCompile(`^[^=@/?]*,\s*\w+\s*=`)
	connectionOption = regexp.MustCompile(`^\w+\s*=`)
)

const connectionStringTLSPort = "6380"

var connectionOptions = settings{
	"user": setUser, "password": setPassword, "ssl": setTLS, "sslhost": setServerName, "defaultdatabase": setDatabase,
}.
	ignoring(`abortconnect allowadmin asynctimeout configcheckseconds connectretry connecttimeout
		keepalive name protocol resolvedns responsetimeout setlib synctimeout version writebuffer`).
	refusing("sslprotocols checkcertificaterevocation", adviceOnTLS).
	refusing("servicename", adviceOnTopology)

var (
	errStrayOption = errors.New("it is an option, as from a connection string that was split at its commas: " +
		"keep the string whole, as pool.Split does, or write rediss://:password@host:6380")
	errSharedOptions = errors.New("beside a connection string, each host needs a port and options of its own, " +
		"as in host:6380,password=secret,ssl=True; a password with a comma or a space needs a URL, with %2C or %20")
)

func parseConnectionString(text string) (a Address, err error) {
	pieces := strings.Split(text, ",")
	if !connectionOption.MatchString(strings.TrimSpace(pieces[1])) {
		return a, errSharedOptions
	}
	a.network = "tcp"
	if err := connectionOptions.applyAll(&a, "option", pieces[1:]); err != nil {
		return a, err
	}
	port := defaultPort
	if a.security == encrypted {
		port = connectionStringTLSPort
	}
	a.endpoint, err = canonicalEndpoint(strings.TrimSpace(pieces[0]), port)
	return a, err
}
