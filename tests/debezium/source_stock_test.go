package debezium_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

func createStock(name string) string {
	return "CREATE TABLE " + name + " (id int PRIMARY KEY, n int DEFAULT 7, name text NOT NULL);"
}

// fillStock inserts 20 rows, whose n is ten times their id.
func fillStock(name string) string {
	rows := make([]string, 20)
	for i := range rows {
		rows[i] = fmt.Sprintf("(%d, %[1]d0, '%s%[1]d')", i+1, private)
	}
	return "INSERT INTO " + name + " VALUES " + strings.Join(rows, ", ") + ";"
}

// A loss is a way for a table to differ from its source. It has what `verify --source` finds, what --repair then reports, and
// what is left for --repair --yes.
type loss struct{ table, statements, found, repaired, forced string }

const newColumn = "ADD fee int NOT NULL DEFAULT 5"

var commonLosses = []loss{
	{table: "lost", found: "differs, 3 extra", repaired: "repaired, 3 extra, 3 repaired"},
	{table: "edited", found: "differs, 1 different, 1 extra", repaired: "repaired, 1 different, 1 extra, 2 repaired"},
	{
		table: "nulled", statements: "UPDATE nulled SET n = NULL WHERE id <= 4; INSERT INTO nulled VALUES (21, NULL, 'new'), (22, 7, 'new')",
		found: "differs, 5 different", repaired: "repaired, 5 different, 5 repaired",
	},
	{
		table: "truncated", statements: "TRUNCATE truncated; INSERT INTO truncated VALUES (1, 1, 'again'), (21, 1, 'new')",
		found: "differs, 19 extra", repaired: "differs, 19 extra", forced: "repaired, 19 extra, 19 repaired",
	},
	{ // Without source.connector, nothing shows that the connector does not hide the column.
		table: "widened_silently", statements: "ALTER TABLE widened_silently " + newColumn,
		found: "differs, lacks fee", repaired: "differs, lacks fee", forced: "repaired, 20 different, 20 repaired",
	},
	{ // The worker blocks at the event.
		table: "widened", statements: "ALTER TABLE widened " + newColumn + "; UPDATE widened SET fee = 6 WHERE id = 1",
		found: "differs, lacks fee", repaired: "repaired, 19 different, 19 repaired",
	},
}

func TestStockDebeziumOnPostgresIsRepaired(t *testing.T) {
	t.Parallel()
	const rewrite = " ALTER n TYPE bigint USING n * 100"
	testStockSource(t, newStockPostgres, loss{
		table: "rewritten_silently", statements: "ALTER TABLE rewritten_silently" + rewrite,
		found: "differs, 20 different", repaired: "repaired, 20 different, 20 repaired",
	}, loss{
		table: "rewritten", statements: "ALTER TABLE rewritten" + rewrite + "; UPDATE rewritten SET name = 'later' WHERE id = 1",
		found: "differs, 19 different", repaired: "repaired, 19 different, 19 repaired",
	})
}

// MySQL has no USING. Its change of type rewrites rows by cutting their values to fit.
func TestStockDebeziumOnMySQLIsRepaired(t *testing.T) {
	t.Parallel()
	testStockSource(t, newStockMySQL, loss{
		table: "rewritten", statements: "SET sql_mode = ''; ALTER TABLE rewritten MODIFY n tinyint; SET sql_mode = DEFAULT",
		found: "differs, 8 different", repaired: "repaired, 8 different, 8 repaired",
	})
}

// stockScene is a source with a table for each loss, and its replicas. Their workers do not know the source, and so heal nothing.
type stockScene struct {
	*stockSource
	losses   []loss
	replicas []replica
}

