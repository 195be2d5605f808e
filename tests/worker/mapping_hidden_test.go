package worker_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/events"
)

const wouldExpose = "would write it in the clear"

func TestHiddenColumnStaysHiddenThroughARenameAndARestart(t *testing.T) {
	s := newScene(t)
	s.mapTables("*, columns: {ssn: {drop: true}}")
	s.produce(s.source(textShape("t", "ssn"), 1).Create(texts(1, private)), s.source(textShape("other", "ssn"), 1).Create(texts(1, private)))
	s.drain(0)
	s.produce(textShape("t", "tax_id").Create(texts(2, private)))
	s.addByHand("tax_id text")
	s.blocked(`hidden column "ssn"`)
	s.command("setup").Want(t, exitBlocked, `hidden column "ssn"`)

	s.mapTables("other, columns: {ssn: {drop: true}}")
	s.blocked(`hidden column "ssn"`)
	s.mapTables("*, columns: {ssn: {drop: true}, tax_id: {drop: true}}")
	s.drain(0)
	s.wantT("1|NULL", "2|NULL")
	lacks(t, s.everythingStored(), private)
}

func TestHiddenColumnIsShownOnlyByAnExplicitSetting(t *testing.T) {
	rules := map[string]string{
		"drop": "columns: {email: {drop: true}}", "hash": "columns: {email: " + hashing + "}",
		"include": "include: [id]",
	}
	inScenes(t, rules, func(s *scene, rule string) {
		users := s.source(textShape("t", "email"), 1)
		s.mapTables("t, " + rule)
		s.produce(users.Create(texts(1, private)))
		s.drain(0)
		s.produce(users.Delete(texts(1, private)), users.Create(texts(2, "public")))
		s.mapTables("t, columns: {email: {invalid: set_null}}")
		s.blocked(wouldExpose, "drop: false")
		lacks(s.t, s.everythingStored(), private, "public|")

		s.mapTables("t, columns: {email: {drop: false}}")
		s.drain(0)
		delete(s.config, "tables")
		s.produce(users.Create(texts(3, "public")))
		s.drain(0)
		s.wantT("2|public", "3|public")
	})
}

func TestHidingStopsARunningWorker(t *testing.T) {
	s := newScene(t)
	s.config["dead_letter.enabled"] = "true"
	users := s.source(textShape("t", "email"), 1)
	s.produce(users.Create(texts(1, "public")))
	exposing := s.run()
	s.catchUp()

	// The topic's one partition stays with the first worker.
	s.mapTables("t, columns: {email: " + hashing + "}")
	hiding := s.run()
	s.waitEvent(hiding, "hiding columns")
	s.produce(users.Create(texts(2, private)))
	s.problemOf(exposing, "t", wouldExpose)
	lacks(t, s.everythingStored(), private)
	s.stop(exposing)
	s.catchUp()
	s.wantT("1|public", "2|"+hashed(private))
	lacks(t, s.everythingStored(), private)
}

// The insert has passed every check of the worker's own, and reaches the server only after the column is hidden.
func TestClickHouseRefusesAnExposingInsertThatWasOnItsWay(t *testing.T) {
	s := newClickHouseScene(t)
	users, table := s.source(textShape("t", "email"), 1), s.target.table("t")
	s.produce(users.Create(texts(1, "public")))
	exposing := s.run()
	s.catchUp()
	release := s.target.holdWrites(table)
	s.produce(users.Create(texts(2, private)))
	s.waitHeld(1)

	s.mapTables("t, columns: {email: " + hashing + "}")
	s.waitEvent(s.run(), "hiding columns")
	release()
	s.problemOf(exposing, "t", wouldExpose)
	s.stop(exposing)
	s.catchUp()
	s.wantT("1|public", "2|"+hashed(private))
	lacks(t, s.everythingStored(), private)
}

func TestHiddenColumnIsNotExposedByALetter(t *testing.T) {
	s := newScene(t)
	s.config["dead_letter.enabled"] = "true"
	users := s.source(textShape("t", "email"), 1)
	s.mapTables("t, columns: {email: " + hashing + "}")
	s.produce(users.Create(texts(1, private)))
	s.drain(0)

	delete(s.config, "tables")
	broken := users.Create(texts(2, private))
	broken.Value = broken.Value[:len(broken.Value)-1]
	s.produce(broken)
	s.drain(0)
	s.wantT("1|" + hashed(private))
	lacks(t, s.everythingStored(), private)
	holds(t, s.command("dlq", "list", "--json").Want(t, 0).Stdout, "drops or hashes")
}

func TestHiddenValuesFromBeforeAreNotWrittenAgain(t *testing.T) {
	s := newScene(t)
	const unchanged = "__debezium_unavailable_value"
	users := s.source(textShape("t", "name", "ssn", "email"), 1)
	s.produce(users.Create(texts(1, "a", private, private)), users.Create(texts(2, "a", private, private)))
	s.drain(0)

	s.mapTables("t, columns: {ssn: {drop: true}, email: " + hashing + "}")
	s.produce(users.Update(texts(1, "b", private, unchanged)), users.Create(texts(3, "c", private, private)))
	lacks(t, s.drain(0), "no longer have")
	s.wantT(either("1|b|"+private+"|"+private, "1|b|NULL|NULL"), "2|a|"+private+"|"+private, "3|c|NULL|"+hashed(private))

	report := s.command("check").Want(t, 0, "written before that").Stdout
	for line := range strings.Lines(report) {
		if _, statements, found := strings.Cut(line, "to erase them: "); found {
			for statement := range strings.SplitSeq(strings.TrimSuffix(strings.TrimSpace(statements), ";"), ";") {
				s.target.exec("%s", statement)
			}
		}
	}
	lacks(t, s.everythingStored(), private)
	s.wantT("1|b|NULL", "2|a|NULL", "3|c|"+hashed(private))
	lacks(t, s.command("check").Want(t, 0).Stdout, "to erase")
	s.wantMarks("begun or ceased to hash it")
}

