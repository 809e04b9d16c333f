package protocol

import (
	"errors"
	"slices"
	"strings"

	"github.com/gomodule/redigo/redis"
)

// Forbidden reports whether err is a node's refusal of a command, key or
// channel to this user.
func Forbidden(err error) bool {
	return said(err, "NOPERM", "ERR unknown command") || mentioned(err, "The user executing the script", "ACL failure")
}

// BadLogin reports whether err is a node's refusal of the user, the password or
// the database.
func BadLogin(err error) bool {
	return said(err, "WRONGPASS", "NOAUTH", "ERR AUTH", "ERR invalid password", "ERR DB index", "ERR SELECT")
}

// Sharded reports whether err comes from a node that has only some of the keys.
func Sharded(err error) bool {
	return said(err, "MOVED", "ASK ", "CLUSTERDOWN") || mentioned(err, "CROSSSLOT")
}

// ReadOnly reports whether err comes from a replica.
func ReadOnly(err error) bool { return mentioned(err, "READONLY") }

// Passing reports whether err comes from a node that will answer again by itself.
func Passing(err error) bool {
	return said(err, "LOADING", "BUSY", "TRYAGAIN", "MASTERDOWN", "ERR max number of clients") || mentioned(err, "OOM ", "MISCONF")
}

func said(err error, prefixes ...string) bool { return matches(err, prefixes, strings.HasPrefix) }

// mentioned is for errors inside scripts, which Redis before 7.0 wraps in its own words.
func mentioned(err error, phrases ...string) bool { return matches(err, phrases, strings.Contains) }

func matches(err error, phrases []string, match func(text, phrase string) bool) bool {
	reply, ok := errors.AsType[redis.Error](err)
	return ok && slices.ContainsFunc(phrases, func(phrase string) bool { return match(string(reply), phrase) })
}
