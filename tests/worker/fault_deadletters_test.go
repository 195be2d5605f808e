package worker_test

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

const refusedName = private + "-refused"

// newDeadLetterScene has dead letters on, and a table of items that refuses one name until it is fixed.
func newDeadLetterScene(t *testing.T, partitions int32) (s *scene, i *items, fix func()) {
	s = newScene(t)
	s.config["dead_letter.enabled"] = "true"
	i = s.items("items", partitions)
	s.target.create(i.table, "name text")
	return s, i, s.target.refuse(i.table, refusedName)
}

func (i *items) refused(id int64) *kgo.Record { return i.Create(item(id, refusedName)) }

func (i *items) truncated(id int64) *kgo.Record {
	record := i.Create(item(id, itemName(id)))
	record.Value = record.Value[:len(record.Value)-40]
	return record
}

func deadLettersTable() string { return either("tailrace.dead_letters", "tailrace_dead_letters") }

// deadLetterCells returns some columns of every dead letter, joined by "|", in the order of their records.
func (s *scene) deadLetterCells(columns string) []string {
	s.t.Helper()
	s.target.exec("CREATE VIEW letter_cells AS SELECT %s FROM %s %s ORDER BY topic, partition, record_offset",
		columns, deadLettersTable(), either("", "FINAL"))
	defer s.target.exec("DROP VIEW letter_cells")
	return s.target.rows("letter_cells")
}

func (s *scene) wantDeadLetters(coordinates ...string) {
	s.t.Helper()
	var listed struct {
		Letters []struct{ Partition, Offset int64 }
	}
	must(s.t, json.Unmarshal([]byte(s.command("dlq", "list", "--json").Want(s.t, 0).Stdout), &listed))
	var got []string
	for _, letter := range listed.Letters {
		got = append(got, fmt.Sprintf("%d@%d", letter.Partition, letter.Offset))
	}
	if !slices.Equal(got, coordinates) {
		s.t.Fatalf("the dead letters are %v, want %v", got, coordinates)
	}
}

func inHex(column string) string {
	return fmt.Sprintf(either("encode(%s, 'hex') AS %[1]s_hex", "lower(hex(%s)) AS %[1]s_hex"), column)
}

func TestTwoBadRecordsAmongTenThousand(t *testing.T) {
	s, i, _ := newDeadLetterScene(t, 1)
	truncated, refused := i.truncated(3000), i.refused(7000)
	truncated.Headers = []kgo.RecordHeader{{Key: "trace", Value: []byte{0, 0xff}}, {Key: "", Value: nil}}
	i.insert(0, 0, 3000)
	s.produce(truncated)
	i.insert(0, 3001, 7000)
	s.produce(refused)
	i.insert(0, 7001, 10000)

	s.config["dead_letter.enabled"] = "false"
	holds(t, finalError(t, s.drain(exitBlocked)), "tailrace offsets skip "+i.Topic()+":0:3000")
	i.without(3000, 10000).check()
	s.command("check").Want(t, exitBlocked, "[0]@3000")
	s.wantDeadLetters()

	s.config["dead_letter.enabled"] = "true"
	s.command("check").Want(t, 0, "[0]@3000", "will become a dead letter")
	w := s.run()
	s.catchUp()
	i.check()
	s.wantDeadLetters("0@3000", "0@7000")
	s.waitMetric(w, 2, "tailrace_dead_letters_total", `table="`+label("items")+`"`)
	holds(t, s.waitEvent(w, "dead letter", `"offset":7000`, `"column":"name"`)["remedy"], "stale", "tailrace dlq replay "+i.Topic())
	s.command("dlq", "list", i.Topic()).Want(t, 0, i.Topic()+"[0]@3000", "cannot be decoded",
		"change the row at the source", i.Topic()+"[0]@7000", "CHECK constraint")
	lacks(t, s.command("dlq", "list", "shop.public.other").Want(t, 0, "no dead letters").Stdout, "@")
	s.command("status", "--json").Want(t, 0, `"dead_letters": 2`)
	s.command("status").Want(t, 0, "DEAD LETTERS", "tailrace dlq list")

	equal(t, "what the letters keep", strings.Join(s.deadLetterCells(inHex("key")+", "+inHex("value")), "\n"),
		fmt.Sprintf("%x|%x\n%x|%x", truncated.Key, truncated.Value, refused.Key, refused.Value))
	headers := s.deadLetterCells(either(
		`encode(header_keys[1], 'hex') a, encode(header_values[1], 'hex') b, length(header_keys[2]) c, header_values[2] d`,
		`lower(hex(header_keys[1])) a, lower(hex(header_values[1])) b, length(header_keys[2]) c, header_values[2] d`))
	equal(t, "the headers", headers[0], hex.EncodeToString([]byte("trace"))+"|00ff|0|NULL")
}

