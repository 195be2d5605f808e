package worker_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/events"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

// compared is one topic in the report of `verify --source --json`.
type compared struct {
	Verdict                                          string
	Problem                                          struct{ Cause, Remedy string }
	Missing, Different, Extra, Unconfirmed, Repaired int
	SourceRows                                       int            `json:"source_rows"`
	DifferentColumns                                 map[string]int `json:"different_columns"`
	MissingColumns                                   []string       `json:"missing_columns"`
	Notes                                            []string
}

func (c compared) String() string {
	return fmt.Sprintf("%s: %d missing, %d different, %d extra, %d unconfirmed, %d repaired",
		c.Verdict, c.Missing, c.Different, c.Extra, c.Unconfirmed, c.Repaired)
}

func onlyCompared(t *testing.T, result harness.Result) compared {
	t.Helper()
	var report struct{ Topics []compared }
	must(t, json.Unmarshal([]byte(result.Stdout), &report))
	if len(report.Topics) != 1 {
		t.Fatalf("the report has %d topics, want 1:\n%s", len(report.Topics), result.Stdout)
	}
	return report.Topics[0]
}

// compare runs `verify --source --idle`, and checks its counts.
func (s *healScene) compare(exitCode int, want string, arguments ...string) compared {
	s.t.Helper()
	result := s.command(append([]string{"verify", "--source", "--idle", "--json"}, arguments...)...).Want(s.t, exitCode)
	found := onlyCompared(s.t, result)
	if found.String() != want {
		s.t.Fatalf("got  %s\nwant %s\n%s", found, want, result.Stdout)
	}
	return found
}

const allEqual = "equal: 0 missing, 0 different, 0 extra, 0 unconfirmed, 0 repaired"

// replicated returns a table of documents that workers have written.
func (s *healScene) replicated(rows int64, partitions int32) *events.Table {
	s.t.Helper()
	table := s.documents("docs", partitions)
	s.fill(table, 1, rows)
	s.drain(0)
	return table
}

// loseChanges changes the source without any event: one row is new, two differ and three are gone.
func (s *healScene) loseChanges() {
	s.upstream.exec(`INSERT INTO docs VALUES (1000000, 0, NULL); UPDATE docs SET n = 7 WHERE id IN (4, 5);
		UPDATE docs SET body = NULL WHERE id = 5; DELETE FROM docs WHERE id <= 3`)
}

const (
	lostChanges     = "differs: 1 missing, 2 different, 3 extra, 0 unconfirmed, 0 repaired"
	repairedChanges = "repaired: 1 missing, 2 different, 3 extra, 0 unconfirmed, 6 repaired"
)

func TestSourceComparisonFindsWhatTheTopicLacks(t *testing.T) {
	s := newHealScene(t)
	table := s.replicated(200, 2)
	equal(t, "rows", s.compare(0, allEqual).SourceRows, 200)

	s.loseChanges()
	s.command("verify").Want(t, 0, ": equal")
	before := s.target.rows(s.target.table("docs"))
	if found := s.compare(1, lostChanges); !maps.Equal(found.DifferentColumns, map[string]int{"n": 2, "body": 1}) {
		t.Errorf("the different columns are %v", found.DifferentColumns)
	}
	s.command("verify", "--source", "--idle", "--keys").Want(t, 1, "source: database ",
		"198 rows of public.docs compared in 3 columns, up to ",
		`id="1000000": missing`, `id="5": different in ["n" "body"]`, `id="3": extra`, "compared for the group", "comparing, ")
	s.wantRows(s.target.table("docs"), before...)

	s.compare(0, repairedChanges, "--repair")
	s.wantSource("docs")
	s.command("verify", "--repair") // the topic's older records must not undo it
	s.wantSource("docs")

	// Every later record outranks the repair.
	s.produce(s.commit("UPDATE docs SET n = 8 WHERE id IN (4, 1000000); DELETE FROM docs WHERE id = 5; "+insertDocuments(table, 1, 1),
		table.Update(touched(4, 8)), table.Update(touched(1000000, 8)), table.Delete(documentRow(5, 0)), table.Create(documentRow(1, 0)))...)
	s.drain(0)
	s.wantSource("docs")
}

