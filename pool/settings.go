package pool

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// A setting applies the value of a URL's parameter, or of an option, to an address.
type setting func(a *Address, value string) error

// settings are those of one notation, by name in lower case. A name that is
// missing is refused, since it may bear on security.
type settings map[string]setting

// ignoring adds the names of settings that only tune or label another client's pool.
func (s settings) ignoring(names string) settings {
	for name := range strings.FieldsSeq(names) {
		s[name] = ignore
	}
	return s
}

// refusing adds the names of settings that cannot be honoured, with what to do instead.
func (s settings) refusing(names, advice string) settings {
	for name := range strings.FieldsSeq(names) {
		s[name] = func(*Address, string) error { return errors.New(advice) }
	}
	return s
}

// applyAll applies pairs of the form name=value. An unknown name may be a piece of
// a password, so its error gives only its position.
func (s settings) applyAll(a *Address, noun string, pairs []string) error {
	given := map[string]string{}
	for i, pair := range pairs {
		name, value, hasValue := strings.Cut(pair, "=")
		name, value = strings.ToLower(strings.TrimSpace(name)), strings.TrimSpace(value)
		earlier, repeated := given[name]
		switch apply := s[name]; {
		case name == "" && !hasValue:
		case !hasValue:
			return fmt.Errorf("%s number %d has no value", noun, i+1)
		case apply == nil:
			return fmt.Errorf("%s number %d is unknown: check its spelling, or remove it", noun, i+1)
		case repeated && earlier != value:
			return fmt.Errorf("%s %q has two values", noun, name)
		default:
			if err := apply(a, value); err != nil {
				return fmt.Errorf("%s %q: %w", noun, name, err)
			}
			given[name] = value
		}
	}
	return nil
}

const (
	adviceOnFiles    = "TLS files go in the TLS config, or in the tool's --tls-ca, --tls-cert and --tls-key"
	adviceOnTLS      = "this belongs in the TLS config, which by default asks for TLS 1.2 or later"
	adviceOnTopology = "a Sentinel or Cluster set is not a set of independent masters: give each master an address of its own"
)

// urlParameters are those of go-redis v9, and some that other clients use for security.
var urlParameters = settings{"db": setDatabase, "skip_verify": setSkipVerify}.
	ignoring(`protocol client_name disable_identity identity_suffix context_timeout_enabled
		max_retries min_retry_backoff max_retry_backoff dialer_retries dialer_retry_timeout
		dial_timeout read_timeout write_timeout read_buffer_size write_buffer_size
		pool_fifo pool_size pool_timeout min_idle_conns max_idle_conns max_active_conns max_concurrent_dials
		pipeline_pool_size pipeline_min_idle_conns pipeline_read_buffer_size pipeline_write_buffer_size
		conn_max_idle_time conn_max_lifetime conn_max_lifetime_jitter conn_max_lifetime_reap_interval
		idle_timeout max_conn_age`).
	refusing("username user password auth_empty_password", "write the login as in redis://user:password@host").
	refusing("ssl tls", "write rediss:// for TLS, and redis:// for none").
	refusing("ssl_cert_reqs ssl_check_hostname insecure", "the certificate is checked unless you write skip_verify=true").
	refusing("ssl_ca_certs ssl_certfile ssl_keyfile", adviceOnFiles).
	refusing("addr master_name max_redirects read_only replica_only route_by_latency route_randomly", adviceOnTopology)

// A plainValue cannot hide a further setting, or a further node.
var plainValue = regexp.MustCompile(`^[^,;=?#\s]*$`)

func ignore(_ *Address, value string) error {
	if !plainValue.MatchString(value) {
		return errors.New("its value contains a separator")
	}
	return nil
}

func setUser(a *Address, user string) error {
	a.user = &user
	return nil
}

func setPassword(a *Address, password string) error {
	a.password, a.loneWord = &password, false
	return nil
}

func setDatabase(a *Address, value string) error {
	if value == "" {
		return nil
	}
	number, err := strconv.ParseUint(value, 10, 31)
	switch {
	case err != nil:
		return errors.New("the database must be a number from 0 up")
	case a.namesDatabase && a.database != int(number):
		return errors.New("it names two databases")
	}
	a.database, a.namesDatabase = int(number), true
	return nil
}

func setTLS(a *Address, value string) (err error) {
	a.security, err = parseChoice(value, encrypted, plain)
	return err
}

func setSkipVerify(a *Address, value string) (err error) {
	a.verification, err = parseChoice(cmp.Or(value, "false"), skipped, required)
	return err
}

func setServerName(a *Address, name string) (err error) {
	a.serverName, err = canonicalHost(name)
	return err
}

func parseChoice[T any](value string, ifTrue, ifFalse T) (T, error) {
	switch yes, err := strconv.ParseBool(strings.ToLower(value)); {
	case err != nil:
		return ifFalse, errors.New("it must be true or false")
	case yes:
		return ifTrue, nil
	}
	return ifFalse, nil
}
