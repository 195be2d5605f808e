package postgres

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
	"github.com/tailrace-cdc/tailrace/writer"
)

const createFamily = `CREATE EXTENSION citext;
	CREATE TABLE parents (id %[1]s PRIMARY KEY, name text UNIQUE, own text DEFAULT 'default');
	CREATE TABLE children (id text PRIMARY KEY, ref %[1]s REFERENCES parents ON DELETE CASCADE ON UPDATE CASCADE);
	INSERT INTO parents VALUES ('a', 'ann', 'by hand'), ('b', 'bob', 'by hand'); INSERT INTO children VALUES (1, 'a'), (2, 'b')`

func newFamily(t *testing.T, keyType string, settings Settings) (r *replica, parents, children writer.Table) {
	r = newReplica(t, fmt.Sprintf(createFamily, keyType), settings)
	return r, r.bind("parents", "id name"), r.bind("children", "id ref")
}

func onBothPaths(t *testing.T, test func(t *testing.T, staged bool)) {
	t.Run("arrays", func(t *testing.T) { test(t, false) })
	t.Run("copy", func(t *testing.T) { test(t, true) })
}

func TestNotesAndPositionsFenceATransaction(t *testing.T) {
	r, parents, _ := newFamily(t, "text", Settings{})
	wide := routeTo("children")
	wide.Partitions = 300
	r.bindRoute(wide, "id ref")
	put := func(body, replaces string) writer.Step {
		notes := []writer.Note{{Kind: "k", Name: "first", Body: body}, {Kind: "k", Name: "more", Body: body}}
		return writer.PutNotes{Replaces: replaces, Notes: notes}
	}
	row := func(text string) writer.Step { return together(writer.NetRows{Table: parents, Whole: r.list(text)}) }
	wantStale := func(err error) {
		t.Helper()
		if change.ReasonOf(err) != change.Stale {
			t.Fatalf("got %v, want a stale write", err)
		}
	}
	wantStale(r.write(put("1", "0"), row("a stale")))
	r.must(r.write(put("1", ""), row("a one")))
	wantStale(r.write(put("2", ""), row("a stale")))
	wantStale(r.write(put("2", "0"), row("a stale")))
	r.must(r.write(put("2", "1"), row("b two")))
	r.moves[200].To.NextOffset--
	wantStale(r.write(put("3", "2"), row("a stale")))
	r.want("parents", `a,one,"by hand"`, `b,two,"by hand"`)
	r.want("(SELECT name, body FROM tailrace.notes)", "first,2", "more,2")
	r.want(`(SELECT replace(target_table, '"', ''), next_offset, count(*) FROM tailrace.positions GROUP BY 1, 2)`,
		"public.children,2,300", "public.parents,2,1")
}

func TestActionsRunForKeyChangesAndDeletesOnly(t *testing.T) {
	r, parents, children := newFamily(t, "text", Settings{})
	if !parents.(writer.Referred).HasActions() || children.(writer.Referred).HasActions() {
		t.Error("only the parents have actions")
	}
	steps := []writer.Step{together(writer.NetRows{Table: parents, Recreated: r.list("a bob"), Deleted: r.list("b")})}
	from := "a"
	for i := range 600 {
		steps, from = append(steps, writer.ChangeKey{Table: parents, From: encoded(from), To: encoded(fmt.Sprint(i))}), fmt.Sprint(i)
	}
	r.must(r.write(append(steps, writer.ChangeKey{Table: parents, From: encoded("none"), To: encoded("x")})...))
	r.want("parents", "599,bob,default")
	r.want("children", "1,599")
}

func TestSkippingTriggersTurnsForeignKeysOff(t *testing.T) {
	r, parents, children := newFamily(t, "text", Settings{Triggers: "skip"})
	if parents.(writer.Referred).HasActions() {
		t.Error("no action runs")
	}
	r.must(r.write(together(writer.NetRows{Table: parents, Deleted: r.list("a")}, writer.NetRows{Table: children, Whole: r.list("3 c")})))
	r.want("children", "1,a", "2,b", "3,c")
}