func TestSourceRepairRevivesARowThatAWrongDeleteRemoved(t *testing.T) {
	s := newHealScene(t)
	table := s.replicated(5, 1)
	s.produce(s.commit("SELECT", table.Delete(documentRow(2, 0)))...)
	s.drain(0)
	s.compare(0, "repaired: 1 missing, 0 different, 0 extra, 0 unconfirmed, 1 repaired", "--repair")
	s.wantSource("docs")
}

func TestSourceComparisonGoesThroughTheMapping(t *testing.T) {
	t.Parallel()
	t.Run("hidden columns", func(t *testing.T) {
		s := newHealScene(t)
		s.mapTables("docs, " + hidingColumns)
		s.replicated(20, 1)
		s.loseChanges()
		s.compare(0, "repaired: 1 missing, 1 different, 3 extra, 0 unconfirmed, 5 repaired", "--repair")
		s.upstream.exec("UPDATE docs SET body = '%s' WHERE body IS NULL", private)
		s.command("verify", "--source", "--idle", "--repair", "--keys").Want(t, 0, `different in ["digest"]; repaired`)
		s.wantHashed("docs")
		lacks(t, s.everythingStored(), private)
	})
	t.Run("soft deletes and added columns", func(t *testing.T) {
		s := newHealScene(t)
		s.mapTables("docs, deletes: soft, columns: {at: {from: $offset}, op: {from: $op}}")
		s.replicated(7, 1)
		s.compare(0, allEqual)
		s.loseChanges()
		s.compare(0, repairedChanges, "--repair")
		s.wantSelected("docs", "id, n, at, op, CAST(_deleted AS int) AS gone",
			"1|0|0|c|1", "2|0|1|c|1", "3|0|2|c|1", "4|7|-1|r|0", "5|7|-1|r|0",
			"6|0|5|c|0", "7|0|6|c|0", "1000000|0|-1|r|0")
		s.compare(0, allEqual)
	})
	t.Run("ignored deletes", func(t *testing.T) {
		s := newHealScene(t)
		s.mapTables("docs, deletes: ignore")
		s.replicated(5, 1)
		s.loseChanges()
		s.compare(0, "repaired: 1 missing, 2 different, 0 extra, 0 unconfirmed, 3 repaired", "--repair", "--yes")
		s.wantSelected("docs", "id, n", "1|0", "2|0", "3|0", "4|7", "5|7", "1000000|0")
	})
}

func TestSourceDifferenceNeedsTheConnectorToHavePassed(t *testing.T) {
	s := newHealScene(t)
	delete(s.config, "source.connector")
	s.replicated(10, 1)
	s.loseChanges()
	repair := []string{"verify", "--source", "--repair", "--json"}
	found := onlyCompared(t, s.command(append(repair, "--wait", "1s")...).Want(t, exitBlocked))
	equal(t, "the result", found.String(), "unverified: 0 missing, 0 different, 0 extra, 6 unconfirmed, 0 repaired")
	equal(t, "rows", len(s.target.rows(s.target.table("docs"))), 10)

	// Later events of another table are proof.
	other := s.documents("other", 1)
	command := harness.Start(t, nil, append(repair, "shop.public.docs", "-c", s.config.Write(t))...)
	id := int64(0)
	harness.Eventually(t, func() error {
		id++
		s.fill(other, id, id)
		if command.Running() {
			return fmt.Errorf("%s is still waiting", command)
		}
		return nil
	})
	equal(t, "the result", onlyCompared(t, command.Result(t).Want(t, 0)).String(), repairedChanges)
	s.wantSource("docs")
}

// A heartbeat's query makes such transactions.
func TestTransactionsWithoutRowsDoNotHideThatAConnectorIsIdle(t *testing.T) {
	s := newHealScene(t)
	s.replicated(10, 1)
	s.loseChanges()
	log := events.NewLog("shop")
	s.broker.CreateTopic(t, log.Topic(), 1)
	command := harness.Start(t, nil, "verify", "--source", "--json", "--wait", "30s", "-c", s.config.Write(t))
	harness.Eventually(t, func() error {
		s.produce(log.Commit()...)
		if command.Running() {
			return fmt.Errorf("%s is still waiting", command)
		}
		return nil
	})
	equal(t, "the result", onlyCompared(t, command.Result(t).Want(t, exitDiffers)).String(), lostChanges)
}

