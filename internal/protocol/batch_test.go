package protocol

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/gomodule/redigo/redis"
)

// A wire records the frames that are sent on it, each with its verb first.
type wire struct {
	redis.Conn
	frames [][]any
}

func (w *wire) Flush() error { return nil }
func (w *wire) Send(verb string, args ...any) error {
	w.frames = append(w.frames, append([]any{verb}, args...))
	return nil
}

// A probe is the only argument of a test's command. It tells the pretended node
// whose call it runs, and what to answer.
type probe struct {
	call   int
	script *script
	keys   []any
	status Status
	fails  bool
}

func (p probe) failure() redis.Error { return redis.Error("ERR call " + strconv.Itoa(p.call)) }

func (p probe) answer() any {
	if p.fails {
		return p.failure()
	}
	return int64(p.status)
}

func randomProbe(random *rand.Rand, call int) probe {
	scripts := []*script{nil, releaseScript, releaseScript, renewScript, fenceScript, takeAllScript, seatReleaseScript, takeTurnScript}
	p := probe{call: call, script: scripts[random.IntN(len(scripts))], status: Done, fails: random.IntN(10) == 0}
	keys, first := 1, random.IntN(12)
	if p.script != nil {
		keys = []int{1, 1, 1, 1, 2, 3, 200, maxFrameKeys + 1}[random.IntN(8)]
	}
	for i := range keys {
		p.keys = append(p.keys, strconv.Itoa(first+i*7))
	}
	if random.IntN(3) == 0 {
		if p.status = Refused; p.script != nil {
			p.status -= Status(random.IntN(4))
		}
	}
	return p
}

// runFrame returns a frame's calls, its keys, and what a node would reply.
func runFrame(random *rand.Rand, frame []any) (probes []probe, keys []any, reply any) {
	if frame[0] == "SET" {
		p := frame[2].(probe)
		if reply = map[Status]any{Done: "OK"}[p.status]; p.fails {
			reply = p.failure()
		}
		return []probe{p}, frame[1:2], reply
	}
	count := frame[2].(int)
	var parts []any
	for _, arg := range frame[4+count:] {
		p := arg.(probe)
		own := []any{p.answer()}
		if p.script.merges == perKey {
			own = slices.Repeat([]any{int64(Done)}, len(p.keys))
			own[random.IntN(len(own))] = p.answer()
		}
		probes, parts = append(probes, p), append(parts, own...)
	}
	s, keys := probes[0].script, frame[3:3+count]
	allDone := !slices.ContainsFunc(parts, func(part any) bool { return part != int64(Done) })
	switch {
	case s.merges == never, allDone && s.shared == 0:
		return probes, keys, parts[0]
	case allDone:
		return probes, keys, make([]any, s.shared)
	default:
		return probes, keys, append(make([]any, s.shared), parts...)
	}
}

func TestMergingKeepsEachKeysOrderAndEachCallsReply(t *testing.T) {
	var merged, overtaken int
	conn := new(wire)
	pipeline, batch := NewPipeline(conn, "app:"), new(Batch)
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 0))
		pipeline.Begin(batch)
		sent, alone := make([]probe, 1+random.IntN(40)), map[int]bool{}
		for i := range sent {
			sent[i], alone[i] = randomProbe(random, i), random.IntN(12) == 0
			command := Command{script: sent[i].script, keys: sent[i].keys, args: []any{sent[i]}}
			if command.script == nil {
				command.args = append(command.args, 1000)
			}
			pipeline.Add(batch, &command, alone[i])
		}
		conn.frames = nil
		if err := pipeline.Send(batch, NoCheck); err != nil || len(conn.frames) != batch.Frames() {
			t.Fatalf("seed %d: sent %d of %d frames: %v", seed, len(conn.frames), batch.Frames(), err)
		}

		replies, lastOn := make([]Reply, len(sent)), map[any]int{}
		var ran []int
		for index, frame := range conn.frames {
			probes, keys, reply := runFrame(random, frame)
			var wantKeys []any
			for _, p := range probes {
				if s := p.script; s != nil && ScriptName(frame[1].(string)) != s.name || alone[p.call] && (len(probes) > 1 || frame[0] == "EVALSHA") {
					t.Fatalf("seed %d: call %d (alone: %v) travels in the wrong frame", seed, p.call, alone[p.call])
				}
				for _, key := range p.keys {
					if lastOn[key] > p.call {
						t.Fatalf("seed %d: call %d has overtaken call %d on key %v", seed, lastOn[key], p.call, key)
					}
					lastOn[key] = p.call
				}
				wantKeys, ran = append(wantKeys, p.keys...), append(ran, p.call)
			}
			if !slices.Equal(keys, wantKeys) || len(probes) > 1 && len(keys) > maxFrameKeys {
				t.Fatalf("seed %d: a frame of %d calls with %d keys has %d", seed, len(probes), len(wantKeys), len(keys))
			}
			if err := pipeline.Decode(batch, index, reply, replies); err != nil {
				t.Fatalf("seed %d: frame %d: %v", seed, index, err)
			}
		}

		if len(ran) != len(sent) {
			t.Fatalf("seed %d: %d of %d calls ran", seed, len(ran), len(sent))
		}
		for i, p := range sent {
			if got := replies[i]; p.fails != errors.Is(got.Err, p.failure()) || !p.fails && (got.Err != nil || got.Status != p.status) {
				t.Fatalf("seed %d: call %d got %+v, want %v", seed, i, got, p.answer())
			}
		}
		merged, overtaken = merged+len(sent)-batch.Frames(), overtaken+bit(!slices.IsSorted(ran))
	}
	if merged < 100 || overtaken < 20 {
		t.Errorf("only %d calls were merged, and only %d batches were reordered", merged, overtaken)
	}
}

