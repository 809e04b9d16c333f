package pool

import (
	"crypto/tls"
	"fmt"
	"net/url"
	"strings"
	"testing"
)

const secret = "s3cr3t"

func mustParse(t *testing.T, text string) Address {
	t.Helper()
	address, err := Parse(text)
	if err != nil {
		t.Fatalf("Parse(%q): %v", text, err)
	}
	return address
}

func TestParse(t *testing.T) {
	type parts struct {
		node, user, password string
		database             int
	}
	for text, want := range map[string]parts{
		"db1":                           {node: "db1:6379"},
		" \tDB1.Example.com:07000\r\n":  {node: "db1.example.com:7000"},
		"redis_1:7000/2":                {node: "redis_1:7000", database: 2},
		":7000":                         {node: "localhost:7000"},
		"127.0.0.1":                     {node: "127.0.0.1:6379"},
		"::1":                           {node: "[::1]:6379"},
		"[0:0::1]":                      {node: "[::1]:6379"},
		"[::ffff:127.0.0.1]:7000":       {node: "127.0.0.1:7000"},
		"redis://[::1]":                 {node: "[::1]:6379"},
		"redis://[FE80::1%25eth0]:7000": {node: "[fe80::1%eth0]:7000"},
		"REDIS://h/":                    {node: "h:6379"},
		"Valkey://h:1/3/":               {node: "h:1", database: 3},
		"rediss://h?db=4":               {node: "h:6379", database: 4},
		"redis://alice:@h":              {node: "h:6379", user: "alice"},
		"redis://pw@h":                  {node: "h:6379", password: "pw"},
		"redis:///p/w@h":                {node: "h:6379", password: "/p/w"},
		"tcp://h:1":                     {node: "h:1"},
		"redis://u:pw@h/1?db=1&Pool_Size=10&dial_timeout=3s&protocol=3&client_name=a%20b&": {"h:6379", "u", "pw", 1},
		"redis:///run/redis.sock?db=2": {node: "unix:///run/redis.sock", database: 2},
		"redis://:pw@/run/redis.sock":  {node: "unix:///run/redis.sock", password: "pw"},
		`"redis://:it's@h"`:            {node: "h:6379", password: "it's"},
		`'h:1`:                         {node: "h:1"},
		` h:1" `:                       {node: "h:1"},
		`["[::1]:1"`:                   {node: "[::1]:1"},
		`“[::1]”]`:                     {node: "[::1]:6379"},
		"redis-cli":                    {node: "redis-cli:6379"},

		"h:6380,password=a+b/c@d://=,ssl=True,abortConnect=False": {node: "h:6380", password: "a+b/c@d://="},
		`"h, SSL = true, user=u, defaultDatabase=2,"`:             {node: "h:6380", user: "u", database: 2},

		"`redis-cli -h h -a pw`": {node: "h:6379", password: "pw"},
		"redis-cli -p 1":         {node: "127.0.0.1:1"},
		"$ src/redis-cli -h H \\\n -p 1 -n 2 --user u --pass pw": {"h:1", "u", "pw", 2},
		`redis-cli -h ::1 -a 'p, "w'`:                            {node: "[::1]:6379", password: `p, "w`},
		`"redis-cli -h h -a "p\"\w"\ x"`:                         {node: "h:6379", password: `p"\w x`},
		`redis-cli -h h -a 'pw'"`:                                {node: "h:6379", password: "pw"},
		"valkey-cli -c --tls -u redis://u:pw@h:1/2":              {"h:1", "u", "pw", 2},
		"redis-cli -s /run/redis.sock":                           {node: "unix:///run/redis.sock"},

		"redis://:pw@h":                    {node: "h:6379", password: "pw"},
		"redis://a%40b:p%2C+%25@h/1":       {"h:6379", "a@b", "p,+%", 1},
		"redis://alice:p@s:s/w#r?d ://@h":  {node: "h:6379", user: "alice", password: "p@s:s/w#r?d ://"},
		"/run/redis.sock":                  {node: "unix:///run/redis.sock"},
		"UNIX:///run//Redis@1.sock?db=2":   {node: "unix:///run/Redis@1.sock", database: 2},
		"unix://alice:p/w@/run/a%20b.sock": {node: "unix:///run/a b.sock", user: "alice", password: "p/w"},
	} {
		address := mustParse(t, text)
		_, password := address.login()
		if got := (parts{address.String(), address.User(), password, address.database}); got != want {
			t.Errorf("Parse(%q) = %+v, want %+v", text, got, want)
		}
	}
}