func TestLettersOfTablesThatHideColumnsKeepNoBytes(t *testing.T) {
	s := newScene(t)
	s.config["dead_letter.enabled"] = "true"
	s.config["tables"] = `[{topic: shop.public.dropped, columns: {name: {drop: true}}}, {topic: shop.public.included, include: [id]},
  {topic: shop.public.hashed, columns: {name: {hash: a-pepper-of-sufficient-length}}}]`
	for _, name := range []string{"dropped", "hashed", "included"} {
		i := s.items(name, 1)
		i.insert(0, 0, 1)
		record := i.truncated(1)
		record.Headers = []kgo.RecordHeader{{Key: private, Value: []byte(private)}}
		s.produce(record)
	}
	s.drain(0)
	s.wantDeadLetters("0@1", "0@1", "0@1")
	s.command("dlq", "list", "--json").Want(t, 0, `"withheld": "the table drops or hashes columns"`)
	letters := strings.Join(s.deadLetterCells("*"), "\n")
	holds(t, letters, "cannot be decoded", "|NULL|NULL|")
	lacks(t, letters, private, hex.EncodeToString([]byte(private)))
}

func TestFloodOfLettersBlocksItsTopic(t *testing.T) {
	s, i, _ := newDeadLetterScene(t, 2)
	other := s.items("other", 1)
	s.config["dead_letter.limit"] = "3"
	s.produce(i.truncated(0), i.refused(1))
	s.drain(0)

	// The limit holds across restarts and partitions, and for one topic only.
	late := []*kgo.Record{i.truncated(2), i.refused(3), i.truncated(4)}
	for _, record := range late {
		record.Partition = 1
	}
	s.produce(append(late, other.truncated(0))...)
	i.insert(1, 5, 8)
	other.insert(0, 1, 3)
	holds(t, finalError(t, s.drain(exitBlocked)), i.Topic()+"[1]@1", "3 dead letters within an hour", "raise dead_letter.limit")
	s.wantDeadLetters("0@0", "0@1", "1@0", "0@0")
	s.wantRows(i.table)
	other.check()

	w := s.run()
	s.waitEvent(w, "topic blocked", "dead_letter.limit")
	s.target.exec(either("UPDATE %s SET buried_at = buried_at - interval '61 minutes'",
		"INSERT INTO %[1]s SELECT * REPLACE (1 AS removed, now64(6) AS buried_at) FROM %[1]s FINAL WHERE partition = 0"), deadLettersTable())
	s.catchUp()
	i.check()
	s.waitEvent(w, "resumed")
	s.wantDeadLetters(either([]string{"0@0", "0@1", "1@0", "1@1", "1@2", "0@0"}, []string{"1@0", "1@1", "1@2"})...)
}

func TestRecordAtTheLimitIsWrittenOnceItsCauseIsFixed(t *testing.T) {
	s, i, fix := newDeadLetterScene(t, 1)
	s.config["dead_letter.limit"] = "1"
	s.produce(i.refused(1), i.refused(2))
	s.waitEvent(s.run(), "topic blocked", `"offset":1`)
	fix()
	s.catchUp()
	s.wantRows(i.table, "2|"+refusedName)
	s.wantDeadLetters("0@0")
}

func TestOutagesAndBlocksMakeNoLetters(t *testing.T) {
	s, i, _ := newDeadLetterScene(t, 1)
	var away atomic.Bool
	s.proxyTarget(func(client io.Writer, server io.Reader) {
		for reply := make([]byte, 4096); ; {
			n, err := server.Read(reply)
			if away.Load() {
				return
			}
			if _, failure := client.Write(reply[:n]); err != nil || failure != nil {
				return
			}
		}
	})
	i.insert(0, 0, 3)
	w := s.run()
	s.catchUp()
	away.Store(true)
	i.insert(0, 3, 6)
	s.produce(i.truncated(6))
	s.waitEvent(w, "waiting")
	away.Store(false)
	s.catchUp()
	i.check()

	s.target.exec("DROP TABLE %s", i.table)
	i.insert(0, 7, 9)
	s.waitEvent(w, "topic blocked", "vanished")
	s.wantDeadLetters("0@6")
	s.command("dlq", "list", "elsewhere").Want(t, exitUsage, "does not ask for")
	away.Store(true)
	s.command("dlq", "list").Want(t, exitUnreachable)
}

func TestPostgresClashMakesNoLetter(t *testing.T) {
	s := newPostgresScene(t)
	s.config["dead_letter.enabled"] = "true"
	i := s.items("items", 1)
	s.target.create(i.table, "name text UNIQUE")
	s.produce(i.Create(item(1, private)), i.Create(item(2, private)))
	holds(t, finalError(t, s.drain(exitBlocked)), "unique index")
	s.wantDeadLetters()
}

func TestPostgresExhaustedSequenceMakesNoLetter(t *testing.T) {
	s := newPostgresScene(t)
	s.config["dead_letter.enabled"] = "true"
	i := s.items("items", 1)
	s.target.create(i.table, "name text", "arrival smallserial")
	s.target.exec("SELECT setval('items_arrival_seq', 32767)")
	i.insert(0, 0, 2)
	holds(t, finalError(t, s.drain(exitBlocked)), "items_arrival_seq", "ALTER SEQUENCE")
	s.wantDeadLetters()
}

