package recipes

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	_ "github.com/proullon/ramsql/driver"

	"github.com/quorum/quorum/redlock/redlocktest"
)

// documents returns a database with the document "a".
func documents(t *testing.T) *sql.DB {
	db := must(sql.Open("ramsql", uuid.NewString()))
	t.Cleanup(func() { _ = db.Close() })
	// No primary key: the index of ramsql fails the pointer checks of -race.
	must(db.Exec(`CREATE TABLE documents (id TEXT, body TEXT, fence BIGINT)`))
	must(db.Exec(`INSERT INTO documents (id, body, fence) VALUES ('a', 'first', 0)`))
	return db
}

func wantBody(t *testing.T, db *sql.DB, want string) {
	t.Helper()
	var got string
	check(t, db.QueryRow(`SELECT body FROM documents WHERE id = 'a'`).Scan(&got))
	if got != want {
		t.Errorf("the document is %q, want %q", got, want)
	}
}

func put(locks *redlocktest.Fixture, db *sql.DB, body io.Reader) (status int) {
	request, response := httptest.NewRequest(http.MethodPut, "/documents/a", body), httptest.NewRecorder()
	request.SetPathValue("id", "a")
	saveHandler(locks.Coordinator, db)(response, request)
	return response.Code
}

func wantStatus(t *testing.T, got, want int) {
	t.Helper()
	if got != want {
		t.Errorf("status %d, want %d", got, want)
	}
}

func TestTheHandlerSavesUnlessTheDocumentIsHeldOrTooLarge(t *testing.T) {
	inFakeTime(t, func(t *testing.T, locks *redlocktest.Fixture) {
		db := documents(t)
		wantStatus(t, put(locks, db, strings.NewReader("second")), http.StatusOK)
		wantStatus(t, put(locks, db, strings.NewReader(strings.Repeat("x", 1<<20+1))), http.StatusBadRequest)
		must(locks.Hold("document:a"))
		wantStatus(t, put(locks, db, strings.NewReader("third")), http.StatusConflict)
		wantBody(t, db, "second")
	})
}

func TestTheDatabaseRejectsAHolderThatWasOvertaken(t *testing.T) {
	inFakeTime(t, func(t *testing.T, locks *redlocktest.Fixture) {
		db := documents(t)
		must(db.Exec(`UPDATE documents SET fence = $1 WHERE id = 'a'`, int64(1<<62)))
		wantStatus(t, put(locks, db, strings.NewReader("stale")), http.StatusServiceUnavailable)
		wantBody(t, db, "first")
	})
}

func TestABodyThatStallsHoldsNoLock(t *testing.T) {
	inFakeTime(t, func(t *testing.T, locks *redlocktest.Fixture) {
		db, status := documents(t), make(chan int)
		body, sender := io.Pipe()
		go func() { status <- put(locks, db, body) }()
		time.Sleep(time.Second)
		if isHeld(locks, "document:a") {
			t.Error("the lock is held while the body is on its way")
		}
		time.Sleep(time.Minute)
		must(io.WriteString(sender, "slow"))
		check(t, sender.Close())
		wantStatus(t, <-status, http.StatusOK)
		wantBody(t, db, "slow")
	})
}

// A hungDatabase takes a minute to fail, whatever the context says.
type hungDatabase struct{ driver.Connector }

func (hungDatabase) Connect(context.Context) (driver.Conn, error) {
	time.Sleep(time.Minute)
	return nil, errors.New("no answer")
}

func TestADatabaseThatHangsDoesNotKeepTheLock(t *testing.T) {
	inFakeTime(t, func(t *testing.T, locks *redlocktest.Fixture) {
		db, status := sql.OpenDB(hungDatabase{}), make(chan int)
		defer db.Close()
		go func() { status <- put(locks, db, strings.NewReader("second")) }()
		time.Sleep(21 * time.Second) // The maximum hold and a TTL.
		if isHeld(locks, "document:a") {
			t.Error("the lock is still held")
		}
		wantStatus(t, <-status, http.StatusServiceUnavailable)
	})
}

func TestReadinessMeansThatAMajorityCanVote(t *testing.T) {
	inFakeTime(t, func(t *testing.T, locks *redlocktest.Fixture) {
		probe := func(wantCode int, wantText string) {
			t.Helper()
			response := httptest.NewRecorder()
			readyHandler(locks.Coordinator)(response, httptest.NewRequest(http.MethodGet, "/ready", nil))
			wantStatus(t, response.Code, wantCode)
			var nodes []map[string]any
			check(t, json.Unmarshal(response.Body.Bytes(), &nodes))
			if len(nodes) != 5 || !strings.Contains(response.Body.String(), wantText) {
				t.Errorf("want five nodes and %q in %s", wantText, response.Body)
			}
		}
		locks.Node(0).Stop()
		locks.Node(1).Stop()
		probe(http.StatusOK, "voting")
		locks.Node(2).Stop()
		probe(http.StatusServiceUnavailable, "down")
		time.Sleep(time.Second) // The cause changes once, from a broken connection to a refused one.
		probe(http.StatusServiceUnavailable, string(must(json.Marshal(locks.Nodes()[2].Err.Error()))))
		locks.Node(2).Restart()
		time.Sleep(5 * time.Second)
		probe(http.StatusServiceUnavailable, "warming up")
		time.Sleep(15 * time.Second)
		probe(http.StatusOK, "voting")
	})
}
