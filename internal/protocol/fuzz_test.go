package protocol

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gomodule/redigo/redis"
	"github.com/google/uuid"
)

var sometime = time.UnixMilli(1_800_000_000_000)

func FuzzHandleKeepsItsNamesAndShowsAnyChange(f *testing.F) {
	f.Add("report", "", uint(0), byte(1))
	f.Add("a\x00\xff", strings.Repeat("long", 100), uint(30), byte(32))
	f.Fuzz(func(t *testing.T, first, second string, at uint, flip byte) {
		want := Handle{ID: uuid.NewSHA1(uuid.Nil, []byte(first)), Names: []string{first, second}}
		text := want.String()
		if got, err := ParseHandle(" " + text + "\n"); err != nil || got.ID != want.ID || !slices.Equal(got.Names, want.Names) {
			t.Fatalf("%s gives %+v, %v", text, got, err)
		}
		changed := []byte(text)
		changed[at%uint(len(text))] ^= flip
		if _, err := ParseHandle(string(changed)); err == nil && flip != 0 {
			t.Errorf("%q passes for %q", changed, text)
		}
	})
}

// The input gets a right checksum, or the fuzzer would never reach the names.
func FuzzHandleOfAnyBytes(f *testing.F) {
	for _, names := range []string{"", "\x01a", "\x05a", "\x80", "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"} {
		f.Add(strings.Repeat("i", len(uuid.Nil)) + names)
	}
	f.Add(handlePrefix)
	f.Fuzz(func(t *testing.T, data string) {
		summed := binary.BigEndian.AppendUint32([]byte(data), crc32.ChecksumIEEE([]byte(data)))
		for _, text := range []string{data, handlePrefix + base64.RawURLEncoding.EncodeToString(summed)} {
			h, err := ParseHandle(text)
			if err != nil {
				continue
			}
			if again, err := ParseHandle(h.String()); err != nil || len(h.Names) == 0 || !reflect.DeepEqual(again, h) {
				t.Errorf("%q gives %+v, and then %+v, %v", text, h, again, err)
			}
		}
	})
}

// stored is what witness.lua makes of the update.
func stored(w Witness) string {
	args := (&WitnessUpdate{New: w}).args("")
	return fmt.Sprintf("%s %d %s", args[len(args)-3:]...)
}

func FuzzWitnessSurvivesItsUpdate(f *testing.F) {
	f.Add("ID 1800000000000 1 12 10000 1800000040000 abc/def/0//")
	f.Add("ID 1800000000000 0 12 10000 1800000040000 abc/def/0// a later field")
	f.Add("ID 1 0 0 9223372036854775807 0 h")
	f.Add("ID 1 0 0 -1 0 h")
	f.Add("")
	f.Fuzz(func(t *testing.T, value string) {
		w, ok := ParseWitness(value)
		if w.Guard < 0 || w.Guard > maxGuard || !ok && w != (Witness{}) {
			t.Fatalf("%q gives %+v, %v", value, w, ok)
		}
		if again, _ := ParseWitness(stored(w)); ok && !w.Since.IsZero() && again != w {
			t.Errorf("%+v comes back as %+v", w, again)
		}
	})
}

func TestAWitnessMayHaveLaterFields(t *testing.T) {
	want := Witness{"ID", sometime, true, 12, "abc/def/0//", 10 * time.Second, sometime.Add(time.Minute)}
	if got, ok := ParseWitness(stored(want) + " more"); !ok || got != want {
		t.Errorf("got %+v, %v", got, ok)
	}
}

func FuzzMessageKeepsItsKeyAndSlot(f *testing.F) {
	f.Add("report", uint16(0))
	f.Add("!:3:a\x00", uint16(65535))
	f.Fuzz(func(t *testing.T, key string, slot uint16) {
		for detail, want := range map[string]Message{
			"": {key, false, NoSlot}, "!": {key, true, NoSlot}, strconv.Itoa(int(slot)): {key, false, int(slot)},
		} {
			if got, ok := ReadMessage([]any{[]byte("message"), []byte("channel"), []byte(detail + ":" + key)}); !ok || got != want {
				t.Errorf("got %+v, %v, want %+v", got, ok, want)
			}
		}
		if got := parseMessage(key); !strings.HasSuffix(key, got.Key) {
			t.Errorf("%q names the key %q", key, got.Key)
		}
	})
}

