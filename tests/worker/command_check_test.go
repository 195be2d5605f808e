package worker_test

import (
	"encoding/json"
	"maps"
	"net/http"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

func (s *scene) command(args ...string) harness.Result {
	s.t.Helper()
	result := harness.Command(s.t, s.config, args...)
	lacks(s.t, result.Stdout+result.Stderr, private)
	return result
}

func (s *scene) stateExists() bool { return s.target.exists(s.positionsTable()) }

// label is a table's name as reports have it, which on ClickHouse lacks the URL's database.
func label(name string) string { return either("public."+name, name) }

func TestCheckShowsRoutesAndStartsAndWritesNothing(t *testing.T) {
	s := newScene(t)
	i, quiet := s.items("items", 2), s.items("quiet", 1)
	s.broker.CreateTopic(t, "shop.transaction", 1)
	i.insert(0, 0, 3)
	i.insert(1, 3, 5)

	s.command("check").Want(t, 0, i.Topic()+" -> "+label("items")+" -> earliest (offsets to apply: 5)", "will be created", "CREATE TABLE",
		quiet.Topic()+" -> "+label("quiet")+" -> earliest (offsets to apply: 0)", "feeds no table", "ok: nothing blocks")
	s.config["kafka.start_from"] = "latest"
	s.command("check").Want(t, 0, label("items")+" -> latest (offsets to apply: 0)")
	must(t, s.broker.Admin.CommitAllOffsets(t.Context(), "old", offsetsAt(i, 2)))
	s.config["kafka.start_from"] = "group:old"
	s.command("check").Want(t, 0, label("items")+" -> group:old (offsets to apply: 3)")
	equal(t, "the existence of any table", s.stateExists() || s.target.exists(i.table), false)
	equalOffsets(t, "the group's offsets", s.committed(), harness.Offsets{})

	delete(s.config, "kafka.start_from")
	s.drain(0)
	i.insert(1, 5, 6)
	lacks(t, s.command("check").Want(t, 0, label("items")+" -> stored position (offsets to apply: 1)").Stdout, "CREATE TABLE")
}

func TestCheckReportsAllFindingsAtOnce(t *testing.T) {
	s := newScene(t)
	filled, expired, broken, fine := s.items("filled", 1), s.items("expired", 1), s.items("broken", 1), s.items("fine", 1)
	s.target.create(filled.table)
	s.target.exec("INSERT INTO %s (id) VALUES (100)", filled.table)
	for _, i := range []*items{filled, expired, broken, fine} {
		i.insert(0, 0, 3)
	}
	s.expire(expired, 1)
	s.produce(&kgo.Record{Topic: broken.Topic(), Key: []byte(`{"id":1}`), Value: []byte(`{"op":"` + private)})
	s.config["target.evolve"] = "false"
	s.config["kafka.topics"] = `["shop.*", absent]`

	type finding struct{ Severity, Column, Cause, Remedy string }
	var report struct {
		OK       bool
		Findings []finding
		Topics   []struct {
			Topic, Table, Start string
			Findings            []finding
		}
	}
	must(t, json.Unmarshal([]byte(s.command("check", "--json").Want(t, exitBlocked).Stdout), &report))
	equal(t, "ok", report.OK, false)
	blocks := map[string]string{}
	for _, topic := range report.Topics {
		for _, f := range topic.Findings {
			if f.Severity == "block" {
				blocks[topic.Topic] += f.Column + " " + f.Cause + " " + f.Remedy + "\n"
			}
		}
	}
	equal(t, "the topics", len(report.Topics), 4)
	holds(t, report.Findings[len(report.Findings)-1].Cause, "absent")
	holds(t, blocks[filled.Topic()], "already has rows", "start_from", "name the events have this column", "ADD COLUMN")
	holds(t, blocks[expired.Topic()], "lost its beginning")
	holds(t, blocks[broken.Topic()], broken.Topic()+"[0]@3", "cannot be decoded")
	equal(t, "the blocks of a fine topic", blocks[fine.Topic()], "")
	s.command("check").Want(t, exitBlocked, "block: ", "hint: ", "findings that block: 5")
}

func TestCheckTellsOutagesFromFindings(t *testing.T) {
	s := newScene(t)
	a := s.avroItems(nil)
	s.produce(a.create(1))
	database := s.proxyTarget(relayAll)
	s.command("check").Want(t, 0, "CREATE TABLE")

	a.registry.Suffer(http.StatusInternalServerError)
	database.Away.Store(true)
	s.command("check").Want(t, exitUnreachable, "the target", "the schema registry")
	s.command("setup").Want(t, exitUnreachable, "the target")
	s.command("check", "--offline").Want(t, 0, "no server was asked")

	database.Away.Store(false)
	a.registry.Suffer(harness.NoOutage)
	a.registry.Require("Bearer secret")
	s.command("check").Want(t, exitBlocked, "schema_registry")

	away := newProxy(t, "", relayAll)
	away.Away.Store(true)
	s.config["kafka.brokers"] = "[" + strconv.Quote(away.Address) + "]"
	s.command("check", "--json").Want(t, exitUnreachable, `"ok": false`, "Kafka: ")
	s.config["kafka.gruop"] = "x"
	s.command("check", "--offline").Want(t, exitUsage, "kafka.gruop")
}

func TestCheckFindsARefusedLogin(t *testing.T) {
	t.Parallel()
	s := newSceneOn(t, newGuardedTarget(t, "right"))
	s.items("items", 1)
	address := parseURL(t, s.target.address())
	address.User = nil
	s.config["target.url"] = strconv.Quote(address.Scheme + "://app:" + private + "@" + address.String()[len(address.Scheme)+3:])
	s.command("check").Want(t, exitBlocked, "password")
}

func TestEmptiedTableLetsAFirstStartGoOn(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 1)
	s.target.create(i.table, "name text")
	s.target.insertItem(i.table, 100, "by hand")
	i.insert(0, 0, 5)
	s.command("check").Want(t, exitBlocked, "no start", "already has rows", "empty the table")
	w := s.run()
	s.waitEvent(w, "topic blocked", "already has rows")
	s.target.exec("TRUNCATE TABLE %s", i.table)
	s.catchUp()
	i.check()
}