func TestSourceComparisonLeavesRowsToTheirRecords(t *testing.T) {
	s := newHealScene(t)
	table := s.replicated(10, 1)
	s.produce(s.commit("UPDATE docs SET n = 1 WHERE id = 9; DELETE FROM docs WHERE id = 10; "+insertDocuments(table, 11, 11),
		table.Update(touched(9, 1)), table.Delete(documentRow(10, 0)), table.Create(documentRow(11, 0)))...)
	s.loseChanges()
	found := s.compare(exitBlocked, "unverified: 1 missing, 2 different, 3 extra, 3 unconfirmed, 6 repaired", "--repair")
	holds(t, found.Problem.Cause, "no worker has applied")
	s.wantSelected("docs", "id, n", "4|7", "5|7", "6|0", "7|0", "8|0", "9|0", "10|0", "1000000|0")
	s.drain(0)
	s.wantSource("docs")
}

func TestSourceComparisonDoesNotRelyOnARecordThatIsSkipped(t *testing.T) {
	s := newHealScene(t)
	table := s.replicated(10, 1)
	s.upstream.exec("UPDATE docs SET n = 1 WHERE id = 1")
	s.produce(s.commit("UPDATE docs SET n = 1 WHERE id = 9", table.Update(documentRow(9, 1)))...)
	config, hold := s.holdingRepair()
	command := harness.Start(t, nil, "verify", "--source", "--idle", "--repair", "-c", config.Write(t))
	hold.await(t)
	s.command("offsets", "skip", table.Topic()+":0:10").Want(t, 0)
	hold.release()
	command.Result(t).Want(t, exitBlocked, "rows that differed relied on them")
}

// The repair's write is held until a worker has applied a newer change to the same rows.
func TestSourceRepairNeverOverwritesANewerChange(t *testing.T) {
	s := newHealScene(t)
	table := s.replicated(10, 1)
	s.upstream.exec("UPDATE docs SET n = 1 WHERE id <= 3; INSERT INTO docs VALUES (11, 1, NULL)")
	config, hold := s.holdingRepair()
	command := harness.Start(t, nil, "verify", "--source", "--idle", "--repair", "-c", config.Write(t))
	hold.await(t)
	s.produce(s.commit("UPDATE docs SET n = 2 WHERE id = 1; DELETE FROM docs WHERE id IN (2, 11)",
		table.Update(documentRow(1, 2)), table.Delete(documentRow(2, 0)), table.Delete(documentRow(11, 0)))...)
	s.drain(0)
	hold.release()
	command.Result(t).Want(t, 0, "0 missing, 1 different, 0 extra; 1 repaired")
	s.wantSource("docs")
}

func TestSourceRepairKeepsAMarkWhoseCauseComesAgain(t *testing.T) {
	s := newHealScene(t)
	insertNull := s.replacingNulls()
	config, hold := s.holdingRepair()
	delete(s.config, "source.url")
	delete(s.config, "source.connector")
	s.produce(insertNull(1)...)
	s.run()
	s.catchUp()
	command := harness.Start(t, nil, "verify", "--source", "--idle", "--repair", "-c", config.Write(t))
	hold.await(t)
	s.produce(insertNull(2)...)
	s.catchUp()
	hold.release()
	command.Result(t).Want(t, exitBlocked, "1 repaired", "suspect again")
	s.wantMark("replace.null.with.default=false")
}

// repairHold passes requests on to the target, until one names a kind of note.
type repairHold struct {
	note      string
	server    io.Writer
	isReached *atomic.Bool
	released  context.Context
	release   context.CancelFunc
}

func (h repairHold) Write(request []byte) (int, error) {
	if bytes.Contains(request, []byte(h.note)) {
		h.isReached.Store(true)
		<-h.released.Done()
	}
	return h.server.Write(request)
}

func (h repairHold) await(t *testing.T) {
	t.Helper()
	harness.Eventually(t, func() error {
		if !h.isReached.Load() {
			return errors.New("the repair has not reached the hold")
		}
		return nil
	})
}

// holdingRepair holds a repair when it records itself. That is its last step before it writes rows.
func (s *healScene) holdingRepair() (harness.Config, repairHold) { return s.holdingAt("source_repair") }

// holdingAt returns a config whose connections to the target pass through a hold.
func (s *healScene) holdingAt(note string) (harness.Config, repairHold) {
	hold := repairHold{note: note, isReached: &atomic.Bool{}}
	hold.released, hold.release = context.WithCancel(s.t.Context())
	_, address := s.target.proxied(relayAll)
	address.Host = harness.NewProxy(s.t, address.Host, func(client, server net.Conn) {
		go relayAll(repairHold{note, server, hold.isReached, hold.released, nil}, client)
		relayAll(client, server)
	}).Address
	config := maps.Clone(s.config)
	config["target.url"] = strconv.Quote(address.String())
	return config, hold
}

