package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"pgregory.net/rapid"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/spill"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
	"github.com/tailrace-cdc/tailrace/writer/internal/writertest"
)

var usersShape = &change.Shape{Key: []int{0}, Columns: []change.Column{
	{Name: "id", Type: change.Type{Kind: change.Text}}, {Name: "email", Type: change.Type{Kind: change.Text}},
	{Name: "note", Type: change.Type{Kind: change.Text}},
}}

// users writes one partition to the table of that name.
type users struct {
	t      *testing.T
	writer writer.Target
	route  writer.Route
	table  writer.Table
	open   *chunk.Chunk
	store  *spill.Store
	shape  *change.Shape
	// event is what the next changes claim to be.
	event change.Event
}

func bindUsers(t *testing.T, url string, settings Settings) *users {
	return bindUsersAs(t, newTarget(t, url, settings), usersShape)
}

func bindUsersAs(t *testing.T, target writer.Target, shape *change.Shape) *users {
	u := &users{t: t, writer: target, shape: shape, store: spill.NewStore(t.TempDir(), 1<<30)}
	u.route = writer.Route{Topic: "users", Table: writer.Name{Table: "users"}, Partitions: 1, Mode: shape.Mode}
	var err error
	u.open = chunk.New(offsets.Partition{Topic: u.route.Topic}, offsets.Log{PartitionCount: 1}.PositionAt(0), u.store)
	u.must(u.writer.Positions.Start(t.Context(), map[offsets.Partition]offsets.Position{u.open.Partition: u.open.From}))
	u.table, err = u.writer.Writer.Bind(t.Context(), u.route, shape)
	u.must(err)
	return u
}

func (u *users) must(err error) {
	u.t.Helper()
	if err != nil {
		u.t.Fatal(err)
	}
}

// add leaves an empty note unchanged.
func (u *users) add(op change.Op, id, email, note string) {
	cells := []change.Cell{{Bytes: []byte(id)}, {Bytes: []byte(email)}, {Bytes: []byte(note)}}
	if note == "" {
		cells[2].State = change.Unchanged
	}
	var entry chunk.Entry
	u.must(entry.Encode(&change.Change{Op: op, Event: u.event, Shape: u.shape, Cells: cells}, u.table.Encoders()))
	u.must(u.open.Add(&entry, u.open.To.After(u.open.To.NextOffset, 0, 0)))
}

func (u *users) write(ctx context.Context) error {
	err := u.writer.Writer.Write(ctx, writertest.RowsBatch(u.table, u.open))
	if err == nil {
		u.open.Close()
		u.open = chunk.New(u.open.Partition, u.open.To, u.store)
	}
	return err
}

func storedUsers(t *testing.T, db *pgtest.Database) []string {
	return pgtest.Value[[]string](t, db, "SELECT ARRAY(SELECT concat_ws(' ', id, email, note) FROM users ORDER BY id)")
}

func TestUniqueValuesConvergeInOneWrite(t *testing.T) {
	db := pgtest.NewDatabase(t)
	db.Exec(t, "CREATE TABLE users (id text PRIMARY KEY, email text UNIQUE, note text)")
	u := bindUsers(t, db.URL, Settings{})
	emails, notes := map[string]string{}, map[string]string{}
	rapid.Check(t, func(r *rapid.T) {
		u.writer.Writer.(*target).copyFromRows, u.writer.Writer.(*target).optimisticPause = rapid.IntRange(0, 8).Draw(r, "copy from"), 0
		for range rapid.IntRange(1, 20).Draw(r, "changes") {
			id, email := rapid.StringMatching("[1-4]").Draw(r, "id"), rapid.StringMatching("[a-e]").Draw(r, "email")
			note := rapid.StringMatching("[x-z]?").Draw(r, "note")
			u.event = change.Updated
			if emails[id] == "" {
				u.event = change.Inserted
			}
			switch {
			case rapid.IntRange(0, 9).Draw(r, "op") == 9:
				u.add(change.Delete, id, "", "")
				delete(emails, id)
			case !slices.Contains(slices.Collect(maps.Values(emails)), email) && (note != "" || emails[id] != ""):
				u.add(change.Upsert, id, email, note)
				emails[id] = email
				if note != "" {
					notes[id] = note
				}
			}
		}
		u.must(u.write(t.Context()))
		var want []string
		for _, id := range slices.Sorted(maps.Keys(emails)) {
			want = append(want, id+" "+emails[id]+" "+notes[id])
		}
		if got := storedUsers(t, db); !slices.Equal(got, want) {
			t.Fatalf("the table has %q, want %q", got, want)
		}
	})
}

func TestIdentitiesChangeInSmallerWrites(t *testing.T) {
	db := pgtest.NewDatabase(t)
	db.Exec(t, "CREATE TABLE users (id text PRIMARY KEY, email bigint GENERATED ALWAYS AS IDENTITY, note text); "+
		"INSERT INTO users (id) VALUES ('1'), ('2')")
	u := bindUsers(t, db.URL, Settings{})
	large := strings.Repeat("x", maxReinsertBytes)
	u.add(change.Upsert, "1", "7", large)
	u.add(change.Upsert, "2", "8", large)
	if err := u.write(t.Context()); change.ReasonOf(err) != change.TooLarge {
		t.Fatalf("the write returns %v, want it too large", err)
	}
	rest := u.open.Split()
	u.must(u.write(t.Context()))
	u.open = rest
	u.must(u.write(t.Context()))
	if got := pgtest.Value[[]int](t, db, "SELECT array_agg(email ORDER BY id) FROM users"); !slices.Equal(got, []int{7, 8}) {
		t.Errorf("the identities are %v", got)
	}
}

