package worker_test

import (
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/events"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

// linkInTransactions gives each table a topic with one row, under `consistency: transaction`. The tables have an index on ref.
func (s postgresScene) linkInTransactions(tables ...string) {
	s.config["target.consistency"] = "transaction"
	log := events.NewLog("shop")
	s.broker.CreateTopic(s.t, log.Topic(), 1)
	for _, table := range tables {
		s.target.exec("CREATE TABLE %s (id bigint PRIMARY KEY, ref bigint UNIQUE)", table)
		s.produce(log.Commit(s.links(table).Create(link(1, 1)))...)
	}
}

func TestPostgresCheckRefusesForeignKeysThatLoseRows(t *testing.T) {
	s := newPostgresScene(t)
	s.linkInTransactions("parents", "soft", "ignoring", "untruncated", "updated", "deleted", "triggered")
	s.config["tables"] = `[{topic: "*.soft", deletes: soft}, {topic: "*.ignoring", deletes: ignore}, ` +
		`{topic: "*.untruncated", truncate: ignore}]`
	s.target.exec(`ALTER TABLE soft ADD FOREIGN KEY (ref) REFERENCES parents ON DELETE CASCADE;
		ALTER TABLE ignoring ADD FOREIGN KEY (ref) REFERENCES parents; ALTER TABLE untruncated ADD FOREIGN KEY (ref) REFERENCES parents;
		ALTER TABLE updated ADD FOREIGN KEY (ref) REFERENCES parents (ref) ON UPDATE CASCADE DEFERRABLE;
		ALTER TABLE deleted ADD FOREIGN KEY (ref) REFERENCES parents (ref) ON DELETE SET NULL;
		ALTER TABLE triggered ADD FOREIGN KEY (ref) REFERENCES parents;
		CREATE TRIGGER same BEFORE UPDATE ON triggered FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()`)
	s.asSetUpRole()
	report := harness.Command(t, s.config, "check").Want(t, exitBlocked,
		"shop.public.soft keeps rows under `deletes: soft`", "would delete or change them",
		"shop.public.ignoring keeps rows under `deletes: ignore`", "shop.public.untruncated keeps rows under `truncate: ignore`",
		`"updated_ref_fkey" of "public"."updated" refers to ("ref"), which is not the table's key`,
		`"deleted_ref_fkey" of "public"."deleted" refers to ("ref"), which is not the table's key`,
		`the table has triggers ("same"), and target.triggers is not set`)

	pasted := map[string]bool{} // both ends of a key print the same statement
	for _, statement := range remedyStatement.FindAllString(report.Stdout, -1) {
		if !pasted[statement] {
			pasted[statement] = true
			s.applyAll(statement)
		}
	}
	lacks(t, harness.Command(t, s.config, "check").Want(t, 0).Stdout, "foreign key", "temporary tables")
	s.target.exec(`CREATE VIEW keys AS SELECT conname::text AS id, condeferrable::text FROM pg_constraint WHERE contype = 'f'`)
	s.wantRows("keys", "deleted_ref_fkey|false", "triggered_ref_fkey|false", "updated_ref_fkey|true")
}

func TestPostgresCheckWarnsOfForeignKeysThatMayBlock(t *testing.T) {
	s := newPostgresScene(t)
	s.linkInTransactions("parents", "children", "kept", "strict")
	s.config["tables"] = `[{topic: "*.kept", deletes: soft}]`
	s.target.exec(`CREATE TABLE countries (id bigint PRIMARY KEY); ALTER TABLE parents ADD FOREIGN KEY (ref) REFERENCES countries;
		CREATE TABLE remarks (parent bigint REFERENCES parents ON DELETE CASCADE);
		ALTER TABLE children ADD FOREIGN KEY (ref) REFERENCES kept ON DELETE CASCADE;
		ALTER TABLE strict ADD FOREIGN KEY (ref) REFERENCES parents (ref) ON DELETE RESTRICT`)
	harness.Command(t, s.config, "check").Want(t, 0,
		`no topic of this group feeds "public"."countries"`, `no topic of this group feeds "public"."remarks"`,
		`CREATE INDEX ON "public"."remarks" ("parent");`, "shop.public.kept keeps rows under `deletes: soft`, so the action of",
		"its RESTRICT can block")

	s.config["target.triggers"] = "skip"
	lacks(t, harness.Command(t, s.config, "check").Want(t, 0, "`triggers: skip` turns off the actions").Stdout, "no topic of this group")

	delete(s.config, "target.triggers")
	delete(s.config, "target.consistency")
	harness.Command(t, s.config, "check").Want(t, exitBlocked, "target.triggers is not set", "set `consistency: transaction`")
}
