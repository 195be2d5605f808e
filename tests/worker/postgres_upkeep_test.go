package worker_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
)

func TestPostgresTableRestoredWithoutItsPositionsIsSuspect(t *testing.T) {
	s := newPostgresScene(t)
	const cause = "has been replaced by another of its name"
	i := s.items("items", 1)
	i.insert(0, 0, 4)
	s.drain(0)
	s.target.exec("CREATE TABLE backup (LIKE items INCLUDING ALL); INSERT INTO backup SELECT * FROM items WHERE id < 2")
	s.target.exec("DROP TABLE items; ALTER TABLE backup RENAME TO items")
	holds(t, s.drain(0), cause)
	s.command("check").Want(t, 0, cause, "tailrace offsets reset "+i.Topic())

	s.command("offsets", "reset", i.Topic(), "--to", "earliest").Want(t, 0)
	s.drain(0)
	i.check()
	s.target.exec("VACUUM FULL items")
	s.drain(0)
	lacks(t, s.command("check").Want(t, 0).Stdout, cause)
}

func TestPostgresUnloggedTableBlocksUntilLogged(t *testing.T) {
	s := newPostgresScene(t)
	i := s.items("items", 1)
	s.target.exec("CREATE UNLOGGED TABLE items (id bigint PRIMARY KEY, name text)")
	i.insert(0, 0, 2)
	remedy := finalError(t, s.drain(exitBlocked))
	holds(t, remedy, "is unlogged")
	s.paste(remedy)
	s.drain(0)
	i.check()
}

// Hosted servers have no superuser to grant the parameter, but let a role be given the setting.
func TestPostgresSetupNeedsNoGrantForARoleThatSkipsTriggersAlready(t *testing.T) {
	s := newPostgresScene(t)
	s.config["target.triggers"] = "skip"
	i := s.items("items", 1)
	i.insert(0, 0, 2)
	worker := s.asPlainRole()
	owner, database := "owner_"+worker, pgx.Identifier{s.target.Pool.Config().ConnConfig.Database}.Sanitize()
	s.target.create("items", "name text")
	s.target.exec(shoutTrigger, "items")
	s.target.exec(`CREATE ROLE %s LOGIN; ALTER DATABASE %s OWNER TO %[1]s;
		ALTER SCHEMA public OWNER TO %[1]s; ALTER TABLE items OWNER TO %[1]s`, owner, database)
	asOwner := *s.scene
	asOwner.config = withSetting(s.config, "target.username", owner)

	asOwner.command("setup", "--role", worker).Want(t, exitBlocked, "session_replication_role")
	s.target.exec("ALTER ROLE %s SET session_replication_role = replica", worker)
	lacks(t, asOwner.command("setup", "--role", worker).Want(t, 0, "GRANT").Stdout, "session_replication_role")
	s.drain(0)
	i.check()
}

func TestPostgresLastingClashNamesItsRecordAndPrune(t *testing.T) {
	s := newPostgresScene(t)
	i := s.items("items", 1)
	s.target.create("items", "name text CONSTRAINT one_name UNIQUE")
	s.produce(i.Create(item(1, private)))
	s.drain(0)
	// The delete of row 1 was lost.
	s.produce(i.Create(item(2, "a")), i.Create(item(3, private)), i.Create(item(4, "b")))
	holds(t, finalError(t, s.drain(exitBlocked)), i.Topic()+"[0]@2", "one_name",
		"the source has deleted", "tailrace prune "+i.Topic(), "docs/snapshots.md")
	s.wantRows("items", "1|"+private, "2|a")
}