func TestLimitsOfMemoryAndSpillDoNotChangeARepair(t *testing.T) {
	s := newHealScene(t)
	table := s.replicated(10, 1)
	s.config["memory"], s.config["spill.limit"], s.config["source.rate"] = "64MiB", "1MiB", "0"
	s.upstream.exec("%s", insertDocuments(table, 11, 70_000))
	s.compare(0, "repaired: 69990 missing, 0 different, 0 extra, 0 unconfirmed, 69990 repaired", "--repair")
	s.upstream.exec("DELETE FROM docs WHERE id %% 1000 = 0")
	s.compare(0, "repaired: 0 missing, 0 different, 70 extra, 0 unconfirmed, 70 repaired", "--repair")
	s.wantSource("docs")
}

func TestSourceRepairAsksBeforeALargeDelete(t *testing.T) {
	s := newHealScene(t)
	s.replicated(300, 1)
	s.upstream.exec("DELETE FROM docs WHERE id > 199; UPDATE docs SET n = 1 WHERE id = 1")
	before := s.target.rows(s.target.table("docs"))
	found := s.compare(1, "differs: 0 missing, 1 different, 101 extra, 0 unconfirmed, 0 repaired", "--repair")
	holds(t, found.Problem.Cause+found.Problem.Remedy, "delete 101 of the table's 300 rows", "--repair --yes shop.public.docs")
	s.wantRows(s.target.table("docs"), before...)
	s.compare(0, "repaired: 0 missing, 1 different, 101 extra, 0 unconfirmed, 102 repaired", "--repair", "--yes")
	s.wantSource("docs")
}

func TestSourceRepairIsTheWayOutOfALostLog(t *testing.T) {
	t.Parallel()
	for name, applied := range map[string]int64{"a first load": 0, "a retention gap": 10} {
		t.Run(name, func(t *testing.T) {
			s := newHealScene(t)
			table := s.documents("docs", 1)
			if applied > 0 {
				s.fill(table, 1, applied)
				s.drain(0)
			}
			s.fill(table, applied+1, 30)
			s.expire(&items{Table: table}, 28)
			holds(t, s.drain(exitBlocked), "tailrace verify --source --repair shop.public.docs")
			s.run()
			harness.Eventually(t, func() error {
				if !strings.Contains(s.command("status", "--json").Stdout, `"workers": 1`) {
					return errors.New("the worker has not joined")
				}
				return nil
			})
			s.command("verify", "--source", "--idle", "--repair").Want(t, 0)
			s.wantSource("docs")
			s.produce(s.commit("UPDATE docs SET n = 1 WHERE id = 20", table.Update(touched(20, 1)))...)
			s.catchUp()
			s.wantSource("docs")
			s.wantNoMark()
		})
	}
}

func TestPostgresSourceRepairFreesAStaleUniqueValue(t *testing.T) {
	t.Parallel()
	s := newHealSceneOn(newSceneOn(t, newPostgres(t)))
	table := s.replicated(10, 1)
	s.target.exec("CREATE UNIQUE INDEX ON docs (body)")
	// Without events, row 1 goes, and row 2 takes the value of row 3. Then a new row takes the value of row 1.
	s.upstream.exec(`DELETE FROM docs WHERE id = 1; UPDATE docs SET body = '%s3' WHERE id = 2;
		UPDATE docs SET body = NULL WHERE id = 3`, private)
	s.produce(s.commit(fmt.Sprintf("INSERT INTO docs VALUES (11, 0, '%s')", itemName(1)),
		table.Create(events.Row{events.Int(11), events.Int(0), events.Text(itemName(1))}))...)
	s.run()
	holds(t, s.waitProblem(harness.Partition{Topic: table.Topic()}, true), "tailrace verify --source --repair shop.public.docs")
	s.compare(0, "repaired: 0 missing, 2 different, 1 extra, 0 unconfirmed, 3 repaired", "--repair")
	s.wantSource("docs")
}

