package pool

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"
)

// parseAll reads entries as a coordinator does: all of them, or none.
func parseAll(entries []string) (addresses []Address, err error) {
	for _, entry := range entries {
		switch address, err := Parse(entry); {
		case errors.Is(err, ErrEmpty):
		case err != nil:
			return nil, err
		default:
			addresses = append(addresses, address)
		}
	}
	return addresses, nil
}

func parseList(list string) ([]Address, error) {
	entries, err := Split(list)
	if err != nil {
		return nil, err
	}
	return parseAll(entries)
}

func describe(addresses []Address) string {
	var nodes []string
	for _, address := range addresses {
		node := address.String()
		if _, password := address.login(); password != "" {
			node = password + "@" + node
		}
		nodes = append(nodes, node)
	}
	return strings.Join(nodes, " | ")
}

func TestSplit(t *testing.T) {
	for list, want := range map[string]string{
		" , ":                                  "",
		"a:1, b:2\r\n\t[::1],":                 "a:1 | b:2 | [::1]:6379",
		`"a:1,b:2,"`:                           "a:1 | b:2",
		"[\n  \"a:1\",\n  'redis://p@b:2'\n]":  "a:1 | p@b:2",
		"a,password=p=,ssl=True":               "p=@a:6380",
		`"a:1,password=p, b:2, password=q"`:    "p@a:1 | q@b:2",
		"a:1,password=p,ssl=True redis://b:2":  "p@a:1 | b:2",
		"redis-cli -h a -a 'p, q'\nb:2":        "p, q@a:6379 | b:2",
		"redis-cli -h a \\\n  -a p,q":          "p,q@a:6379",
		"a:1,redis-cli -h b, redis-cli -h c,":  "a:1 | b:6379 | c:6379",
		`["redis-cli -h a", "redis-cli -h b"]`: "a:6379 | b:6379",
		`'redis-cli -h a,redis-cli -h b'`:      "a:6379 | b:6379",
	} {
		if addresses, err := parseList(list); err != nil || describe(addresses) != want {
			t.Errorf("%q reads as %q, %v; want %q", list, describe(addresses), err, want)
		}
	}
}

func TestSplitLeavesNoHostWithoutItsOptions(t *testing.T) {
	for _, list := range []string{"a:1,b:2,ssl=true", "a:1,ssl=true,b:2", "a:1,password=p,q,ssl=true", "a:1\nssl=true", "redis://a,ssl=true"} {
		if addresses, err := parseList(list); err == nil {
			t.Errorf("%q reads as %q, want an error", list, describe(addresses))
		}
	}
}

func TestRestOfAPasswordIsNoNode(t *testing.T) {
	for _, list := range []string{"redis://a,b@h", "redis://:a,b@h", "redis://u:1,/b@h", "redis://u:1 /b@h/2"} {
		if addresses, err := parseList(list); err == nil || !strings.Contains(err.Error(), "%2C") {
			t.Errorf("%q reads as %q, %v; want the spelling of a comma", list, describe(addresses), err)
		}
	}
}

func TestListSplitAtCommasByTheProgram(t *testing.T) {
	for _, list := range []string{`"a:1,redis://p@b:2"`, `'a:1, redis://p@b:2,'`, `["a:1", "redis://p@b:2"]`} {
		if addresses, err := parseAll(strings.Split(list, ",")); err != nil || describe(addresses) != "a:1 | p@b:2" {
			t.Errorf("%q reads as %q, %v", list, describe(addresses), err)
		}
	}
}

// A password that breaks its notation may make the list invalid, but no piece of
// it may show, whether the list is split by Split, at its commas, or not at all.
func FuzzPastedPasswordStaysHidden(f *testing.F) {
	const letters = "sesame" // Unlike secret, it could be the name of a scheme or a parameter.
	odd := []string{"", ",", " ", "=", "@", "?", "://", "/", "'", `"`, "`", `\`, "&", ",ssl="}
	for _, before := range odd {
		for _, after := range odd {
			f.Add(before, after)
		}
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		password := before + letters + after
		for _, list := range []string{
			`"redis://` + password + `@h"`,
			"rediss://alice:" + password + "@h?pool_size=1",
			"h:6380,password=" + password + ",ssl=True",
			"redis-cli -a " + password + " -h h",
			"redis-cli -u redis://:" + password + "@h",
		} {
			_, err := parseList(list)
			errs := []error{err}
			for _, piece := range append(strings.Split(list, ","), list) {
				_, err := Parse(piece)
				errs = append(errs, err)
			}
			if out := fmt.Sprintf("%v %#v", errs, errs); strings.Contains(out, letters) {
				t.Errorf("%q: the password shows in %s", list, out)
			}
		}

		// Written as its notation asks, any password arrives whole.
		lists := []string{"redis://" + strings.ReplaceAll(url.QueryEscape(password), "+", "%20") + "@h"}
		if !strings.Contains(password, "\n") && !strings.Contains(password, "-cli") {
			lists = append(lists, "redis-cli -h h -a '"+strings.ReplaceAll(password, "'", `'\''`)+"'")
		}
		for _, list := range lists {
			addresses, err := parseList(list)
			if err != nil || describe(addresses) != password+"@h:6379" {
				t.Errorf("%q reads as %q, %v", list, describe(addresses), err)
			}
		}
	})
}