func claimOn(keys ...string) *Claim {
	c := new(Claim)
	c.Init(keys, Exclusive, NoSlot, MarkerLife, "owner", sometime)
	return c
}

// send returns a batch of the commands, and its verbs.
func send(t testing.TB, p *Pipeline, commands ...Command) (b *Batch, verbs string) {
	conn := p.conn.(*wire)
	b, conn.frames = new(Batch), nil
	p.Begin(b)
	for i := range commands {
		p.Add(b, &commands[i], false)
	}
	if err := p.Send(b, NoCheck); err != nil {
		t.Fatal(err)
	}
	for _, frame := range conn.frames {
		verbs += fmt.Sprint(frame[0], " ")
	}
	return b, verbs
}

func TestAFullFrameIsFollowedByANewOne(t *testing.T) {
	var releases []Command
	for i := range 2*maxFrameKeys + 1 {
		releases = append(releases, claimOn(strconv.Itoa(i)).Release())
	}
	for calls, frames := range map[int]int{maxFrameKeys: 1, maxFrameKeys + 1: 2, 2 * maxFrameKeys: 2, 2*maxFrameKeys + 1: 3} {
		if b, _ := send(t, NewPipeline(new(wire), ""), releases[:calls]...); b.Frames() != frames {
			t.Errorf("%d releases take %d frames, want %d", calls, b.Frames(), frames)
		}
	}
}

func TestOnlyAScriptThatMayRunLateGoesByDigest(t *testing.T) {
	p, claim := NewPipeline(new(wire), ""), claimOn("a")
	for _, want := range []string{"EVAL EVAL EVAL EVAL ", "EVALSHA EVAL EVAL EVALSHA "} {
		if _, got := send(t, p, claim.Take(&Turn{}), claim.PutBack(MarkerLife), claim.Renew(MarkerLife), claim.Release()); got != want {
			t.Errorf("sent %s, want %s", got, want)
		}
	}
}

// Any number of callers can give up at once, and admission does not hold these back.
func TestCleanUpsThatDoNotMergeGoByDigest(t *testing.T) {
	p, claim := NewPipeline(new(wire), ""), claimOn("a")
	send(t, p, Leave("id", "a"), claim.ReleaseAfter(0))
	if _, got := send(t, p, Leave("id", "a"), claim.ReleaseAfter(0)); got != "EVALSHA EVALSHA " {
		t.Errorf("sent %s", got)
	}
}

func TestWhichRefusalsDeserveAResend(t *testing.T) {
	a, b := claimOn("a"), claimOn("b")
	for _, row := range []struct {
		refusal  redis.Error
		commands []Command
		resend   bool
		next     string
	}{
		{"NOSCRIPT No matching script", []Command{a.Release()}, true, "EVAL "},
		{"NOPERM this user has no permissions to run the 'evalsha' command", []Command{a.Release()}, true, "EVAL "},
		{"NOPERM no permissions to access a key", []Command{a.Renew(1), b.Renew(1)}, true, "EVAL "},
		{"NOPERM no permissions to access a key", []Command{a.Renew(1)}, false, "EVAL "},
		{"OOM command not allowed", []Command{a.Release(), b.Release()}, false, "EVALSHA "},
	} {
		p := NewPipeline(new(wire), "")
		send(t, p, row.commands...)
		batch, _ := send(t, p, row.commands...)
		replies := make([]Reply, len(row.commands))
		if err := p.Decode(batch, 0, row.refusal, replies); err != nil {
			t.Fatal(err)
		}
		for _, reply := range replies {
			if _, resend := errors.AsType[*ResendError](reply.Err); resend != row.resend || !errors.Is(reply.Err, row.refusal) {
				t.Errorf("%q to %d calls gives %#v", row.refusal, len(replies), reply.Err)
			}
		}
		if _, next := send(t, p, row.commands...); next != row.next {
			t.Errorf("%q is followed by %s, want %s", row.refusal, next, row.next)
		}
	}
}

func TestAReplyOfTheWrongShapeIsGarbage(t *testing.T) {
	claim := claimOn("a", "b")
	for i, row := range []struct {
		command Command
		value   any
	}{
		{claimOn("a").Take(nil), "PONG"},
		{claimOn("a").Take(nil), int64(Done)},
		{claim.Release(), "OK"},
		{claim.Release(), nil},
		{claim.Release(), int64(Done + 1)},
		{claim.Release(), int64(Gone - 1)},
		{claim.Release(), []any{}},
		{claim.Release(), []any{int64(Done)}},
		{claim.Release(), []any{int64(Done), []byte("1")}},
		{Ping(), []any{}},
	} {
		p := NewPipeline(new(wire), "")
		b, _ := send(t, p, row.command)
		if err := p.Decode(b, 0, row.value, make([]Reply, 1)); !errors.Is(err, ErrGarbage) {
			t.Errorf("row %d: %#v gives %v", i, row.value, err)
		}
	}
}
