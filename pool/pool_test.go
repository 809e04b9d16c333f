package pool

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gomodule/redigo/redis"
)

func listen(t *testing.T, network, address string) net.Listener {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), network, address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// serve answers each command with reply, and reports the commands.
func serve(listener net.Listener, reply string) <-chan string {
	commands := make(chan string, 16)
	go func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			conn := redis.NewConn(socket, 0, 0)
			for words, err := redis.Strings(conn.Receive()); err == nil; words, err = redis.Strings(conn.Receive()) {
				commands <- strings.Join(words, " ")
				_, _ = io.WriteString(socket, reply+"\r\n")
			}
			_ = socket.Close()
		}
	}()
	return commands
}

func dial(ctx context.Context, p *redis.Pool) error {
	conn, err := p.DialContext(ctx)
	if err != nil {
		return err
	}
	return conn.Close()
}

func TestDialLogsInAndSelects(t *testing.T) {
	fetch := func(user string) Credentials {
		return func(context.Context, string) (string, string, error) { return user, "fetched", nil }
	}
	for _, test := range []struct {
		address     string
		credentials Credentials
		want        []string
	}{
		{"redis://HOST", nil, nil},
		{"redis://pw@HOST", fetch("bob"), []string{"AUTH pw"}},
		{"redis://:pw@HOST/3", nil, []string{"AUTH pw", "SELECT 3"}},
		{"redis://alice:@HOST", nil, []string{"AUTH alice "}},
		{"redis://alice:pw@HOST", fetch("bob"), []string{"AUTH alice pw"}},
		{"redis://alice:@HOST", fetch(""), []string{"AUTH alice fetched"}},
		{"HOST", fetch("bob"), []string{"AUTH bob fetched"}},
		{"unix://:pw@HOST?db=1", nil, []string{"AUTH pw", "SELECT 1"}},
	} {
		listener := listen(t, "tcp", "127.0.0.1:0")
		if strings.HasPrefix(test.address, "unix") {
			listener = listen(t, "unix", filepath.Join(t.TempDir(), "s"))
		}
		commands := serve(listener, "+OK")
		address := mustParse(t, strings.Replace(test.address, "HOST", listener.Addr().String(), 1))
		err := dial(t.Context(), New(address, Config{Credentials: test.credentials}))
		var got []string
		for len(commands) > 0 {
			got = append(got, <-commands)
		}
		if err != nil || !slices.Equal(got, test.want) {
			t.Errorf("%s: sent %q, %v; want %q", test.address, got, err, test.want)
		}
	}
}

func TestCredentialsAreFetchedAtEachDial(t *testing.T) {
	listener := listen(t, "tcp", "127.0.0.1:0")
	commands, node := serve(listener, "+OK"), listener.Addr().String()
	var version int
	var failure error
	p := New(mustParse(t, node), Config{Credentials: func(_ context.Context, node string) (string, string, error) {
		return "", fmt.Sprint(node, "#", version), failure
	}})
	for version = range 2 {
		if err := dial(t.Context(), p); err != nil {
			t.Fatal(err)
		}
		if got, want := <-commands, fmt.Sprint("AUTH ", node, "#", version); got != want {
			t.Errorf("sent %q, want %q", got, want)
		}
	}
	failure = errors.New("the vault is sealed")
	if err := dial(t.Context(), p); !errors.Is(err, failure) {
		t.Errorf("dial: %v, want %v", err, failure)
	}
}

func TestDialFunctionOpensTheSocket(t *testing.T) {
	listener := listen(t, "unix", filepath.Join(t.TempDir(), "s"))
	commands := serve(listener, "+OK")
	var asked string
	tunnel := func(ctx context.Context, network, address string) (net.Conn, error) {
		asked = network + " " + address
		return new(net.Dialer).DialContext(ctx, "unix", listener.Addr().String())
	}
	node := listen(t, "tcp", "127.0.0.1:0").Addr().String()
	if err := dial(t.Context(), New(mustParse(t, "redis://:pw@"+node), Config{Dial: tunnel})); err != nil {
		t.Fatal(err)
	}
	if got := <-commands; got != "AUTH pw" || asked != "tcp "+node {
		t.Errorf("dialled %q and sent %q, want %q and the login", asked, got, node)
	}
}

func TestFaultyFunctionFailsItsDial(t *testing.T) {
	node := mustParse(t, listen(t, "tcp", "127.0.0.1:0").Addr().String())
	for want, config := range map[string]Config{
		"the Credentials function panicked: boom": {Credentials: func(context.Context, string) (string, string, error) { panic("boom") }},
		"the Dial function panicked: boom":        {Dial: func(context.Context, string, string) (net.Conn, error) { panic("boom") }},
		"neither a connection nor an error":       {Dial: func(context.Context, string, string) (_ net.Conn, _ error) { return }},
	} {
		if err := dial(t.Context(), New(node, config)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("dial: %v, want %q", err, want)
		}
	}
}

