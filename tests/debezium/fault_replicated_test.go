package debezium_test

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/events"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/chtest"
	"github.com/tailrace-cdc/tailrace/tests/servers/localch"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

const articleColumns = "(id Int64, edition Int64, body String, _version UInt64, _deleted UInt8)"

// articles is a Replicated table behind a stand-in, with made-up events. Its source holds the rows to expect.
type articles struct {
	replica
	standIn *replicaStandIn
	source  *pgtest.Database
	table   *events.Table
}

const articleCount = 20

func articlesTable(name string) *events.Table {
	return events.NewTable("made_up.public."+name, []string{"id"}, events.BigintColumn("id"),
		events.BigintColumn("edition"), events.TextColumn("body"))
}

func newArticles(t *testing.T, server *localch.Server) *articles {
	t.Helper()
	a := &articles{standIn: newReplicaStandIn(t, server), source: pgtest.NewDatabase(t), table: articlesTable("articles")}
	a.replica = inClickHouse(a.standIn.rows).follow(harness.FakeKafka(t), "made_up.public.*")
	a.config["target.url"] = strconv.Quote(a.standIn.proxyURL)
	a.broker.CreateTopic(t, a.table.Topic(), 2)
	if err := a.standIn.create(t.Context(), "CREATE TABLE articles "+articleColumns+
		" ENGINE = ReplicatedReplacingMergeTree('/tables/"+a.standIn.catalog.Name+"/a,b', 'first', _version, _deleted) ORDER BY id"); err != nil {
		t.Fatal(err)
	}
	a.source.Exec(t,
		fmt.Sprintf("CREATE TABLE articles AS SELECT id, 0 AS edition, 'body ' || id AS body FROM generate_series(1, %d) id", articleCount))
	a.publish(t, 0)
	return a
}

// publish changes every row. Only the first edition has the bodies.
func (a *articles) publish(t *testing.T, edition int64) {
	t.Helper()
	var records []*kgo.Record
	for id := int64(1); id <= articleCount; id++ {
		body := "__debezium_unavailable_value"
		if edition == 0 {
			body = fmt.Sprint("body ", id)
		}
		record := a.table.Update(events.Row{events.Int(id), events.Int(edition), events.Text(body)})
		record.Partition = int32(id % 2)
		records = append(records, record)
	}
	a.broker.Produce(t, records...)
	a.source.Exec(t, "UPDATE articles SET edition = $1", edition)
}

// wantSettings checks that there are requests with the text, and that each has the settings.
func (a *articles) wantSettings(t *testing.T, text string, settings ...string) {
	t.Helper()
	requests := a.standIn.requestsWith(text)
	if len(requests) == 0 {
		t.Errorf("no request has %q", text)
	}
	for _, request := range requests {
		for name, want := range connectorSettings(settings...) {
			if got := request.settings.Get(name); got != want {
				t.Errorf("%s is %q, want %q, in: %.100s", name, got, want, request.sql)
			}
		}
	}
}

func TestReplicatedTables(t *testing.T) {
	t.Parallel()
	server := chtest.NewServer(t, localch.Options{Config: "<macros><shard>east</shard></macros>"})
	const positions, warning = "tailrace_positions", "the table is replicated and the positions are not"

	t.Run("quorum and sequential reads", func(t *testing.T) {
		a := newArticles(t, server)
		if log := harness.Drain(t, a.config).Log(t); strings.Contains(log, warning) {
			t.Errorf("there is a warning: %s", log)
		}
		a.publish(t, 1)
		a.drainAndCompare(t, a.source, "articles")
		a.wantAtEnd(t, a.table.Topic())
		// ClickHouse promises sequential reads only where quorum inserts are not parallel.
		a.wantSettings(t, a.standIn.insertInto("articles"), "insert_quorum=auto", "insert_quorum_parallel=0")
		a.wantSettings(t, "`articles` FINAL", "select_sequential_consistency=1")
		a.wantSettings(t, a.standIn.insertInto(positions), "insert_quorum=auto")
		got := chtest.Value[string](t, a.standIn.catalog,
			"SELECT concat(zookeeper_path, ' ', replica_name) FROM system.replicas WHERE database = currentDatabase() AND table = '"+positions+"'")
		if want := "/clickhouse/tailrace/east/" + a.standIn.catalog.Name + "/positions first"; got != want {
			t.Errorf("the positions are replicated as %q, want %q", got, want)
		}
	})

	for _, table := range []string{"articles", positions} {
		t.Run("no quorum for "+table, func(t *testing.T) {
			a := newArticles(t, server)
			worker := harness.Run(t, a.config)
			waitStored := func(want int64) {
				harness.Eventually(t, func() error {
					if stored := a.stored(t); stored != want {
						return fmt.Errorf("the positions have passed %d records, want %d", stored, want)
					}
					return nil
				})
			}
			waitStored(articleCount)

			a.standIn.refusing.Store(&table)
			before := len(a.standIn.requestsWith(a.standIn.insertInto(table)))
			a.publish(t, 1)
			worker.WaitLog(t, "waiting", "code 285")
			harness.Eventually(t, func() error {
				if refused := len(a.standIn.requestsWith(a.standIn.insertInto(table))) - before; refused < 3 {
					return fmt.Errorf("only %d inserts have been tried", refused)
				}
				return nil
			})
			if stored := a.stored(t); stored != articleCount {
				t.Errorf("the positions have moved to %d records", stored)
			}
			for partition, offset := range a.broker.Committed(t, a.config.Group()) {
				if offset > articleCount/2 {
					t.Errorf("%v is committed up to %d", partition, offset)
				}
			}

			a.standIn.refusing.Store(nil)
			waitStored(2 * articleCount)
			worker.Signal(t, syscall.SIGTERM)
			worker.WantExit(t, 0)
			a.wantEqual(t, a.source, "articles")
			a.wantAtEnd(t, a.table.Topic())
		})
	}

	createPlain := "CREATE TABLE drafts " + articleColumns + " ENGINE = ReplacingMergeTree(_version, _deleted) ORDER BY id"
	t.Run("unreplicated positions", func(t *testing.T) {
		a := newArticles(t, server)
		a.standIn.catalog.Exec(t, createPlain)
		harness.Drain(t, a.config).WaitLog(t, "WARN", warning, "articles")
		a.wantEqual(t, a.source, "articles")
	})

	t.Run("missing or unreplicated table", func(t *testing.T) {
		a, drafts := newArticles(t, server), articlesTable("drafts")
		a.broker.CreateTopic(t, drafts.Topic(), 1)
		a.broker.Produce(t, drafts.Create(events.Row{events.Int(1), events.Int(0), events.Text("draft")}))
		a.drainUntilStopped(t).WaitLog(t, "topic blocked", "drafts", "it must be on every replica", "ENGINE = ReplicatedReplacingMergeTree")
		a.standIn.catalog.Exec(t, createPlain)
		a.drainUntilStopped(t).WaitLog(t, "topic blocked", "drafts", "the positions are replicated and this table is not")
		if rows, stored := inClickHouse(a.standIn.catalog).count(t, "drafts"), a.stored(t); rows > 0 || stored != articleCount {
			t.Errorf("the blocked table has %d rows, and the positions have passed %d records, want only the other table's %d",
				rows, stored, articleCount)
		}
		a.wantEqual(t, a.source, "articles")
	})
}