func TestHashesThatWouldNoLongerMatchBlock(t *testing.T) {
	type change struct{ before, after, cause string }
	inScenes(t, map[string]change{
		"another secret": {"columns: {id: " + hashing + "}", "columns: {id: {hash: another-secret}}", "another secret"},
		"a hashed key":   {"deletes: hard", "columns: {id: " + hashing + "}", "part of the key"},
	}, func(s *scene, c change) {
		users := s.source(events.NewTable(topicOfT, []string{"id"}, events.TextColumn("id")), 1)
		s.mapTables("t, " + c.before)
		s.produce(users.Create(events.Row{events.Text("ann")}))
		s.drain(0)
		s.mapTables("t, " + c.after)
		s.produce(users.Delete(events.Row{events.Text("ann")}))
		remedy := s.blocked(c.cause)
		s.target.exec("TRUNCATE TABLE %s", s.target.table("t"))
		s.paste(remedy)
		s.drain(0)
		s.wantT()
	})
}

func TestClickHouseSoftDeletesCopyNoHiddenValues(t *testing.T) {
	s := newClickHouseScene(t)
	users := s.source(textShape("t", "name", "ssn", "email"), 1)
	s.mapTables("t, deletes: soft")
	s.produce(users.Create(texts(1, "a", private, private)), users.Create(texts(2, "b", private, private)))
	s.drain(0)

	s.mapTables("t, deletes: soft, columns: {ssn: {drop: true}, email: " + hashing + "}")
	s.produce(users.Tombstone(texts(1, "", "", "")), users.Truncate())
	s.drain(0)
	s.wantSelected("t", "id, name, ssn, email, toUInt8(_deleted) AS gone", "1|a|NULL|NULL|1", "2|b|NULL|NULL|1")
}

func TestHiddenColumnIsNotExposedByARepair(t *testing.T) {
	s := newScene(t)
	s.mapTables("t, columns: {email: " + hashing + "}")
	s.produce(s.source(textShape("t", "email"), 1).Create(texts(1, private)))
	s.drain(0)

	delete(s.config, "tables")
	result := s.command("verify", "--repair")
	holds(t, result.Stdout+result.Stderr, wouldExpose)
	s.wantT("1|" + hashed(private))
}

// The first release stored no notes.
func TestHiddenColumnIsFoundInTheLogAfterAnUpgrade(t *testing.T) {
	s := newScene(t)
	s.mapTables("*, columns: {ssn: {drop: true}}")
	s.produce(s.source(textShape("t", "ssn"), 1).Create(texts(1, private)))
	s.drain(0)
	s.target.exec("DROP TABLE IF EXISTS %s", either("tailrace.notes", s.target.table("tailrace_notes")))

	s.produce(textShape("t", "tax_id").Create(texts(2, private)))
	holds(t, finalError(t, s.drain(exitBlocked)), `hidden column "ssn"`)
	s.wantT("1")
}

func TestClickHouseHidingPrintsTheFenceThatItMayNotAdd(t *testing.T) {
	s := newClickHouseScene(t)
	users := s.source(textShape("t", "email"), 1)
	s.produce(users.Create(texts(1, "public")))
	s.drain(0)

	s.mapTables("t, columns: {email: " + hashing + "}")
	s.config["target.evolve"] = "false"
	s.produce(users.Create(texts(2, private)))
	s.paste(finalError(t, s.drain(exitBlocked)))
	s.drain(0)
	s.target.exec("INSERT INTO %s (id, email) VALUES (3, 'own')", s.target.table("t"))
	s.wantT("1|public", "2|"+hashed(private), "3|own")
}

func TestHiddenColumnThatAnotherTopicWritesIsNotToBeErased(t *testing.T) {
	s := newScene(t)
	shared := fmt.Sprintf(", name: %q", s.target.table("t"))
	s.mapTables("t"+shared, "other"+shared)
	other := s.source(textShape("other", "note"), 1)
	s.produce(s.source(textShape("t", "note"), 1).Create(texts(1, "a")), other.Create(texts(2, "b")))
	s.drain(0)

	const dropping = ", columns: {note: {drop: true}}"
	s.mapTables("t"+shared+dropping, "other"+shared)
	s.drain(0)
	lacks(t, s.command("check").Want(t, exitBlocked, wouldExpose).Stdout, "to erase")
	s.mapTables("t"+shared+dropping, "other"+shared+", columns: {note: {drop: false}}")
	s.produce(other.Create(texts(3, "c")))
	s.drain(0)
	lacks(t, s.command("check").Want(t, 0).Stdout, "to erase")
	s.wantT("1|a", "2|b", "3|c")

	s.mapTables("t"+shared+dropping, "other"+shared+dropping)
	s.command("check").Want(t, 0, "to erase")
}
