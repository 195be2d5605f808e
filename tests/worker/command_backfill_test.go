package worker_test

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/events"
)

const (
	topicOfT    = "shop.public.t"
	askForValue = "`tailrace backfill shop.public.t currency --value TEXT`"
)

var (
	longAgo          = time.Now().Add(-time.Hour)
	euro, dollar     = events.Text("EUR"), events.Text("USD")
	requiredCurrency = events.TextColumn("currency").Default(euro)
	optionalCurrency = events.TextColumn("currency").Nullable().Default(euro)
)

// wantMarks checks that `check` shows one suspect mark for each part, and no other.
func (s *scene) wantMarks(parts ...string) {
	s.t.Helper()
	var marks []string
	for line := range strings.Lines(s.command("check").Want(s.t, 0).Stdout) {
		if strings.HasPrefix(strings.TrimSpace(line), "suspect") {
			marks = append(marks, line)
		}
	}
	holds(s.t, strings.Join(marks, ""), parts...)
	if len(marks) != len(parts) {
		s.t.Errorf("there are %d marks, want %d: %q", len(marks), len(parts), marks)
	}
}

// withOldRows makes the table t with the rows 1 and 2, and no column but its key.
func (s *scene) withOldRows(partitions int32) *events.Table {
	s.t.Helper()
	before := s.source(shapeOf("t"), partitions)
	s.produce(before.Create(rowOf(1)), before.Create(rowOf(2)))
	s.drain(0)
	return before
}

func (s *scene) addByHand(column string) {
	s.t.Helper()
	s.target.exec("ALTER TABLE %s ADD COLUMN %s", s.target.table("t"), either(column, clickHouseColumn(column)))
}

func (s *scene) backfill(arguments ...string) {
	s.t.Helper()
	s.command(append([]string{"backfill", topicOfT}, arguments...)...).Want(s.t, 0)
}

func (s *scene) wantT(rows ...string) {
	s.t.Helper()
	s.wantRows(s.target.table("t"), rows...)
}

func inSecondPartition(record *kgo.Record) *kgo.Record {
	record.Partition = 1
	return record
}

func TestBackfillAsksAndNeedsNoRestart(t *testing.T) {
	s := newScene(t)
	before, after := s.withOldRows(2), shapeOf("t", optionalCurrency)
	late := inSecondPartition(before.Create(rowOf(5)))
	late.Timestamp = longAgo
	s.produce(after.Create(rowOf(3, dollar)), after.Update(rowOf(2, events.Null())))
	s.blocked(askForValue, "--null")
	s.wantT("1", "2")

	w := s.run()
	s.problemOf(w, "t", "older rows")
	s.backfill("currency", "--value", "it's")
	s.catchUp()
	s.produce(late)
	s.catchUp()
	s.stop(w)
	s.wantT("1|it's", "2|NULL", "3|USD", "5|it's")

	s.backfill("currency", "--value", "it's")
	s.command("backfill", topicOfT, "currency", "--value", "GBP").Want(t, exitUsage, "another value")
	s.target.exec("DELETE FROM %s WHERE id = 1", s.target.table("t"))
	s.command("verify", "--repair")
	s.wantT("1|it's", "2|NULL", "3|USD", "5|it's")

	// The stored value serves again when the table is filled anew.
	s.target.exec("DROP TABLE %s", s.target.table("t"))
	s.command("offsets", "reset", topicOfT, "--to", "earliest").Want(t, 0)
	s.drain(0)
	s.wantT("1|it's", "2|NULL", "3|USD", "5|it's")
}

