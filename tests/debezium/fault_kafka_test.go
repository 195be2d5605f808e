package debezium_test

import (
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/events"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

const notePartitions = 2

// notes is a table of made-up events, for tests of the broker's behaviour. Its source holds the rows to expect.
type notes struct {
	table  *events.Table
	source *pgtest.Database
	replica
}

func newNotes(t *testing.T, broker *harness.Broker) *notes {
	t.Helper()
	table := events.NewTable(harness.UniqueName("made_up")+".public.notes", []string{"id"},
		events.BigintColumn("id"), events.TextColumn("body"))
	broker.CreateTopic(t, table.Topic(), notePartitions)
	n := &notes{table: table, source: pgtest.NewDatabase(t), replica: newPostgres(t).follow(broker, table.Topic())}
	n.source.Exec(t, table.CreateSQL(table.Name()))
	return n
}

// events returns the events that set the body of the notes first to last.
func (n *notes) events(first, last int64, body string) (records []*kgo.Record) {
	for id := first; id <= last; id++ {
		record := n.table.Update(events.Row{events.Int(id), events.Text(body)})
		record.Partition = int32(id % notePartitions)
		records = append(records, record)
	}
	return records
}

// write is like events, and makes the same change in the source.
func (n *notes) write(t *testing.T, first, last int64, body string) []*kgo.Record {
	t.Helper()
	n.source.Exec(t, `INSERT INTO notes SELECT generate_series($1::bigint, $2), $3
		ON CONFLICT (id) DO UPDATE SET body = excluded.body`, first, last, body)
	return n.events(first, last, body)
}

func TestWorkerWaitsForRestartedBroker(t *testing.T) {
	t.Parallel()
	broker, server := harness.NewKafka(t)
	n := newNotes(t, broker)
	replicated := func() error { return n.compare(t, n.source, "notes") }
	worker := harness.Run(t, n.config)
	broker.Produce(t, n.write(t, 1, 100, "before")...)
	harness.Eventually(t, replicated)

	server.Stop()
	worker.WaitLog(t, "waiting")
	if err := server.Restart(t.Context()); err != nil {
		t.Fatal(err)
	}
	broker.Produce(t, n.write(t, 51, 150, "after")...)
	harness.Eventually(t, replicated)

	worker.Signal(t, syscall.SIGTERM)
	worker.WantExit(t, 0)
	n.wantAtEnd(t, n.table.Topic())
}

func TestOnlyCommittedTransactionsAreApplied(t *testing.T) {
	t.Parallel()
	broker := harness.Kafka(t)
	n := newNotes(t, broker)
	producer := broker.Client(t, kgo.TransactionalID(harness.UniqueName("producer")))
	transact := func(end kgo.TransactionEndTry, records []*kgo.Record) {
		t.Helper()
		if err := producer.BeginTransaction(); err != nil {
			t.Fatal(err)
		}
		if err := producer.ProduceSync(t.Context(), records...).FirstErr(); err != nil {
			t.Fatal(err)
		}
		if err := producer.EndTransaction(t.Context(), end); err != nil {
			t.Fatal(err)
		}
		broker.WaitStable(t, n.table.Topic())
	}
	// Each drain ends on a transaction's marker, which is not a record and has to be passed all the same.
	drain := func() {
		t.Helper()
		n.drainAndCompare(t, n.source, "notes")
		n.wantAtEnd(t, n.table.Topic())
	}

	transact(kgo.TryCommit, n.write(t, 1, 20, "first"))
	transact(kgo.TryAbort, n.events(11, 30, "aborted"))
	transact(kgo.TryCommit, n.write(t, 16, 25, "second"))
	drain()

	transact(kgo.TryAbort, n.events(1, 40, "aborted")) // This drain has no row to write at all.
	drain()
}