// readValues turns words into what redigo could receive: a number, nil, an
// -error, a +status, an [ array ] or else a bulk string.
func readValues(words []string) (values []any, rest []string) {
	values = []any{}
	for len(words) > 0 {
		word := words[0]
		words = words[1:]
		var value any
		switch number, err := strconv.ParseInt(word, 10, 64); {
		case word == "]":
			return values, words
		case word == "[":
			value, words = readValues(words)
		case err == nil:
			value = number
		case word[0] == '-':
			value = redis.Error(word[1:])
		case word[0] == '+':
			value = word[1:]
		case word != "nil":
			value = []byte(strings.Trim(word, "'"))
		}
		values = append(values, value)
	}
	return values, nil
}

func addReplies(f *testing.F) {
	for _, seed := range []string{
		"", "1", "nil", "+OK", "-NOSCRIPT", "[ ]", "[ 1 0 -1 ]", "[ [ 0 1 0 2 3 ] -ERR ]", "[ '7' 1800000000000000 1 0 1 ]",
		"[ 1 5 251 0 1 6 0 2 ]", "[ 1 900 q1readers 2 q1broken:x 800 -1 ]", "[ 1 '0' a b ]", "[ 1 nil [ ] -ERR +OK ]",
		"[ 1800000000000 witness '7' '' GET ] 1 run_id:a role:master", "[ message channel 3:key ]",
	} {
		f.Add(seed)
	}
}

func FuzzDecodeAndTheReadersOfReplies(f *testing.F) {
	addReplies(f)
	one, two := claimOn("a"), claimOn("b", "c")
	frames := [][]Command{{one.Take(nil)}, {Inspect("a")}, {one.Release(), two.Release()}, {two.Take(nil), two.Take(nil)}, {one.Fence(1), two.Fence(1)}}
	f.Fuzz(func(t *testing.T, text string) {
		values, _ := readValues(strings.Fields(text))
		value := append(values, nil)[0]
		ReadMessage(value)
		for _, commands := range frames {
			p := NewPipeline(new(wire), "")
			b, _ := send(t, p, commands...)
			replies := make([]Reply, len(commands))
			if err := p.Decode(b, 0, value, replies); err != nil {
				if !errors.Is(err, ErrGarbage) {
					t.Errorf("Decode fails with %v", err)
				}
				continue
			}
			for _, r := range replies {
				checkReaders(t, &r)
			}
		}
	})
}

func checkReaders(t *testing.T, r *Reply) {
	if r.Status < Gone || r.Status > Done || r.Status == Done && r.Err != nil {
		t.Errorf("decoded %+v", r)
	}
	if refusal, ok := r.Refusal(); ok && len(r.details) == 0 {
		t.Errorf("no details give %+v", refusal)
	}
	if standing, ok := r.Standing(); ok && standing.Wait <= 0 {
		t.Errorf("a wait of %v would make a line spin", standing.Wait)
	}
	if reading, ok := r.FenceReading(); ok && reading.Counter+1 <= 0 {
		t.Errorf("the counter %d cannot be raised", reading.Counter)
	}
	if description, err := r.Description(); err != nil && description.Occupants != nil {
		t.Errorf("%v comes with %+v", err, description)
	}
	if _, next, err := r.Page(); err == nil && next == "0" {
		t.Error("a scan would start again")
	}
}

func FuzzExaminationAndCheck(f *testing.F) {
	addReplies(f)
	f.Fuzz(func(t *testing.T, text string) {
		values, _ := readValues(strings.Fields(text))
		values = append(values, make([]any, 5)...)

		var finding Finding
		if err := CheckAll.Read(values, &finding); err != nil && !errors.Is(err, ErrGarbage) || finding.Counter < 0 {
			t.Errorf("found %+v, %v", finding, err)
		}

		conn, received := new(wire), 0
		receive := func() (any, error) { received++; return values[received-1], nil }
		if e, err := Keyspace("").Examine(conn, receive, nil, nil); err == nil && (received != len(conn.frames) || e.Counter < 0) {
			t.Errorf("read %d replies to %d questions, and found %+v", received, len(conn.frames), e)
		}
	})
}