func TestRefusalIsVisibleWithoutItsEcho(t *testing.T) {
	for reply, want := range map[string]string{
		"-WRONGPASS invalid username-password pair or user is disabled.":   "WRONGPASS invalid",
		"-ERR unknown command 'AUTH', with args beginning with: 's3cr3t-'": "ERR unknown command",
		"-WRONGPASS s3cr3t-and-more is wrong":                              "WRONGPASS",
		"-s3cr3t-and-more":                                                 "ERR AUTH was refused",
	} {
		listener := listen(t, "tcp", "127.0.0.1:0")
		serve(listener, reply)
		err := dial(t.Context(), New(mustParse(t, "redis://:s3cr3t-and-more@"+listener.Addr().String()), Config{}))
		refusal, _ := errors.AsType[redis.Error](err)
		if !strings.HasPrefix(string(refusal), want) || strings.Contains(fmt.Sprintf("%v %v", err, refusal), secret) {
			t.Errorf("%s: %v; want a redis.Error that starts with %q, without the password", reply, err, want)
		}
	}
}

func TestRefusedLoneWordShowsHowToWriteAUser(t *testing.T) {
	listener := listen(t, "tcp", "127.0.0.1:0")
	serve(listener, "-WRONGPASS")
	err := dial(t.Context(), New(mustParse(t, "redis://s3cr3t@"+listener.Addr().String()), Config{}))
	if err == nil || !strings.Contains(err.Error(), "user:@host") || strings.Contains(err.Error(), secret) {
		t.Errorf("dial: %v; want the spelling of a user, without the word", err)
	}
}

func TestDialledConnectionsAreBounded(t *testing.T) {
	listener := listen(t, "tcp", "127.0.0.1:0")
	serve(listener, "*9000000000000000000")
	if err := dial(t.Context(), New(mustParse(t, listener.Addr().String()+"/1"), Config{})); !errors.Is(err, errTooLarge) {
		t.Errorf("dial: %v, want %v", err, errTooLarge)
	}
}

func TestEveryStepHonoursTheContext(t *testing.T) {
	for format, step := range map[string]string{
		"rediss://%s":    "TLS handshake",
		"redis://:pw@%s": "logging in",
		"redis://%s/1":   "selecting database 1",
	} {
		listener := listen(t, "tcp", "127.0.0.1:0")
		ctx, cancel := context.WithCancel(t.Context())
		hungUp := make(chan struct{})
		go func() {
			defer close(hungUp)
			defer cancel()
			if socket, err := listener.Accept(); err == nil {
				_, _ = socket.Read(make([]byte, 1))
				cancel()
				_, _ = io.Copy(io.Discard, socket)
				_ = socket.Close()
			}
		}()
		err := dial(ctx, New(mustParse(t, fmt.Sprintf(format, listener.Addr())), Config{}))
		if !errors.Is(err, context.Canceled) || !strings.HasPrefix(err.Error(), step) {
			t.Errorf("%s: %v; want %q cancelled", format, err, step)
		}
		<-hungUp
	}
}

func TestTLSVerifiesTheServer(t *testing.T) {
	issuer := httptest.NewTLSServer(nil) // for its certificate, which is valid for 127.0.0.1
	issuer.Close()
	listener := tls.NewListener(listen(t, "tcp", "127.0.0.1:0"), issuer.TLS)
	serve(listener, "+OK")
	trusting := &tls.Config{RootCAs: x509.NewCertPool()}
	trusting.RootCAs.AddCert(issuer.Certificate())

	node := listener.Addr().String() + "/1"
	for _, text := range []string{node, "rediss://" + node} {
		if err := dial(t.Context(), New(mustParse(t, text), Config{TLS: trusting})); err != nil {
			t.Errorf("%s: %v", text, err)
		}
	}
	if trusting.ServerName != "" {
		t.Error("dialling changed the caller's TLS config")
	}

	server := listener.Addr().String()
	for _, test := range []struct {
		address  string
		config   *tls.Config
		accepted bool
	}{
		{"rediss://" + server, nil, false},
		{"rediss://" + server + "?skip_verify=true", nil, true},
		{"rediss://" + server + "?skip_verify=false", &tls.Config{InsecureSkipVerify: true}, false},
		{server + ",ssl=true,sslHost=example.com", trusting, true},
		{server + ",ssl=true,sslHost=other.test", trusting, false},
		{"redis-cli --tls --sni other.test -u redis://" + server, trusting, false},
	} {
		err := dial(t.Context(), New(mustParse(t, test.address), Config{TLS: test.config}))
		if _, refused := errors.AsType[*tls.CertificateVerificationError](err); refused == test.accepted || test.accepted && err != nil {
			t.Errorf("%s: %v, want accepted = %v", test.address, err, test.accepted)
		}
	}
}