func TestKeyThatComesBackKeepsItsChildren(t *testing.T) {
	onBothPaths(t, func(t *testing.T, staged bool) {
		r, parents, _ := newFamily(t, "citext", Settings{})
		r.stageAll(staged)
		r.must(r.write(together(writer.NetRows{Table: parents, Deleted: r.list("a", "b"), Whole: r.list("A anne"), Partial: r.list("B =")})))
		r.want("parents", `A,anne,"by hand"`, `B,bob,"by hand"`)
		r.want("children", "1,A", "2,B")
		for _, net := range []writer.NetRows{{Whole: r.list("secret x", "SECRET y")}, {Partial: r.list("a =", "A =")}} {
			net.Table = parents
			if fault := r.wantFault(r.write(together(net)), "parents", change.BadRecord, 0); !fault.Unique {
				t.Error("less folding would tell the two keys apart")
			}
		}
	})
}

func TestRowMovesBetweenTwoTopicsOfOneTable(t *testing.T) {
	r, first, _ := newFamily(t, "text", Settings{})
	route := routeTo("parents")
	route.Topic = "other"
	second := r.bindRoute(route, "id own name")
	r.must(r.write(together(
		writer.NetRows{Table: second, Whole: r.list("a moved ann", "c new bob")}, writer.NetRows{Table: first, Deleted: r.list("a", "b")})))
	r.want("parents", "a,ann,moved", "c,bob,new")
	r.want("children", "1,a")
}

func TestFaultsNameTheirTable(t *testing.T) {
	r, _, _ := newFamily(t, "text", Settings{})
	r.Exec(t, `CREATE TABLE parts (id text PRIMARY KEY, place point, note text CHECK (note <> 'secret')) PARTITION BY LIST (id);
		CREATE TABLE part PARTITION OF parts FOR VALUES IN (1); GRANT ALL ON parts TO PUBLIC`)
	parents, children, parts := r.bind("parents", "id name"), r.bind("children", "id ref"), r.bind("parts", "id place note")
	write := func(net writer.NetRows) error {
		return r.write(together(writer.NetRows{Table: children, Whole: r.list("3 a")}, net))
	}
	if fault := r.wantFault(write(writer.NetRows{Table: parents, Whole: r.list("secret ann")}),
		"parents", change.Blocked, change.ConstraintConflict); !fault.Unique {
		t.Error("the violation is not reported as a unique one")
	}
	fault := r.wantFault(write(writer.NetRows{Table: children, Whole: r.list("4 secret")}),
		"children", change.Blocked, change.ConstraintConflict)
	if fault.Unique || !strings.Contains(fault.Remedy, `DROP CONSTRAINT "children_ref_fkey"`) {
		t.Errorf("a foreign key gives %+v", fault.Fault)
	}
	for row, column := range map[string]string{"1 secret x": "place", "1 (1,1) secret": "note"} {
		fault := r.wantFault(write(writer.NetRows{Table: parts, Whole: r.list(row)}), "parts", change.BadRecord, 0)
		if fault.Column != column {
			t.Errorf("got %+v, want the column %s", fault.Fault, column)
		}
	}
	r.wantFault(write(writer.NetRows{Table: parts, Whole: r.list("secret - x")}), "parts", change.Blocked, 0)

	fault = r.wantFault(r.write(together(writer.NetRows{Table: children, Whole: r.list("3 x")},
		writer.NetRows{Table: parents, Partial: r.list("x =", "a =", "y =")})), "parents", change.Redo, change.MissingRows)
	if fault.Table != parents || !slices.Equal(fault.TableFault.Missing, []int{0, 2}) {
		t.Errorf("the missing rows are %v", fault.TableFault.Missing)
	}
	r.wantFault(r.write(writer.Together{Truncates: []writer.Truncate{{Route: routeTo("parents")}}}),
		"parents", change.Blocked, change.ConstraintConflict)

	for _, alter := range []string{"ALTER name TYPE varchar(9)", "DROP name"} {
		r.Exec(t, "ALTER TABLE parents "+alter)
		r.wantFault(write(writer.NetRows{Table: parents, Whole: r.list("c cy")}), "parents", change.Redo, change.Stale)
	}
	r.want("children", "1,a", "2,b")

	r.Exec(t, "ALTER TABLE children ALTER CONSTRAINT children_ref_fkey DEFERRABLE")
	r.wantFault(write(writer.NetRows{Table: children, Whole: r.list("4 secret")}), "children", change.Blocked, change.ConstraintConflict)
}