func TestSourceRepairAddsAColumnOnlyIfItIsNotHidden(t *testing.T) {
	s := newHealScene(t)
	table := s.replicated(5, 1)
	s.upstream.exec("ALTER TABLE docs ADD tier int NOT NULL DEFAULT 3")
	s.settings.Store("column.exclude.list", `public\.docs\.tier`)
	holds(t, strings.Join(s.compare(0, allEqual, "--repair").Notes, "\n"), `"tier" was not compared`)

	delete(s.config, "source.connector")
	const lacking = "differs: 0 missing, 0 different, 0 extra, 0 unconfirmed, 0 repaired"
	if found := s.compare(1, lacking, "--repair"); !slices.Equal(found.MissingColumns, []string{"tier"}) {
		t.Errorf("the missing columns are %q", found.MissingColumns)
	}
	s.compare(0, "repaired: 0 missing, 5 different, 0 extra, 0 unconfirmed, 5 repaired", "--repair", "--yes")
	s.compare(0, allEqual)
	s.wantNoMark()

	wider := table.Altered([]string{"id"}, append(slices.Clone(documentColumns), events.IntegerColumn("tier").Default(events.Int(3)))...)
	s.produce(s.commit("UPDATE docs SET tier = 4 WHERE id = 1", wider.Update(append(documentRow(1, 0), events.Int(4))))...)
	s.drain(0)
	s.wantSource("docs")
}

func TestSourceRepairStopsWhereItCouldDoHarm(t *testing.T) {
	s := newHealScene(t)
	s.replicated(10, 1)
	s.loseChanges()
	before := s.target.rows(s.target.table("docs"))

	s.settings.Store("transforms", "filter")
	holds(t, s.compare(1, lostChanges, "--repair").Problem.Remedy, "--yes")
	s.settings.Delete("transforms")

	own := s.config["source.url"]
	other := newPostgres(t)
	other.exec("CREATE TABLE docs (id bigint PRIMARY KEY, n int, body text)")
	s.config["source.url"] = strconv.Quote(other.address())
	s.command("verify", "--source", "--idle", "--repair", "--yes").Want(t, exitBlocked, "the events come from the database")

	s.config["source.url"] = own
	s.isAway.Store(true)
	s.command("verify", "--source", "--repair").Want(t, exitUnreachable, "source")
	s.wantRows(s.target.table("docs"), before...)

	s.upstream.exec("ALTER TABLE docs ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON docs USING (id = 4)")
	s.config["source.url"] = strconv.Quote(harness.ReaderURL(t, s.upstream.Database))
	found := s.compare(exitBlocked, "unverified: 0 missing, 1 different, 0 extra, 0 unconfirmed, 1 repaired", "--repair", "--yes")
	holds(t, found.Problem.Cause, "row security")

	delete(s.config, "source.url")
	delete(s.config, "source.connector")
	s.command("verify", "--source").Want(t, exitUsage, "no source.url")
	s.command("verify", "--yes").Want(t, exitUsage, "add --source")
}

func TestSourceValueThatTheTableCannotHoldIsReported(t *testing.T) {
	s := newHealScene(t)
	s.replicated(5, 1)
	s.upstream.exec("ALTER TABLE docs ALTER n TYPE bigint; UPDATE docs SET n = 1 + (id - 1) * 5000000000 WHERE id <= 2")
	s.config["target.evolve"] = "false"
	found := s.compare(1, "differs: 0 missing, 2 different, 0 extra, 0 unconfirmed, 1 repaired", "--repair")
	holds(t, found.Problem.Cause, `column "n"`, "out of range")
	s.paste(found.Problem.Remedy)
	s.compare(0, "repaired: 0 missing, 1 different, 0 extra, 0 unconfirmed, 1 repaired", "--repair")
	s.wantSource("docs")

	delete(s.config, "target.evolve")
	s.upstream.exec("ALTER TABLE docs ALTER n TYPE numeric(24,2); UPDATE docs SET n = 0.25 WHERE id = 3")
	found = s.compare(0, "repaired: 0 missing, 1 different, 0 extra, 0 unconfirmed, 1 repaired", "--repair")
	holds(t, strings.Join(found.Notes, "\n"), `"n" was widened`)
	s.wantSource("docs")
}

