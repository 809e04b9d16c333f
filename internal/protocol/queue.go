package protocol

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/gomodule/redigo/redis"
	"github.com/google/uuid"
)

// MarkerLife is the least time that a waiter which was called has to take its
// turn. It equals MARKER_LIFE in lua/lib/call.lua.
const MarkerLife = 250 * time.Millisecond

// NewWaiterID returns an id for a waiter or a reservation.
func NewWaiterID() string { return strings.ReplaceAll(uuid.NewString(), "-", "") }

// A Ticket is a position in a name's queue. The first is 1.
type Ticket int64

// An Entry stands in a node's queue for all the callers of one coordinator.
type Entry struct {
	Waiter string
	// Ticket and Mode are those of the first caller.
	Ticket  Ticket
	Mode    Mode
	Callers int
	// Life is how long the entry lasts unless it is refreshed.
	Life time.Duration
	// MarkerLife is how long the name is kept for this waiter once it is called.
	MarkerLife time.Duration
}

func (e Entry) text() string {
	return fmt.Sprintf("%s %d %d %d %d %s", e.Waiter, e.Ticket, e.Callers, millis(e.Life), millis(e.MarkerLife), e.Mode)
}

// A Turn lets an attempt overwrite its own marker, or that of a later ticket.
type Turn struct {
	Ticket Ticket
	// Behind replaces the waiter's entry where the attempt succeeds. With no
	// ticket, the entry is removed.
	Behind Entry
	// Index is that of the key in whose queue the caller stands.
	Index int
	// A caller of several names that is refused keeps the names before the one
	// that is taken, for ReserveFor, by markers that carry Reservation.
	Reservation string
	ReserveFor  time.Duration
}

func (t *Turn) text() string {
	if t == nil {
		return ""
	}
	return strconv.FormatInt(int64(t.Ticket), 10) + " " + t.Behind.text()
}

// A Question enters or refreshes an entry, and asks whether its turn has come.
type Question struct {
	// Entry takes the newest ticket if it has none.
	Entry Entry
	// Highest is the highest ticket that the waiter knows of.
	Highest Ticket
	// Draw asks for a new ticket.
	Draw bool
	// Slots is how many of a semaphore's free slots to list, starting near FirstSlot.
	Slots, FirstSlot int
}

// Ask is the command for the question.
func (q Question) Ask(key string) Command {
	args := []any{q.Entry.text(), int64(q.Highest), bit(q.Draw), q.Slots, q.FirstSlot}
	return Command{script: waitScript, keys: []any{key}, args: args, Votes: true}
}

// A Standing is one node's answer to a Question.
type Standing struct {
	Highest Ticket
	// Wait is how long until a refusal may lapse.
	Wait time.Duration
	// Foreign says that the holder is another kind of client, which calls nobody.
	Foreign bool
	First   bool
	// Rival is the ticket of the waiter behind one that may share the name, or 0.
	Rival Ticket
	Offer Offer
}

// Standing reads the reply to a Question.
func (r *Reply) Standing() (Standing, bool) {
	var s Standing
	var highest, wait, rival int64
	rest, err := redis.Scan(r.details, &highest, &wait, &s.Foreign, &s.First, &rival)
	s.Highest, s.Wait, s.Rival, s.Offer = Ticket(highest), duration(max(wait, 1)), Ticket(rival), readOffer(rest)
	return s, err == nil
}

// KeepReservation makes the reservation with that id last for d, on each key
// that has its marker or is free.
func KeepReservation(id string, keys []string, d time.Duration) Command {
	return Command{script: reserveScript, keys: box(keys), args: []any{markerPrefix + "0:" + id, millis(d)}}
}

// Leave takes the waiter or the reservation with that id off the keys.
func Leave(id string, keys ...string) Command {
	return Command{script: leaveScript, keys: box(keys), args: []any{id}, Insists: true}
}