func TestBackfillTakesValuesExactly(t *testing.T) {
	s := newScene(t)
	s.mapTables("t, columns: {email: " + hashing + "}")
	s.source(shapeOf("t"), 1)
	email := events.TextColumn("email")
	columns := []events.Column{
		events.DecimalColumn("total", 30, 2), events.ZonedTimestampColumn("at"), events.BooleanColumn("flag"), events.UUIDColumn("token"),
		events.TextColumn("path"), events.IntegerColumn("sizes").Array(), events.DateColumn("day"), email,
	}
	const token = "00000000-0000-0000-0000-0000000000ff"
	s.produce(shapeOf("t").Create(rowOf(1)), shapeOf("t", columns...).Create(rowOf(2, events.Decimal(1), events.Text("2020-01-01T00:00:00Z"),
		events.Bool(false), events.Text(token), events.Text(""), events.Raw("[]"), events.Int(1), events.Text(private))))
	s.drain(exitBlocked)

	inexact := map[string]string{"total": "1.005", "at": "2024-01-02 03:04:05.1234567+00", "flag": "maybe", "sizes": "[4294967296]"}
	for column, text := range inexact {
		s.command("backfill", topicOfT, column, "--value", text).Want(t, exitUsage, "not exactly a value")
	}
	s.command("backfill", topicOfT, "totl", "--null").Want(t, exitUsage, "no column")
	s.command("backfill", topicOfT, "id", "--null").Want(t, exitUsage, "key")
	s.command("backfill", topicOfT, "total").Want(t, exitUsage, "either --value or --null")
	for _, given := range [][2]string{
		{"total", "1234567890123456789012345678.91"}, {"at", "2024-01-02 03:04:05.5+01"}, {"flag", "true"}, {"token", token},
		{"path", `a\b`}, {"sizes", "[1,2]"}, {"day", "2024-02-29"}, {"email", private},
	} {
		s.backfill(given[0], "--value", given[1])
	}
	s.drain(0)
	s.wantT(
		"1|1234567890123456789012345678.91|2024-01-02 02:04:05.5+00|t|"+token+`|a\b|{1,2}|2024-02-29|`+hashed(private),
		"2|0.01|2020-01-01 00:00:00+00|f|"+token+"||{}|1970-01-02|"+hashed(private))
	lacks(t, s.everythingStored(), private)
}

func TestBackfillFromTheDefault(t *testing.T) {
	s := newScene(t)
	s.config["backfill"] = "default"
	s.withOldRows(1)
	s.produce(shapeOf("t", optionalCurrency).Create(rowOf(3, events.Null())))
	s.command("check").Want(t, 0, "DEFAULT 'EUR'")
	s.drain(0)
	s.wantT("1|EUR", "2|EUR", "3|NULL")

	// Debezium gives the epoch as the default of now().
	stamped := shapeOf("t", optionalCurrency, events.TimestampColumn("at").Default(events.Int(0)))
	s.produce(stamped.Create(rowOf(4, dollar, events.Int(1))))
	s.blocked("no usable default", "tailrace backfill")
	s.backfill("at", "--null")
	s.drain(0)
	s.wantT("1|EUR|NULL", "2|EUR|NULL", "3|NULL|NULL", "4|USD|1970-01-01 00:00:00.000001")
	s.wantMarks("older rows have NULL")
}

func TestBackfillNoneIsSuspectUntilAValueIsGiven(t *testing.T) {
	s := newScene(t)
	s.mapTables("t, backfill: none")
	s.withOldRows(1)
	after := shapeOf("t", optionalCurrency)
	s.produce(after.Create(rowOf(3, dollar)), after.Create(rowOf(4, events.Null())), after.Update(rowOf(2, events.Null())))
	w := s.run()
	s.catchUp()
	s.wantT("1|NULL", "2|NULL", "3|USD", "4|NULL")
	s.wantMarks("older rows have NULL")

	s.backfill("currency", "--value", "EUR")
	s.produce(after.Create(rowOf(5, events.Null())))
	s.catchUp()
	s.stop(w)
	s.wantT("1|EUR", "2|NULL", "3|USD", "4|NULL", "5|NULL")
	s.wantMarks()
}

func TestBackfillOfNullLeavesOlderRows(t *testing.T) {
	s := newScene(t)
	s.withOldRows(1)
	s.produce(shapeOf("t", optionalCurrency).Create(rowOf(3, dollar)))
	s.backfill("currency", "--null")
	s.drain(0)
	s.wantT("1|NULL", "2|NULL", "3|USD")
	s.wantMarks()
}

func TestBackfillIsNotAskedWithoutOlderRows(t *testing.T) {
	s := newScene(t)
	before, after := s.source(shapeOf("t"), 2), shapeOf("t", requiredCurrency)
	late := inSecondPartition(before.Create(rowOf(3)))
	late.Timestamp = longAgo
	s.produce(before.Create(rowOf(1)), before.Delete(rowOf(1)), after.Create(rowOf(2, dollar)))
	s.drain(0)
	s.wantT("2|USD")

	s.produce(late)
	s.blocked(askForValue)
	s.backfill("currency", "--value", "EUR")
	s.drain(0)
	s.wantT("2|USD", "3|EUR")
}