func TestTogetherKeepsEachKindOfTable(t *testing.T) {
	onBothPaths(t, func(t *testing.T, staged bool) {
		r := newReplica(t, `CREATE TABLE soft (id text PRIMARY KEY, name text, _deleted text); CREATE TABLE log (id text PRIMARY KEY, name text);
			CREATE TABLE made (n_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n_ticket bigint GENERATED ALWAYS AS IDENTITY, name text,
				shout text GENERATED ALWAYS AS (upper(name)) STORED)`, Settings{})
		r.stageAll(staged)
		softRoute, logRoute := routeTo("soft"), routeTo("log")
		softRoute.Mode, logRoute.Mode = change.SoftDeleteMode, change.AppendMode
		soft, log := r.bindRoute(softRoute, "id name _deleted"), r.bindRoute(logRoute, "id name")
		made := r.bind("made", "n_id n_ticket name shout")
		r.must(r.write(together(writer.NetRows{Table: soft, Whole: r.list("1 a false", "2 b false")},
			writer.NetRows{Table: log, Whole: r.list("1 a")}, writer.NetRows{Table: made, Whole: r.list("#1 #5 a -", "#2 #6 b -")})))
		r.must(r.write(together(writer.NetRows{Table: soft, Marked: r.list("1 = true", "3 = true", "4 d true"), Partial: r.list("2 = false")},
			writer.NetRows{Table: log, Whole: r.list("1 a", "2 b")},
			writer.NetRows{Table: made, Whole: r.list("#1 #7 c -"), Partial: r.list("#2 #8 = -")})))
		r.want("soft", "1,a,true", "2,b,false", "4,d,true")
		r.want("log", "1,a", "2,b")
		r.want("made", "1,7,c,C", "2,8,b,B")
		r.wantFault(r.write(together(writer.NetRows{Table: soft, Partial: r.list("1 = false")})), "soft", change.Redo, change.MissingRows)
		r.wantFault(r.write(together(writer.NetRows{Table: log, Whole: r.list("1 secret")})), "log", change.Blocked, change.ConstraintConflict)
		r.wantFault(r.write(writer.ChangeKey{Table: made, From: encoded("#1"), To: encoded("#3")}), "made", change.Blocked, 0)
	})
}

func TestLargeWritesNeedStagingAndLargeValuesDoNot(t *testing.T) {
	r := newReplica(t, `CREATE TABLE files (id text PRIMARY KEY, body text, note text); ALTER TABLE files ALTER body SET STORAGE EXTERNAL;
		DO $$ BEGIN EXECUTE format('REVOKE TEMP ON DATABASE %I FROM PUBLIC', current_database()); END $$`, Settings{})
	files, large := r.bind("files", "id body note"), strings.Repeat("x", change.LargeBytes+1)
	r.must(r.write(together(writer.NetRows{Table: files, Whole: r.list("1 "+large+" a", "2 b b")})))
	r.must(r.write(together(writer.NetRows{Table: files, Partial: r.list("2 " + large + " =")})))

	many, rows := r.list(), 1+maxUnstagedBytes/change.LargeBytes
	for i := range rows {
		many.Append(encoded(fmt.Sprint(3+i, " ", large, " c")))
	}
	r.must(many.Spill())
	write := func() error { return r.write(together(writer.NetRows{Table: files, Whole: many})) }
	fault := r.wantFault(write(), "files", change.Blocked, change.TooLarge)
	r.Exec(t, fault.Remedy)
	r.wantFault(write(), "files", change.Redo, change.Stale)
	files = r.bind("files", "id body note")
	r.must(write())
	if got := pgtest.Value[int](t, r.Database, "SELECT count(*) FROM files WHERE body = $1", large); got != rows+2 {
		t.Errorf("%d rows have the value, want %d", got, rows+2)
	}
}

