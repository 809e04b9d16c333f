package protocol

import (
	"maps"
	"slices"
)

// trials has each command that a script calls, in a form that changes nothing.
// A $ stands for a key that does not exist. Redis checks a user's rights before
// it finds that HSET lacks a value.
var trials = map[string]string{
	"del": "DEL $", "exists": "EXISTS $", "get": "GET $", "getrange": "GETRANGE $ 0 0", "mget": "MGET $",
	"pexpire": "PEXPIRE $ 1", "pexpireat": "PEXPIREAT $ 1", "pttl": "PTTL $", "set": "SET $ 0 XX", "type": "TYPE $",
	"hdel": "HDEL $ 0", "hget": "HGET $ 0", "hmget": "HMGET $ 0", "hset": "HSET $ 0 0 0", "hvals": "HVALS $",
	"zadd": "ZADD $ XX 0 0", "zcard": "ZCARD $", "zcount": "ZCOUNT $ 0 0", "zrange": "ZRANGE $ 0 0",
	"zrangebyscore": "ZRANGEBYSCORE $ 0 0", "zrem": "ZREM $ 0", "zremrangebyscore": "ZREMRANGEBYSCORE $ 0 0", "zscore": "ZSCORE $ 0",
	"publish": "PUBLISH $ 0", "scan": "SCAN 0 COUNT 1", "time": "TIME",
}

// EssentialCommands are those without which a lock could be granted, but not
// renewed or released.
var EssentialCommands = []string{"del", "get", "mget", "pexpire", "pttl"}

// ScriptCommands returns every command that a script calls, sorted.
func ScriptCommands() []string { return slices.Sorted(maps.Keys(trials)) }

func trialsOf(commands []string) []any {
	args := make([]any, len(commands))
	for i, command := range commands {
		args[i] = trials[command]
	}
	return args
}

// ACLRules returns the rules of ACL SETUSER that allow all that a client sends.
func (k Keyspace) ACLRules() []string {
	commands := append(ScriptCommands(), "eval", "evalsha", "hello", "info", "ping", "select", "subscribe")
	slices.Sort(commands)
	rules := []string{"~" + k.pattern("*"), "&" + k.pattern(ReservedPrefix+"*")}
	for _, command := range commands {
		rules = append(rules, "+"+command)
	}
	return rules
}
