package memnode

import (
	"bufio"
	"bytes"
	"errors"
	"strconv"
	"strings"
	"sync"

	"github.com/alicebob/miniredis/v2/server"
	"github.com/gomodule/redigo/redis"
	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/parse"
)

// An interpreter runs EVAL on one Lua state for the life of a process. The EVAL
// of miniredis builds a state for every call, which would be most of the cost
// of a simulation.
//
// Scripts must avoid two faults of gopher-lua. An assignment to several locals
// sets them in turn, so "a, b = b, a" does not swap. And after an error that pcall
// has caught, a function and the closures that it had made no longer share its locals.
type interpreter struct {
	state   *lua.LState
	execute func(*server.Peer, []string)
	// A script is a client too: its commands are answered to peer, and read back from replies.
	peer    *server.Peer
	replies *bufio.Reader
	// The scripts that this process has been sent.
	bySource, byDigest map[string]*lua.LFunction
}

func newInterpreter(execute func(*server.Peer, []string)) *interpreter {
	wire := new(bytes.Buffer)
	state := lua.NewState(lua.Options{SkipOpenLibs: true, RegistrySize: 256, RegistryMaxSize: 1 << 16, RegistryGrowStep: 1024})
	in := &interpreter{
		state: state, execute: execute, peer: server.NewPeer(bufio.NewWriter(wire)), replies: bufio.NewReader(wire),
		bySource: map[string]*lua.LFunction{}, byDigest: map[string]*lua.LFunction{},
	}
	for _, open := range []lua.LGFunction{lua.OpenBase, lua.OpenTable, lua.OpenString, lua.OpenMath} {
		state.Pop(open(state))
	}
	state.SetGlobal("redis", state.SetFuncs(state.NewTable(), map[string]lua.LGFunction{
		"call":         func(*lua.LState) int { return in.call(true) },
		"pcall":        func(*lua.LState) int { return in.call(false) },
		"error_reply":  func(*lua.LState) int { state.Push(in.tagged("err", state.CheckString(1))); return 1 },
		"status_reply": func(*lua.LState) int { state.Push(in.tagged("ok", state.CheckString(1))); return 1 },
	}))
	return in
}

// compiled maps a script's source to its *lua.FunctionProto.
var compiled sync.Map

func compile(source string) (*lua.FunctionProto, error) {
	if proto, ok := compiled.Load(source); ok {
		return proto.(*lua.FunctionProto), nil
	}
	chunk, err := parse.Parse(strings.NewReader(source), "script")
	if err != nil {
		return nil, err
	}
	proto, err := lua.Compile(chunk, "script")
	if err == nil {
		compiled.Store(source, proto)
	}
	return proto, err
}

func (in *interpreter) eval(client *server.Peer, source, keyCount string, args []string) {
	script, known := in.bySource[source]
	if !known {
		proto, err := compile(source)
		if err != nil {
			client.WriteError("ERR " + err.Error())
			return
		}
		script = in.state.NewFunctionFromProto(proto)
		in.bySource[source], in.byDigest[redis.NewScript(0, source).Hash()] = script, script
	}
	in.answer(client, script, keyCount, args)
}

func (in *interpreter) evalSHA(client *server.Peer, digest, keyCount string, args []string) {
	if script, known := in.byDigest[digest]; known {
		in.answer(client, script, keyCount, args)
	} else {
		client.WriteError("NOSCRIPT No matching script.")
	}
}

func (in *interpreter) answer(client *server.Peer, script *lua.LFunction, keyCount string, args []string) {
	result, err := in.run(script, keyCount, args)
	if failure, ok := errors.AsType[*lua.ApiError](err); ok && failure.Object.Type() == lua.LTTable {
		result = failure.Object // a command's error keeps its first word
	} else if err != nil {
		result = in.tagged("err", "ERR "+err.Error())
	}
	writeValue(client, result)
}

func (in *interpreter) run(script *lua.LFunction, keyCount string, args []string) (lua.LValue, error) {
	keys, err := strconv.Atoi(keyCount)
	if err != nil || keys < 0 || keys > len(args) {
		return nil, errors.New("bad number of keys")
	}
	in.state.SetGlobal("KEYS", toTable(in, args[:keys]))
	in.state.SetGlobal("ARGV", toTable(in, args[keys:]))
	defer in.state.SetTop(0)
	in.state.Push(script)
	err = in.state.PCall(0, 1, nil)
	return in.state.Get(-1), err
}

// call is redis.call if raise is set, and otherwise redis.pcall.
func (in *interpreter) call(raise bool) int {
	args := make([]string, max(1, in.state.GetTop()))
	for i := range args {
		args[i] = in.state.CheckString(i + 1)
	}
	in.execute(in.peer, args)
	in.peer.Flush()
	reply, err := server.ParseReply(in.replies)
	result := in.toLua(reply)
	if err != nil {
		if result = in.tagged("err", err.Error()); raise {
			in.state.Error(result, 0)
		}
	}
	in.state.Push(result)
	return 1
}

func (in *interpreter) toLua(reply any) lua.LValue {
	switch reply := reply.(type) {
	case int:
		return lua.LNumber(reply)
	case string:
		return lua.LString(reply)
	case server.Simple:
		return in.tagged("ok", string(reply))
	case []any:
		return toTable(in, reply)
	default:
		return lua.LFalse
	}
}

func toTable[T any](in *interpreter, items []T) *lua.LTable {
	table := in.state.CreateTable(len(items), 0)
	for _, item := range items {
		table.Append(in.toLua(item))
	}
	return table
}

// tagged is how Lua sees a status ("ok") or an error ("err").
func (in *interpreter) tagged(tag, text string) *lua.LTable {
	table := in.state.CreateTable(0, 1)
	table.RawSetString(tag, lua.LString(text))
	return table
}

func writeValue(client *server.Peer, value lua.LValue) {
	switch value := value.(type) {
	case lua.LNumber:
		client.WriteInt(int(value))
	case lua.LString:
		client.WriteBulk(string(value))
	case *lua.LTable:
		writeTable(client, value)
	default:
		if value == lua.LTrue {
			client.WriteInt(1)
		} else {
			client.WriteNull()
		}
	}
}

func writeTable(client *server.Peer, table *lua.LTable) {
	if text, ok := table.RawGetString("err").(lua.LString); ok {
		client.WriteError(string(text))
		return
	}
	if text, ok := table.RawGetString("ok").(lua.LString); ok {
		client.WriteInline(string(text))
		return
	}
	length := 0
	for table.RawGetInt(length+1) != lua.LNil {
		length++
	}
	client.WriteLen(length)
	for i := range length {
		writeValue(client, table.RawGetInt(i+1))
	}
}