func TestRepeatedTruncateSparesLaterRows(t *testing.T) {
	db := pgtest.NewDatabase(t)
	u := bindUsers(t, db.URL, Settings{})
	u.add(change.Upsert, "1", "a", "before")
	u.must(u.write(t.Context()))
	move := writer.Move{Partition: u.open.Partition, From: u.open.To, To: u.open.To.After(u.open.To.NextOffset, 0, 0)}
	truncate := writer.Batch{Steps: []writer.Step{writer.Truncate{Route: u.route}}, Moves: []writer.Move{move}}
	u.must(u.writer.Writer.Write(t.Context(), truncate))
	u.open = chunk.New(move.Partition, move.To, u.store)
	u.add(change.Upsert, "2", "b", "after")
	u.must(u.write(t.Context()))

	if err := u.writer.Writer.Write(t.Context(), truncate); change.ReasonOf(err) != change.Stale {
		t.Errorf("the repeated truncate returns %v, want it stale", err)
	}
	if got := storedUsers(t, db); !slices.Equal(got, []string{"2 b after"}) {
		t.Errorf("the table has %q", got)
	}
}

// link is the client's end of a connection. It counts what is sent, and loses it while the server is stalled.
type link struct {
	net.Conn
	sends   *atomic.Int64
	stalled *atomic.Bool
}

func (l link) Write(data []byte) (int, error) {
	l.sends.Add(1)
	if l.stalled.Load() {
		return len(data), nil
	}
	return l.Conn.Write(data)
}

func linkedPool(t *testing.T, db *pgtest.Database) (*pgxpool.Pool, link) {
	config, err := pgxpool.ParseConfig(db.URL)
	if err != nil {
		t.Fatal(err)
	}
	shared, dial := link{sends: new(atomic.Int64), stalled: new(atomic.Bool)}, config.ConnConfig.DialFunc
	config.MaxConns, config.ShouldPing = 2, func(context.Context, pgxpool.ShouldPingParams) bool { return false }
	config.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err == nil {
			context.AfterFunc(t.Context(), func() { _ = conn.Close() })
		}
		return link{conn, shared.sends, shared.stalled}, err
	}
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pool.Close)
	return pool, shared
}

func TestPlainWriteTakesTwoRoundTrips(t *testing.T) {
	pool, network := linkedPool(t, pgtest.NewDatabase(t))
	u := bindUsers(t, "", Settings{Pool: pool, Triggers: "skip"})
	u.add(change.Upsert, "1", "a", "x")
	u.add(change.Delete, "2", "", "")
	network.sends.Store(0)
	u.must(u.write(t.Context()))
	if sends := network.sends.Load(); sends != 2 {
		t.Errorf("the write took %d round trips", sends)
	}
}

func TestStalledServerIsTransient(t *testing.T) {
	for path, rows := range map[string]int{"unnest": 1, "copy": 2000} {
		t.Run(path, func(t *testing.T) {
			db := pgtest.NewDatabase(t)
			pool, network := linkedPool(t, db)
			u := bindUsers(t, "", Settings{Pool: pool})
			for id := range rows {
				u.add(change.Upsert, fmt.Sprint(id), "a", "x")
			}
			network.stalled.Store(true)
			ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
			defer cancel()
			if err := u.write(ctx); !errors.Is(err, context.DeadlineExceeded) || change.ClassOf(err) != change.Transient {
				t.Fatalf("the write returns %v, want a transient timeout", err)
			}
			network.stalled.Store(false)
			u.must(u.write(t.Context()))
			if got := len(storedUsers(t, db)); got != rows {
				t.Errorf("the table has %d rows, want %d", got, rows)
			}
		})
	}
}

func TestCallersPoolIsLeftAsItWas(t *testing.T) {
	pool, _ := linkedPool(t, pgtest.NewDatabase(t))
	u := bindUsers(t, "", Settings{Pool: pool})
	u.writer.Writer.(*target).copyFromRows = 0
	u.add(change.Upsert, "1", "a", "x")
	u.must(u.write(t.Context()))
	u.writer.Writer.Close()

	sessions := pool.AcquireAllIdle(t.Context())
	if len(sessions) == 0 {
		t.Fatal("the pool has been closed")
	}
	for _, session := range sessions {
		results, err := session.Conn().PgConn().Exec(t.Context(), `SELECT array_to_string(ARRAY(SELECT statement FROM pg_prepared_statements
			UNION ALL SELECT name FROM pg_settings WHERE source = 'session' AND setting <> reset_val), ', ')`).ReadAll()
		session.Release()
		u.must(err)
		if left := string(results[0].Rows[0][0]); left != "" {
			t.Errorf("a session is left with %s", left)
		}
	}
}