func TestBackfillHasNoWayRound(t *testing.T) {
	inScenes(t, map[string]func(*scene){
		"by hand":      func(s *scene) { s.addByHand("currency text") },
		"with a zero":  func(s *scene) { s.addByHand(either("currency text", "currency String")) },
		"setup":        func(s *scene) { s.command("setup").Want(s.t, 0, askForValue) },
		"evolve false": func(s *scene) { s.config["target.evolve"] = "false" },
	}, func(s *scene, prepare func(*scene)) {
		s.withOldRows(1)
		s.produce(shapeOf("t", requiredCurrency).Create(rowOf(3, events.Text(""))))
		prepare(s)
		s.blocked(askForValue)
		delete(s.config, "target.evolve")
		s.backfill("currency", "--value", "EUR")
		s.drain(0)
		s.wantT("1|EUR", "2|EUR", "3|")
	})
}

func TestBackfillOfATableThatSetupHasCreated(t *testing.T) {
	s := newScene(t)
	s.produce(s.source(shapeOf("t"), 1).Create(rowOf(1)), shapeOf("t", requiredCurrency).Create(rowOf(2, dollar)))
	s.command("setup").Want(t, 0)
	holds(t, finalError(t, s.drain(exitBlocked)), askForValue)
	s.backfill("currency", "--value", "EUR")
	s.drain(0)
	s.wantT("1|EUR", "2|USD")
}

func TestBackfillOfRowsFromBeforeTheFirstStart(t *testing.T) {
	s := newScene(t)
	s.config["kafka.start_from"] = "earliest"
	s.target.create(s.target.table("t"), "name text")
	s.target.insertItem(s.target.table("t"), 1, "a")
	s.produce(s.source(shapeOf("t", events.TextColumn("name").Nullable(), requiredCurrency), 1).Create(rowOf(2, events.Text("b"), dollar)))
	s.blocked(askForValue)
	s.addByHand("currency text")
	s.blocked(askForValue)
	s.backfill("currency", "--value", "EUR")
	s.drain(0)
	s.wantT("1|a|EUR", "2|b|USD")
}

func TestBackfillIsNotAskedOfAColumnAddedWithItsValue(t *testing.T) {
	s := newScene(t)
	s.withOldRows(1)
	s.addByHand("currency text NOT NULL DEFAULT 'EUR'")
	s.produce(shapeOf("t", requiredCurrency).Create(rowOf(3, dollar)))
	s.drain(0)
	s.wantT("1|EUR", "2|EUR", "3|USD")
}

func TestBackfillFromTheDefaultByPrintedStatements(t *testing.T) {
	s := newScene(t)
	s.withOldRows(1)
	s.config["backfill"], s.config["target.evolve"] = "default", "false"
	s.produce(shapeOf("t", requiredCurrency).Create(rowOf(3, dollar)))
	s.blocked("target.evolve is false", "DEFAULT 'EUR'")
	s.command("setup").Want(t, 0, "DEFAULT 'EUR'")
	s.drain(0)
	s.wantT("1|EUR", "2|EUR", "3|USD")
}

func TestBackfillRefusesWhereTheLogCannotShowTheNullsOfEvents(t *testing.T) {
	s := newScene(t)
	s.config["backfill"] = "none"
	s.withOldRows(1)
	after := shapeOf("t", optionalCurrency)
	s.produce(after.Create(rowOf(3, events.Null())), after.Create(rowOf(4, dollar)))
	s.drain(0)
	s.expire(&items{Table: after}, 3)
	s.command("backfill", topicOfT, "currency", "--value", "EUR").Want(t, exitUsage, "the log cannot show", "snapshot")

	s.produce(after.Create(rowOf(5, dollar)))
	s.drain(0)
	s.wantT("1|NULL", "2|NULL", "3|NULL", "4|USD", "5|USD")
	s.wantMarks("older rows have NULL")
}

func TestBackfillIsNotAskedOfARenamedColumn(t *testing.T) {
	s := newScene(t)
	before := s.source(shapeOf("t", events.TextColumn("unit").Nullable().Default(euro)), 1)
	s.produce(before.Create(rowOf(1, events.Null())), before.Create(rowOf(2, dollar)))
	s.drain(0)
	s.produce(shapeOf("t", optionalCurrency).Create(rowOf(3, dollar)))
	remedy := s.blocked("may be a new name")
	lacks(t, remedy, "backfill")
	s.target.exec("%s", pastable.FindString(remedy))
	s.drain(0)
	s.wantT("1|NULL", "2|USD", "3|USD")
}