func TestSourceKeysOfOtherSpellingsAreNotExtra(t *testing.T) {
	s := newHealScene(t)
	table := s.source(events.NewTable("shop.public.prices", []string{"code", "amount"},
		events.TextColumn("code"), events.DecimalColumn("amount", 6, 2), events.IntegerColumn("n")), 1)
	s.upstream.exec("%s", table.CreateSQL(table.Name()))
	if !onClickHouse {
		s.target.exec("CREATE TABLE prices (code char(4), amount numeric(9,4), n int, PRIMARY KEY (code, amount))")
	}
	const prices = "INSERT INTO prices SELECT 'a', id / 100.0, 0 FROM generate_series(100, 110) id"
	s.produce(s.commit(prices, eachID(100, 110, func(id int64) *kgo.Record {
		return table.Create(events.Row{events.Text("a"), events.Decimal(id), events.Int(0)})
	})...)...)
	s.drain(0)
	s.upstream.exec("DELETE FROM prices WHERE amount = 1.1")
	s.compare(0, "repaired: 0 missing, 0 different, 1 extra, 0 unconfirmed, 1 repaired", "--repair")
	equal(t, "rows", len(s.target.rows(s.target.table("prices"))), 10)
}

func TestTableThatARepairCreatedFollowsTheSourcesTypes(t *testing.T) {
	t.Parallel()
	for name, expired := range map[string]int64{"from events": 1, "from the source": 2} {
		t.Run(name, func(t *testing.T) {
			s := newHealScene(t)
			table := s.documents("docs", 1)
			s.upstream.exec("ALTER TABLE docs ALTER body TYPE varchar(40)")
			s.fill(table, 1, 2)
			s.expire(&items{Table: table}, expired)
			s.compare(0, "repaired: 2 missing, 0 different, 0 extra, 0 unconfirmed, 2 repaired", "--repair")
			s.wantLayout("docs", "id bigint, n integer, body character varying(40)")

			long := strings.Repeat("x", 60)
			s.upstream.exec("ALTER TABLE docs ALTER body TYPE varchar(80)")
			s.produce(s.commit("INSERT INTO docs VALUES (3, 0, '"+long+"')",
				table.Create(events.Row{events.Int(3), events.Int(0), events.Text(long)}))...)
			s.drain(0)
			s.wantSource("docs")
		})
	}
}

func TestPostgresSourceKeyThatTheTargetRejectsIsReported(t *testing.T) {
	t.Parallel()
	s := newHealSceneOn(newSceneOn(t, newPostgres(t)))
	table := s.source(events.NewTable("shop.public.marks", []string{"code"}, events.TextColumn("code"), events.IntegerColumn("n")), 1)
	s.upstream.exec("%s", table.CreateSQL(table.Name()))
	s.target.exec("CREATE TABLE marks (code pg_lsn PRIMARY KEY, n int)")
	s.mapTables("marks, deletes: ignore")
	s.produce(s.commit("INSERT INTO marks VALUES ('0/1', 0), ('other', 0)", table.Create(events.Row{events.Text("0/1"), events.Int(0)}))...)
	s.drain(0)
	s.compare(1, "differs: 1 missing, 0 different, 0 extra, 0 unconfirmed, 0 repaired", "--keys")
}

// The repair is first in line for the positions when a truncate arrives, so the worker cannot apply that until it lets go.
func TestPostgresSourceRepairDoesNotHoldUpATruncate(t *testing.T) {
	t.Parallel()
	target := newPostgres(t)
	s := newHealSceneOn(newSceneOn(t, target))
	table := s.replicated(5, 1)
	s.run()
	s.fill(table, 6, 6)
	s.catchUp()
	s.upstream.exec("UPDATE docs SET n = 1")
	lock, err := target.Pool.Begin(t.Context())
	must(t, err)
	defer func() { _ = lock.Rollback(context.Background()) }()
	_, err = lock.Exec(t.Context(), "SELECT FROM tailrace.positions FOR UPDATE")
	must(t, err)
	command := harness.Start(t, nil, "verify", "--source", "--idle", "--repair", "--wait", "8s", "-c", s.config.Write(t))
	waitUntilTrue(t, target.Database, `SELECT EXISTS (SELECT FROM pg_stat_activity
		WHERE datname = current_database() AND wait_event_type = 'Lock' AND query LIKE '%SET target_table = coalesce($4%')`)
	s.produce(s.commit("TRUNCATE docs; "+insertDocuments(table, 7, 7), table.Truncate(), table.Create(documentRow(7, 0)))...)
	must(t, lock.Rollback(t.Context()))
	command.Result(t).Want(t, 0)
	s.wantSource("docs")
}