func TestParseNamesTheCauseAndNeverThePassword(t *testing.T) {
	for text, cause := range map[string]string{
		" ":                                      "empty",
		"6379":                                   "neither a name nor an IP",
		"10.0.0.256":                             "neither a name nor an IP",
		"[::1":                                   "neither a name nor an IP",
		"h:1:s3cr3t":                             "neither a name nor an IP",
		"a,b":                                    "separator",
		"h:":                                     "port",
		"h:0":                                    "port",
		"h:65536":                                "port",
		"redis://alice:s3cr3t":                   "port",
		"redis://:s3cr3t@":                       "host is missing",
		"http://:s3cr3t@h":                       `scheme "http"`,
		"alice:s3cr3t://@h":                      "unknown scheme",
		"rediss:/:s3cr3t@h":                      "needs a scheme",
		"redis://:s3cr3t%@h":                     "%25",
		"redis://h/s3cr3t":                       "database",
		"redis://h/-1":                           "database",
		"redis://h/1?db=2":                       "two databases",
		"redis://h?password=s3cr3t":              `parameter "password"`,
		"redis://h?password=a@s3cr3t":            "@ after a ?",
		"redis://h?s3cr3t":                       "no value",
		`"`:                                      "empty",
		"redis://h?skip_verify=true":             "does not turn TLS on",
		"rediss://h?skip_verify=s3cr3t":          "true or false",
		"rediss://h?skip_verify=0&skip_verify=1": "two values",
		"rediss://h?pool_size=1;skip_verify=0":   "separator",
		"rediss://h?ssl_cert_reqs=none":          "skip_verify=true",
		"redis://h?ssl=true":                     "rediss://",
		"redis://h?db=1&s3cr3t=1":                "parameter number 2 is unknown",
		"redis://h?addr=h2":                      "independent masters",
		"redis://:s3cr3t@a,redis://:s3cr3t@b":    "it is a list",
		"rediss:///run/redis.sock":               "socket cannot use TLS",
		"redis:///2":                             "write localhost",
		"password=s3cr3t":                        "rediss://:password@host:6380",
		"a,b,password=s3cr3t":                    "options of its own",
		"h,password=a,s3cr3t":                    "option number 2 has no value",
		"h,ssl=true,sslProtocols=Tls13":          "TLS config",
		"h,sslHost=other":                        "does not turn TLS on",
		"redis-cli -h h -a":                      "no value",
		"redis-cli -h h -a my s3cr3t":            "word number 5",
		"redis-cli -a 's3cr3t -h h":              "not closed",
		"redis-cli -h h --tls --cacert ca.pem":   "--tls-ca",
		"redis-cli -h h --insecure":              "does not turn TLS on",
		"redis-cli -p 1 -u redis://h":            "twice",
		"redis-cli -u s3cr3t":                    "unknown scheme",
		"unix://redis.sock":                      "absolute",
		"unix://:s3cr3t@redis.sock":              "absolute",
		"unix:///:s3cr3t@/redis.sock":            "before the path",
		"unix:///":                               "path is missing",
	} {
		_, err := Parse(text)
		if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), secret) {
			t.Errorf("Parse(%q): %v; want an error about %q, without the password", text, err, cause)
		}
	}
}

func TestUsesTLS(t *testing.T) {
	for text, want := range map[string][2]bool{ // without a TLS config, and with one
		"h":                            {false, true},
		"redis://h":                    {false, false},
		"valkey://h":                   {false, false},
		"/h.sock":                      {false, false},
		"rediss://h":                   {true, true},
		"valkeys://h":                  {true, true},
		"tls://h":                      {true, true},
		"tcp://h":                      {false, true},
		"redis:///h.sock":              {false, false},
		"tcp:///h.sock":                {false, false},
		"h,ssl=True":                   {true, true},
		"h,ssl=False":                  {false, false},
		"h,password=pw":                {false, true},
		"redis-cli -h h":               {false, true},
		"redis-cli --tls -u redis://h": {true, true},
	} {
		address := mustParse(t, text)
		if got := [2]bool{address.UsesTLS(Config{}), address.UsesTLS(Config{TLS: &tls.Config{}})}; got != want {
			t.Errorf("%s: UsesTLS = %v, want %v", text, got, want)
		}
	}
}

func printedEveryWay(address Address) string {
	var out strings.Builder
	for verb := range strings.FieldsSeq("%v %+v %#v %s %q %x %d %p %w %t") {
		for _, value := range []any{address, &address, []Address{address}, struct{ hidden Address }{address}} {
			fmt.Fprintf(&out, verb, value)
		}
	}
	return out.String()
}

func FuzzPasswordStaysHidden(f *testing.F) {
	for _, odd := range []string{"", "@", "/", "?", "?a=", "#", "%", "%zz", ":", "://", "@/", " ", "[", "\x00"} {
		f.Add("redis", odd, odd, "h:1/2")
		f.Add("unix", odd, "", "/h.sock")
		f.Add("", "", odd, "[::1")
	}
	f.Fuzz(func(t *testing.T, scheme, before, after, server string) {
		if strings.Contains(strings.ToLower(scheme+"|"+server), secret) || strings.Contains(server, "%") {
			t.Skip("the secret may lie outside the password")
		}
		password := before + secret + after
		address, err := Parse(scheme + "://alice:" + password + "@" + server)
		out := fmt.Sprintf("%v %#v", err, err) + printedEveryWay(address)
		if strings.Contains(out, secret) || strings.Contains(out, fmt.Sprintf("%x", secret)) {
			t.Errorf("the password shows in %s", out)
		}

		address = mustParse(t, "redis://"+url.UserPassword("alice", password).String()+"@h")
		if _, got := address.login(); got != password {
			t.Errorf("the encoded password %q reads as %q", password, got)
		}
	})
}

func FuzzStringIsCanonical(f *testing.F) {
	for _, text := range []string{"H", "::1", "rediss://a:b@[fe80::1%25lo]:1/2", ":1", `"h,ssl=true"`, "redis-cli -h 'h' -p 1", "tcp://h?pool_size=1"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		address, err := Parse(text)
		if err != nil || address.network == "unix" || strings.Contains(address.String(), "%25") {
			return
		}
		if again := mustParse(t, address.String()); again.String() != address.String() {
			t.Errorf("%q reads as %v, and that as %v", text, address, again)
		}
	})
}