func testStockSource(t *testing.T, newSource func(*testing.T, string) *stockSource, ownLosses ...loss) {
	s := &stockScene{losses: slices.Concat(commonLosses, ownLosses)}
	setup := "CREATE TABLE traffic (id serial PRIMARY KEY);" + createStock("healed")
	for _, l := range s.losses {
		setup += createStock(l.table)
	}
	s.stockSource = newSource(t, setup+fillStock("lost"))
	s.catchUp(t)
	s.LoseLog(t, func() { s.exec(t, "DELETE FROM lost WHERE id <= 3; UPDATE lost SET n = 0 WHERE id = 4") })
	s.WaitStreaming(t)
	s.exec(t, fillStock("healed")+"ALTER TABLE healed "+newColumn+"; UPDATE healed SET fee = 6 WHERE id = 1")
	var topics []string
	for _, l := range s.losses {
		if l.table != "lost" {
			s.exec(t, fillStock(l.table)+l.statements)
		}
		topics = append(topics, s.topic(l.table))
	}
	s.catchUp(t)
	s.replicas = newReplicas(t, topics...)
	for _, r := range s.replicas {
		if r.kind == postgres {
			r.config["target.table"] = "public.{table}"
		}
		worker := harness.Run(t, r.config)
		defer func() { wantNoValue(t, worker.Log(t)) }()
		harness.Eventually(t, func() error { return s.wantOnlyBlockedRecord(t, r, topics) })
	}
	if s.postgres != nil { // While one slot is behind, slots prove nothing.
		s.exec(t, "SELECT pg_create_logical_replication_slot('unused', 'pgoutput')")
	}

	// Each step has one way to prove that the connector has caught up, and builds on the last.
	_ = t.Run("a later event", s.repairEachLoss) &&
		t.Run("source.connector, and nothing is written", s.readWithoutWriting) &&
		t.Run("no proof", s.repairNothingUnproven) &&
		(s.postgres == nil || t.Run("the slot", s.proveBySlot)) &&
		t.Run("a heartbeat", s.proveByHeartbeat)
}

func wantNoValue(t *testing.T, output string) {
	t.Helper()
	if strings.Contains(output, private) {
		t.Errorf("a row's value has been printed:\n%s", output)
	}
}

// wantOnlyBlockedRecord returns nil once all is applied but the update of the widened table.
func (s *stockScene) wantOnlyBlockedRecord(t *testing.T, r replica, topics []string) error {
	left := -r.stored(t)
	for _, end := range r.broker.EndOffsets(t, topics...) {
		left += end
	}
	if left != 1 {
		return fmt.Errorf("%s: %d records are not applied", r.kind, left)
	}
	return nil
}

// editByHand changes one row of a table in the target, and adds one.
func (r replica) editByHand(t *testing.T, table string) {
	if r.kind == postgres {
		r.exec(t, "UPDATE "+table+" SET name = 'by hand' WHERE id = 2")
	} else {
		r.exec(t, "ALTER TABLE "+table+" UPDATE name = 'by hand' WHERE id = 2 SETTINGS mutations_sync = 1")
	}
	r.exec(t, fmt.Sprintf("INSERT INTO %s (id, name) VALUES (%d, 'by hand')", table, 100+handEdits.Add(1)))
}

// handEdits gives each added row a new key, since on ClickHouse an earlier repair's delete would outrank it.
var handEdits atomic.Int32

// keepWriting lasts until the test ends.
func (s *stockScene) keepWriting(t *testing.T) {
	repeat(t, func() error {
		time.Sleep(100 * time.Millisecond) // the rate of the traffic
		return s.try("INSERT INTO traffic VALUES (DEFAULT)")
	})
}

func (s *stockScene) repairEachLoss(t *testing.T) {
	s.keepWriting(t)
	found, repaired, forced, equal := findings{}, findings{}, findings{}, findings{}
	force := []string{"--repair", "--yes"}
	for _, l := range s.losses {
		found[l.table], repaired[l.table], equal[l.table] = l.found, l.repaired, "equal"
		if l.forced != "" {
			forced[l.table], force = l.forced, append(force, s.topic(l.table))
		}
	}
	onEach(t, s.replicas, func(t *testing.T, r replica) {
		r = r.withSource(s.reader, "")
		r.editByHand(t, "edited")
		r.wantFindings(t, 1, found)
		for table := range found {
			if s.compare(t, r.target, table) == nil {
				t.Errorf("%s is equal before its repair", table)
			}
		}
		r.wantFindings(t, 1, repaired, "--repair")
		r.wantFindings(t, 0, forced, force...)
		for table := range found {
			harness.Must(t, s.compare(t, r.target, table))
		}
		r.wantFindings(t, 0, equal)
	})
}