// refuseDeletes makes the table of items refuse every delete and truncate, until fix is called.
func refuseDeletes(s postgresScene) (fix func()) {
	s.config["target.triggers"] = "fire"
	s.target.exec(`CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'no'; END$$;
		CREATE TRIGGER refuse_delete BEFORE DELETE ON items FOR EACH ROW EXECUTE FUNCTION refuse();
		CREATE TRIGGER refuse_truncate BEFORE TRUNCATE ON items EXECUTE FUNCTION refuse()`)
	return func() { s.target.exec("DROP FUNCTION refuse CASCADE") }
}

func TestPostgresRefusedDeleteBecomesALetter(t *testing.T) {
	s := newPostgresScene(t)
	s.config["dead_letter.enabled"] = "true"
	i := s.items("items", 1)
	i.insert(0, 0, 2)
	s.drain(0)
	fix := refuseDeletes(s)
	deletion := i.Delete(item(1, ""))
	s.produce(deletion, &kgo.Record{Topic: i.Topic(), Key: deletion.Key})
	i.insert(0, 2, 3)
	s.produce(i.Truncate())
	holds(t, finalError(t, s.drain(exitBlocked)), "[0]@5", "a trigger")
	s.wantDeadLetters("0@2", "0@3")
	i.check()

	fix()
	s.command("dlq", "replay").Want(t, 0, "settled: 2")
	i.without(1, 2).check()
}

func TestRecordThatIsReadAgainMakesNoSecondLetter(t *testing.T) {
	s, i, _ := newDeadLetterScene(t, 1)
	s.config["dead_letter.limit"] = "2"
	s.produce(i.truncated(0), i.refused(1))
	i.insert(0, 2, 4)
	s.drain(0)
	s.command("offsets", "reset", i.Topic(), "--to", "earliest").Want(t, 0)
	holds(t, s.drain(0), `"msg":"dead letter"`)
	i.check()
	s.wantDeadLetters("0@0", "0@1")
}

func TestPositionNeverPassesALetterThatIsNotStored(t *testing.T) {
	s, i, _ := newDeadLetterScene(t, 1)
	s.config["kafka.session_timeout"] = "6s"
	i.insert(0, 0, 3)
	s.drain(0)
	release := s.target.holdWrites(either(deadLettersTable(), s.target.table(deadLettersTable())))
	s.produce(i.truncated(3))
	i.insert(0, 4, 6)
	w := s.run()
	s.waitHeld(1)
	w.Signal(t, syscall.SIGKILL)
	w.Wait(t)
	equalOffsets(t, "the positions", s.positions(), harness.Offsets{i.partition(0): 3})
	release()
	s.drain(0)
	i.check()
	s.wantDeadLetters("0@3")
}

func TestOrphansBecomeLettersUnlessTheLogUndoesThem(t *testing.T) {
	s := newScene(t)
	s.config["dead_letter.enabled"] = "true"
	i, touch := s.items("items", 1), unchangedBody+`,"n":2`
	for _, m := range []message{
		articles.create(1, `"body":"text","n":1`), articles.update(2, touch), articles.update(3, touch), articles.update(4, touch),
		articles.update(1, touch), articles.update(2, touch), articles.delete(3),
	} {
		s.produce(m.record(i.Topic()))
	}
	holds(t, s.drain(0), orphanError...)
	s.wantRows(i.table, "1|text|2")
	s.wantDeadLetters("0@1", "0@3", "0@5")
}

func TestLargeRecordIsKeptWhole(t *testing.T) {
	s, i, _ := newDeadLetterScene(t, 1)
	record := i.Create(item(1, strings.Repeat(private, 3<<20)))
	record.Key, record.Value = nil, record.Value[:20<<20]
	s.produceLarge(record)
	s.drain(0)
	equal(t, "the key and the value's digest",
		s.deadLetterCells("key, " + either("encode(sha256(value), 'hex')", "lower(hex(SHA256(value)))"))[0],
		fmt.Sprintf("NULL|%x", sha256.Sum256(record.Value)))
}

func TestPostgresLetterWhoseCommitIsNotAnswered(t *testing.T) {
	s := newPostgresScene(t)
	var loser commitLoser
	s.proxyTarget(loser.relay)
	s.config["dead_letter.enabled"], s.config["dead_letter.limit"] = "true", "1"
	i := s.items("items", 1)
	i.insert(0, 0, 3)
	s.drain(0)
	release := s.target.holdWrites("tailrace.dead_letters")
	s.produce(i.truncated(3))
	i.insert(0, 4, 6)
	s.run()
	s.waitHeld(1)
	loser.victim.Store(s.target.heldSessions()[0])
	release()
	s.catchUp()
	equal(t, "having lost a reply", loser.lost.Load(), true)
	i.check()
	s.wantDeadLetters("0@3")
}
