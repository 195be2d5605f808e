package worker_test

import (
	"math"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/events"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

func TestPostgresPrintedSetupIsAllThatARoleNeeds(t *testing.T) {
	s := newPostgresScene(t)
	s.config["target.state_schema"], s.config["target.create"], s.config["target.evolve"] = "ledger", "false", "false"
	s.config["tables"] = `[{topic: "shop.public.shared*", name: sales.shared}]`
	s.target.create("narrow", "n integer")
	x := events.Text("x")
	s.produce(
		s.source(shapeOf("narrow", events.BigintColumn("n"), events.TextColumn("two\nlines")), 1).Create(rowOf(1, events.Int(math.MaxInt64), x)),
		s.source(textShape("shared1", "a"), 1).Create(rowOf(1, x)),
		s.source(textShape("shared2", "b"), 1).Create(rowOf(2, x)),
	)
	owner := withSetting(s.config, "target.url", s.config["target.url"])
	role := s.asPlainRole()

	harness.Command(t, s.config, "setup").Want(t, exitBlocked, "refuses `CREATE SCHEMA", "permission denied", "as a user who may")
	harness.Command(t, owner, "setup", "--role", "nobody").Want(t, exitBlocked, "refuses `GRANT USAGE",
		`role "nobody" does not exist`, "correct --role")
	printed := harness.Command(t, owner, "setup", "--print", "--role", role).Want(t, 0, "(\n\tconsumer_group").Stdout
	equal(t, "something having been created", s.target.exists("sales.shared") || s.target.exists("ledger.positions"), false)
	s.wantColumns("narrow", "id bigint, n integer")
	s.target.exec("%s", printed)
	lacks(t, harness.Command(t, owner, "setup", "--print", "--role", role).Want(t, 0, "GRANT").Stdout, "CREATE", "ALTER")

	harness.Command(t, s.config, "check").Want(t, 0)
	s.drain(0)
	s.wantRows("narrow", "1|9223372036854775807|x")
	s.wantRows("sales.shared", "1|x|NULL", "2|NULL|x")
	equal(t, "the default state schema having been made", s.target.exists("tailrace.positions"), false)
}

func TestPostgresSetupDoesNotHideAVanishedTable(t *testing.T) {
	s := newPostgresScene(t)
	i := s.items("items", 1)
	i.insert(0, 0, 2)
	s.drain(0)
	s.target.exec("DROP TABLE items")
	harness.Command(t, s.config, "setup")
	equal(t, "the table having been made again", s.target.exists(i.table), false)
	harness.Command(t, s.config, "check").Want(t, exitBlocked, "vanished")
}
