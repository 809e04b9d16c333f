package protocol

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"strings"
	"time"

	"github.com/google/uuid"
)

const handlePrefix = "qh1."

// A Handle names a lock that its holder has left for another process.
type Handle struct {
	ID    uuid.UUID
	Names []string
}

// String is the id, the names and a checksum, in text that is safe in a URL.
func (h Handle) String() string {
	data := h.ID[:]
	for _, name := range h.Names {
		data = append(binary.AppendUvarint(data, uint64(len(name))), name...)
	}
	return handlePrefix + base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data)))
}

var errGarbledHandle = errors.New("it is not one that Detach returned, or was changed on its way")

// ParseHandle undoes String, and ignores surrounding space.
func ParseHandle(text string) (Handle, error) {
	text, prefixed := strings.CutPrefix(strings.TrimSpace(text), handlePrefix)
	data, err := base64.RawURLEncoding.Strict().DecodeString(text)
	var h Handle
	end := len(data) - crc32.Size
	if !prefixed || err != nil || end <= len(h.ID) || crc32.ChecksumIEEE(data[:end]) != binary.BigEndian.Uint32(data[end:]) {
		return Handle{}, errGarbledHandle
	}
	for rest := data[copy(h.ID[:], data):end]; len(rest) > 0; {
		length, n := binary.Uvarint(rest)
		if n <= 0 || length > uint64(len(rest)-n) {
			return Handle{}, errGarbledHandle
		}
		h.Names, rest = append(h.Names, string(rest[n:][:length])), rest[n:][length:]
	}
	return h, nil
}

// Detach swaps the claim's token for the handle's, which lasts for keep.
func (c *Claim) Detach(h *Handle, keep time.Duration, owner string, now time.Time) Command {
	args := []any{h.ID.String(), c.token(), newToken(h.ID, now, owner), millis(keep)}
	return Command{script: detachScript, keys: c.keys, args: args, Votes: true, AsksAfterOwn: true}
}

// Resume is Take for keys that have the handle's token.
func (c *Claim) Resume(h *Handle) Command {
	return Command{script: resumeScript, keys: c.keys, args: []any{h.ID.String(), c.token(), c.ttl()}, Votes: true}
}

// UndoResume is Release for a Resume that failed.
func (c *Claim) UndoResume(h *Handle) Command {
	return Command{script: resumeUndoScript, keys: c.keys, args: []any{h.ID.String(), c.token()}, Undoes: &c.Made}
}

// VoidHandle clears what is left of a handle that nobody can resume any more. A
// node may have had it since before it fell silent, however long ago that was.
func (k Keyspace) VoidHandle(h *Handle) Command {
	return Command{script: handleVoidScript, keys: box(k.Keys(h.Names)), args: []any{h.ID.String()}, Undoes: new(time.Time)}
}