func TestQuietTopicIsProbedAtTheStart(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 1)
	i.insert(0, 0, 5)
	s.drain(0)
	s.target.exec("ALTER TABLE %s DROP COLUMN name", i.table)
	s.config["target.evolve"] = "false"

	w := s.run()
	blocked := s.waitEvent(w, "topic blocked", i.Topic(), "the table does not")
	holds(t, s.waitProblem(i.partition(0), true), "ADD COLUMN")
	s.paste(blocked["remedy"])
	s.waitEvent(w, "resumed", i.Topic())
	s.waitProblem(i.partition(0), false)
	i.insert(0, 0, 6)
	s.catchUp()
	i.check()
}

func TestSetupCreatesTablesOrPrintsThem(t *testing.T) {
	s := newScene(t)
	i, quiet := s.items("items", 1), s.items("quiet", 1)
	i.insert(0, 0, 5)
	maps.Copy(s.config, harness.Config{"target.create": "false", "target.evolve": "false"})
	s.command("check").Want(t, exitBlocked, "target.create is false")

	printed := s.command("setup", "--print").Want(t, 0, "CREATE TABLE")
	holds(t, printed.Stderr, quiet.Topic(), "run setup again")
	lacks(t, printed.Stdout, "quiet")
	equal(t, "the existence of any table", s.stateExists() || s.target.exists(i.table), false)

	s.mapTables("items, columns: {card: {drop: true}}")
	equal(t, "the statements", s.command("setup").Want(t, exitBlocked, "columns.card.drop").Stdout, "")
	delete(s.config, "tables")

	equal(t, "the statements", s.command("setup").Want(t, 0).Stdout, printed.Stdout)
	lacks(t, s.command("setup").Want(t, 0).Stdout, "CREATE TABLE")
	s.command("check").Want(t, exitBlocked, "findings that block: 1")
	quiet.insert(0, 0, 1)
	s.command("setup").Want(t, 0)
	s.command("check").Want(t, 0)
	s.drain(0)
	quiet.check()
	i.check()
}

// blocked has check and a drain find the same block, and returns the drain's verdict.
func (s *scene) blocked(parts ...string) string {
	s.t.Helper()
	s.command("check").Want(s.t, exitBlocked, parts...)
	problem := finalError(s.t, s.drain(exitBlocked))
	holds(s.t, problem, parts...)
	return problem
}