// readWithoutWriting gives one target a login that could write, since the other's would only be refused.
func (s *stockScene) readWithoutWriting(t *testing.T) {
	s.catchUp(t)
	writes, logins := s.watchWrites(t), map[string]string{postgres: s.owner, clickHouse: s.reader}
	onEach(t, newReplicas(t, s.topic("healed")), func(t *testing.T, r replica) {
		r = r.withSource(logins[r.kind], s.URL())
		if r.kind == postgres {
			r.config["target.table"] = "public.{table}"
		}
		wantNoValue(t, harness.Drain(t, r.config).Log(t))
		harness.Must(t, s.compare(t, r.target, "healed"))
		r.editByHand(t, "healed")
		r.wantFindings(t, 1, findings{"healed": "differs, 1 different, 1 extra"}, "--idle")
		r.wantFindings(t, 0, findings{"healed": "repaired, 1 different, 1 extra, 2 repaired"}, "--repair")
		harness.Must(t, s.compare(t, r.target, "healed"))
		if check := harness.Command(t, r.config, "check"); !strings.Contains(check.Stdout, "replace.null.with.default") {
			t.Errorf("check has not looked upstream:\n%s%s", check.Stdout, check.Stderr)
		}
	})
	if written := writes(); len(written) > 0 {
		t.Errorf("the source has been written to: %q", written)
	}
	s.exec(t, "INSERT INTO traffic VALUES (DEFAULT)")
	if len(writes()) == 0 {
		t.Error("a write goes unnoticed")
	}
}

// repairNothingUnproven has changes on their way that look like a missing, a different and an extra row.
func (s *stockScene) repairNothingUnproven(t *testing.T) {
	s.Pause(t)
	s.exec(t, "INSERT INTO edited VALUES (21, 0, 'late'); UPDATE edited SET name = 'late' WHERE id = 3; DELETE FROM edited WHERE id = 4")
	want := findings{"edited": "unverified, 3 unconfirmed"}
	onEach(t, s.replicas, func(t *testing.T, r replica) {
		r.withSource(s.reader, s.URL()).wantFindings(t, exitBlocked, want, "--repair", s.topic("edited"))
		r.withSource(s.reader, "").wantFindings(t, exitBlocked, want, "--repair", s.topic("edited"))
		if r.count(t, "edited WHERE id <= 20 AND name <> 'late'") != 20 || r.count(t, "edited") != 20 {
			t.Error("the table has been changed")
		}
	})
	s.Resume(t)
	s.catchUp(t)
}

// repairWithoutEvents has no source.connector either.
func (s *stockScene) repairWithoutEvents(t *testing.T) {
	onEach(t, s.replicas, func(t *testing.T, r replica) {
		r.editByHand(t, "edited")
		want := findings{"edited": "repaired, 1 different, 1 extra, 2 repaired"}
		r.withSource(s.reader, "").wantFindings(t, 0, want, "--repair", s.topic("edited"))
		harness.Must(t, s.compare(t, r.target, "edited"))
	})
}

// proveBySlot has the traffic move the slot, and sends its events to a topic that nothing links with the connector.
func (s *stockScene) proveBySlot(t *testing.T) {
	s.exec(t, "SELECT pg_drop_replication_slot('unused')")
	s.Reconfigure(t, map[string]string{
		"transforms": "aside", "transforms.aside.type": "org.apache.kafka.connect.transforms.RegexRouter",
		"transforms.aside.regex": ".*traffic", "transforms.aside.replacement": harness.UniqueName("aside"),
	})
	s.catchUp(t)
	s.keepWriting(t)
	s.repairWithoutEvents(t)
	s.exec(t, "SELECT pg_create_logical_replication_slot('unused', 'pgoutput')")
}

func (s *stockScene) proveByHeartbeat(t *testing.T) {
	// An idle MySQL connector sends a heartbeat only when its server does, which is every 48 seconds by default.
	s.Reconfigure(t, map[string]string{"heartbeat.interval.ms": "300", "connect.keep.alive.interval.ms": "5000"})
	s.catchUp(t)
	s.repairWithoutEvents(t)
}
