package worker_test

import (
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

func (s *scene) startReplay() *harness.Worker {
	return harness.Start(s.t, nil, "dlq", "replay", "-c", s.config.Write(s.t))
}

func TestReplayWritesTheNewestStateOfEachKey(t *testing.T) {
	s, i, fix := newDeadLetterScene(t, 1)
	s.command("dlq", "replay").Want(t, 0, "settled: 0, kept: 0")
	s.produce(i.refused(1), i.refused(2), i.refused(3), i.truncated(4), i.truncated(5))
	s.drain(0)
	s.produce(i.Update(item(2, "newer")), i.Delete(item(3, "")), i.Update(item(4, "whole")))
	s.drain(0)

	s.command("dlq", "replay").Want(t, exitBlocked, "settled: 3, kept: 2", "[0]@0", "CHECK constraint", "[0]@4", "cannot be decoded")
	s.wantDeadLetters("0@0", "0@4")
	s.wantRows(i.table, "2|newer", "4|whole")

	fix()
	s.command("dlq", "replay", "--json", i.Topic()).Want(t, exitBlocked, `"settled": 1`, `"offset": 4`)
	s.wantDeadLetters("0@4")
	s.wantRows(i.table, "1|"+refusedName, "2|newer", "4|whole")

	s.produce(i.Update(item(1, "later")), i.Delete(item(5, "")))
	s.drain(0)
	s.command("dlq", "replay").Want(t, 0, "settled: 1, kept: 0")
	s.wantDeadLetters()
	s.wantRows(i.table, "1|later", "2|newer", "4|whole")
}

// deadLetterBeforeAnUnchangedCell leaves a row whose new body is only in a dead letter.
func (s *scene) deadLetterBeforeAnUnchangedCell() *items {
	s.config["dead_letter.enabled"] = "true"
	i, o := s.items("items", 1), typedOrigin("postgresql", "body string", "name string")
	s.target.create(i.table, "body text", "name text")
	s.target.refuse(i.table, "bad")
	for _, m := range []message{o.create(1, `"body":"old","name":"a"`), o.update(1, `"body":"new","name":"bad"`),
		o.update(1, unchangedBody+`,"name":"b"`)} {
		s.produce(m.record(i.Topic()))
		s.drain(0)
	}
	return i
}

func TestReplayFixesACellThatALaterEventLeftUnchanged(t *testing.T) {
	s := newScene(t)
	i := s.deadLetterBeforeAnUnchangedCell()
	s.wantRows(i.table, "1|old|b")
	s.command("status").Want(t, 0, "missing or stale")
	s.command("dlq", "replay").Want(t, 0, "settled: 1")
	s.wantRows(i.table, "1|new|b")
}

func TestReplayBesideAWorker(t *testing.T) {
	const keys = 6
	s, i, fix := newDeadLetterScene(t, 1)
	for id := range int64(keys) {
		record := i.truncated(id)
		if id < keys/2 {
			record = i.refused(id)
			i.want[id] = refusedName
		}
		s.produce(record)
	}
	s.run()
	s.catchUp()
	fix()

	replay := s.startReplay()
	for round := 0; replay.Running() || round < 2; round++ {
		var records []*kgo.Record
		for id := int64(1); id < keys; id++ {
			if name := fmt.Sprint(private, round); id%2 == 0 {
				records, i.want[id] = append(records, i.Update(item(id, name))), name
			} else {
				records = append(records, i.Delete(item(id, "")))
				delete(i.want, id)
			}
		}
		s.produce(records...)
		s.catchUp()
	}
	if result := replay.Result(t); result.Code != 0 {
		result.Want(t, exitBlocked, "settled: ")
	}
	i.check()
	s.command("dlq", "replay").Want(t, 0, "kept: 0")
	i.check()
}

func TestReplayAppendsOnce(t *testing.T) {
	s := newScene(t)
	s.config["dead_letter.enabled"], s.config["tables"] = "true", `[{topic: "*", mode: append}]`
	i := s.items("items", 1)
	i.insert(0, 0, 1)
	s.drain(0)
	if !onClickHouse {
		s.target.exec("ALTER TABLE %s DROP CONSTRAINT items_pkey", i.table) // so that a duplicate shows
	}
	fix := s.target.refuse(i.table, refusedName)
	s.produce(i.refused(1), i.refused(1), i.Update(item(1, "newer")))
	s.drain(0)
	s.expire(i, 2) // of the first dead letter's record, only the dead letter is left
	fix()

	twice := []*harness.Worker{s.startReplay(), s.startReplay()}
	for _, replay := range twice {
		replay.Result(t).Want(t, 0, "kept: 0")
	}
	s.wantDeadLetters()
	row := func(id int, name, op string, offset int) string {
		return fmt.Sprintf("%d|%s|%s|%s|0|%d", id, name, op, i.Topic(), offset)
	}
	s.wantRows(i.table, row(0, itemName(0), "c", 0), row(1, refusedName, "c", 1), row(1, refusedName, "c", 2), row(1, "newer", "u", 3))
}

func TestReplayDoesNotGuessWhatTheLogHasLost(t *testing.T) {
	s, i, fix := newDeadLetterScene(t, 1)
	s.produce(i.refused(1), i.refused(2))
	s.drain(0)
	s.produce(i.Delete(item(1, "")), i.Update(item(2, "newer")))
	s.drain(0)
	s.expire(i, 3)
	fix()
	s.command("dlq", "replay").Want(t, exitBlocked, "settled: 1, kept: 1", "[0]@0", "no longer has the record")
	s.wantRows(i.table, "2|newer")

	// Another record at the dead letter's offset must not settle it.
	s.recreate(i)
	i.insertAfresh(0, 7, 9)
	s.command("dlq", "replay").Want(t, exitBlocked, "kept: 1", "created again")
	s.command("offsets", "accept", i.Topic()).Want(t, 0)
	s.drain(0)
	s.command("dlq", "replay").Want(t, exitBlocked, "kept: 1", "created again")

	s.target.exec("DELETE FROM %s WHERE consumer_group = '%s' AND topic = '%s'", deadLettersTable(), s.config.Group(), i.Topic())
	s.wantDeadLetters()
}

func TestPostgresReplayKeepsTheLettersOfOwnStatements(t *testing.T) {
	s := newPostgresScene(t)
	s.config["dead_letter.enabled"] = "true"
	i := s.items("items", 1)
	s.target.exec("CREATE TABLE total (sum bigint CONSTRAINT small CHECK (sum <= 10)); INSERT INTO total VALUES (0)")
	s.mapTables(ownSQL("items", "UPDATE total SET sum = sum + :id", "UPDATE total SET sum = sum - :id"))
	s.produce(i.refused(1), i.refused(20), i.refused(2))
	s.drain(0)
	s.command("dlq", "replay").Want(t, exitBlocked, "[0]@1", "statements of your own")
	s.wantRows("total", "3")
}

func TestReplayKeepsALetterWhoseCellsTheLogHasLost(t *testing.T) {
	s := newScene(t)
	i := s.deadLetterBeforeAnUnchangedCell()
	s.expire(i, 2)
	s.command("dlq", "replay").Want(t, exitBlocked, "kept: 1", "no longer has the record")
	s.wantRows(i.table, "1|old|b")
}

func TestReplayOfAWithheldRecordHidesWhatWorkersHide(t *testing.T) {
	s := newScene(t)
	s.config["dead_letter.enabled"], s.config["tables"] = "true", `[{topic: "*", columns: {body: {drop: true}}}]`
	i, o := s.items("items", 1), typedOrigin("postgresql", "body string", "name string")
	s.target.create(i.table, "name text")
	fix := s.target.refuse(i.table, refusedName)
	for id := range 2 {
		s.produce(o.create(id, `"body":"`+private+`","name":"`+refusedName+`"`).record(i.Topic()))
	}
	lacks(t, s.drain(0), private)
	letters := strings.Join(s.deadLetterCells("*"), "\n")
	holds(t, letters, "name_allowed")
	lacks(t, letters, private, hex.EncodeToString([]byte(private)))

	s.expire(i, 1)
	fix()
	s.command("dlq", "replay").Want(t, exitBlocked, "settled: 1, kept: 1", "[0]@0", "no longer has the record")
	s.wantRows(i.table, "1|"+refusedName)
}

func TestReplayUndoesNothingOfAnotherTopics(t *testing.T) {
	s, east, fix := newDeadLetterScene(t, 1)
	west := s.items("west", 1)
	s.config["tables"] = "[{topic: 'shop.*', name: " + east.table + "}]"
	s.produce(east.refused(1))
	s.drain(0)
	west.insert(0, 1, 2)
	s.drain(0)
	fix()
	s.command("dlq", "replay").Want(t, exitBlocked, "kept: 1", "other topics feed the table")
	s.wantRows(east.table, "1|"+itemName(1))

	s.config["kafka.topics"] = "[" + west.Topic() + "]"
	s.command("dlq", "replay").Want(t, exitBlocked, "kept: 1", "no longer asks for the topic")
}

func TestReplayEndsAFlood(t *testing.T) {
	s, i, fix := newDeadLetterScene(t, 1)
	s.config["dead_letter.limit"] = "1"
	s.produce(i.refused(1), i.truncated(2))
	i.insert(0, 3, 5)
	w := s.run()
	s.waitEvent(w, "topic blocked", "tailrace dlq replay")
	fix()
	s.command("dlq", "replay").Want(t, 0, "settled: 1")
	s.catchUp()
	i.want[1] = refusedName
	i.check()
	s.wantDeadLetters("0@1")
}

func TestVerifyExplainsLettersAndSkips(t *testing.T) {
	s, i, fix := newDeadLetterScene(t, 1)
	i.insert(0, 0, 2)
	s.produce(i.truncated(1))
	s.drain(0)
	s.command("verify").Want(t, exitDiffers, "suspect: the rows of 1 dead letters", "1 keys not compared", "dead letters", "[0]@2")

	s.produce(i.refused(3), i.Delete(item(1, "")))
	s.drain(0)
	s.command("verify").Want(t, exitDiffers, "[0]@3: missing (the record is a dead letter)", "has 2 dead letters", "tailrace dlq replay")
	s.command("verify", "--json").Want(t, exitDiffers, `"dead_letter": true`, `"dead_letters": 2`)

	s.config["dead_letter.enabled"] = "false"
	s.produce(i.refused(5))
	s.paste(finalError(t, s.drain(exitBlocked)))
	fix()
	s.command("dlq", "replay").Want(t, 0, "settled: 2")
	result := s.command("verify").Want(t, exitDiffers, "1 missing", "[0]@5: missing\n", "`offsets skip` has dropped")
	lacks(t, result.Stdout, "dlq replay")
}

func TestVerifyCallsATableEqualWhoseLettersAreOutdated(t *testing.T) {
	s, i, _ := newDeadLetterScene(t, 1)
	s.produce(i.truncated(1), i.Update(item(1, "whole")))
	s.drain(0)
	s.command("verify").Want(t, 0, ": equal", "has 1 dead letters")
	s.wantDeadLetters("0@0")
}

func TestRepairUnderAnOutdatedConfigExposesNothing(t *testing.T) {
	s := newScene(t)
	s.mapTables("items, columns: {name: {hash: 0123456789abcdef0123456789abcdef}}")
	i := s.items("items", 1)
	i.insert(0, 0, 2)
	s.drain(0)
	hashed := s.target.rows(i.table)
	delete(s.config, "tables")
	s.command("verify", "--repair").Want(t, exitBlocked, `column "name"`)
	s.wantRows(i.table, hashed...)
}

func TestPostgresLettersNeedOnlyTheGrantsOfSetup(t *testing.T) {
	s := newPostgresScene(t)
	s.config["dead_letter.enabled"], s.config["tables"] = "true", `[{topic: "*.log", mode: append}]`
	i, log := s.items("items", 1), s.items("log", 1)
	i.insert(0, 0, 1)
	log.insert(0, 0, 1)
	s.asSetUpRole()
	fixItems, fixLog := s.target.refuse(i.table, refusedName), s.target.refuse(log.table, refusedName)
	s.produce(i.refused(1), log.refused(1))
	s.drain(0)
	fixItems()
	fixLog()
	s.command("dlq", "replay").Want(t, 0, "settled: 2")
	i.want[1] = refusedName
	i.check()
	equal(t, "the appended rows", len(s.target.rows(log.table)), 2)
	s.wantDeadLetters()
}

// Both replays have found the row missing before either commits, and the table has no key to stop the second.
func TestPostgresRacingReplaysAppendOnce(t *testing.T) {
	s := newPostgresScene(t)
	s.config["dead_letter.enabled"], s.config["tables"] = "true", `[{topic: "*", mode: append}]`
	i := s.items("items", 1)
	s.target.exec("CREATE TABLE items (id bigint, name text, _op text, _topic text, _partition int, _offset bigint)")
	fix := s.target.refuse(i.table, refusedName)
	s.produce(i.refused(1))
	s.drain(0)
	fix()

	release := s.target.holdWrites(i.table)
	twice := []*harness.Worker{s.startReplay(), s.startReplay()}
	harness.Eventually(t, func() error {
		if pgtest.Value[int](t, s.target.Database,
			"SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'") < 2 {
			return errors.New("the replays are not both in their writes")
		}
		return nil
	})
	release()
	for _, replay := range twice {
		replay.Result(t).Want(t, 0, "kept: 0")
	}
	s.wantRows(i.table, "1|"+refusedName+"|c|"+i.Topic()+"|0|0")
}