func TestTogetherScansNoTable(t *testing.T) {
	onBothPaths(t, func(t *testing.T, staged bool) {
		// The planner believes the table to be empty. The trigger sees what the transaction has read.
		r := newReplica(t, `CREATE TABLE items (id text PRIMARY KEY, name text) WITH (autovacuum_enabled = false); ANALYZE items;
			CREATE TABLE seen (rows bigint); CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO seen
				VALUES (pg_stat_get_xact_tuples_returned('items'::regclass) + pg_stat_get_xact_tuples_returned('items_pkey'::regclass));
				RETURN NULL; END $$;
			CREATE TRIGGER see AFTER DELETE ON items EXECUTE FUNCTION see()`, Settings{Triggers: "fire"})
		r.Exec(t, "INSERT INTO items SELECT generate_series(1, 5000), 'old'")
		r.stageAll(staged)
		items := r.bind("items", "id name")
		r.must(r.write(writer.ChangeKey{Table: items, From: encoded("4"), To: encoded("x")},
			together(writer.NetRows{Table: items, Deleted: r.list("1"), Partial: r.list("2 ="), Whole: r.list("3 new")})))
		r.want("(SELECT rows BETWEEN 1 AND 50 FROM seen)", "t")
	})
}

func TestBindRefusesAForeignKeyThatIsAddedLater(t *testing.T) {
	r := newReplica(t, `CREATE TABLE parents (id text PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE part PARTITION OF parents DEFAULT;
		CREATE TABLE children (id text PRIMARY KEY, ref text)`, Settings{})
	keeping := routeTo("children")
	keeping.IgnoreDeletes = true
	r.writer.Relations.SetRoutes([]writer.Route{routeTo("part"), keeping})
	part := r.bind("part", "id")
	r.Exec(t, "ALTER TABLE children ADD FOREIGN KEY (ref) REFERENCES parents ON DELETE CASCADE")
	r.wantFault(r.write(together(writer.NetRows{Table: part, Deleted: r.list("a")})), "part", change.Redo, change.Stale)
	for _, route := range []writer.Route{routeTo("part"), keeping} {
		_, err := r.writer.Writer.Bind(t.Context(), route, part.(*table).shape)
		if fault := change.Lasting(err); fault == nil || !strings.Contains(fault.Remedy, `DROP CONSTRAINT "children_ref_fkey"`) {
			t.Errorf("binding %s gives %v", route.Topic, err)
		}
	}
}

func TestRepairsKeepForeignKeysOn(t *testing.T) {
	r := newReplica(t, `CREATE TABLE users (id text PRIMARY KEY, email text REFERENCES users, note text)`, Settings{})
	u := bindUsersAs(t, r.writer, usersShape)
	u.add(change.Upsert, "1", "2", "x")
	u.add(change.Upsert, "2", "1", "y")
	u.must(u.write(t.Context()))
	u.add(change.Delete, "1", "", "")
	if err := u.write(t.Context()); change.ReasonOf(err) != change.ConstraintConflict {
		t.Errorf("the delete of a row that is referred to gives %v", err)
	}
	r.want("users", "1,2,x", "2,1,y")
}

func TestPostgresKeyChangeAcrossPartitionsKeepsItsChildren(t *testing.T) {
	r := newReplica(t, `CREATE TABLE parents (id text PRIMARY KEY) PARTITION BY LIST (id);
		CREATE TABLE first PARTITION OF parents FOR VALUES IN ('a'); CREATE TABLE rest PARTITION OF parents DEFAULT;
		CREATE TABLE children (ref text REFERENCES parents ON DELETE CASCADE ON UPDATE CASCADE);
		INSERT INTO parents VALUES ('a'); INSERT INTO children VALUES ('a')`, Settings{})
	err := r.write(writer.ChangeKey{Table: r.bind("parents", "id"), From: encoded("a"), To: encoded("b")})
	if pgtest.Value[bool](t, r.Database, "SELECT current_setting('server_version_num')::integer < 150000") {
		r.wantFault(err, "parents", change.Blocked, 0)
		r.want("children", "a")
		return
	}
	r.must(err)
	r.want("children", "b")
}
