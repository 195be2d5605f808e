package worker_test

import (
	"fmt"
	"net/url"
	"strconv"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

// insertAfresh is insert by a new client, since the scene's own remembers a topic's id and partitions.
func (i *items) insertAfresh(partition int32, first, end int64) {
	i.scene.t.Helper()
	producer := i.scene.broker.Client(i.scene.t)
	for id := first; id < end; id++ {
		record := i.Create(item(id, itemName(id)))
		record.Partition, i.want[id] = partition, itemName(id)
		must(i.scene.t, producer.ProduceSync(i.scene.t.Context(), record).FirstErr())
	}
}

func TestRefillIgnoresStartFrom(t *testing.T) {
	t.Parallel()
	for _, startFrom := range []string{"latest", "group:old"} {
		t.Run(startFrom, func(t *testing.T) {
			s := newScene(t)
			s.config["kafka.start_from"] = startFrom
			i := s.items("items", 1)
			i.insert(0, 0, 3)
			must(t, s.broker.Admin.CommitAllOffsets(t.Context(), "old", offsetsAt(i, 3)))
			s.drain(0)
			i.insert(0, 3, 8)
			s.drain(0)
			i.without(0, 3).check()

			// No new record runs into the table's absence.
			s.target.exec("DROP TABLE %s", i.table)
			problem := finalError(t, s.drain(exitBlocked))
			holds(t, problem, i.Topic(), "vanished")
			s.paste(problem)
			s.drain(0)
			i.check()

			_, err := s.broker.Admin.DeleteTopic(t.Context(), i.Topic())
			must(t, err)
			s.broker.CreateTopic(t, i.Topic(), 1)
			clear(i.want)
			i.insertAfresh(0, 100, 110)
			must(t, s.broker.Admin.CommitAllOffsets(t.Context(), "old", offsetsAt(i, 3)))
			problem = finalError(t, s.drain(exitBlocked))
			holds(t, problem, i.Topic(), "created again")
			s.target.exec("TRUNCATE TABLE %s", i.table)
			s.paste(problem)
			s.drain(0)
			i.check()
		})
	}
}

func TestAnotherTableNameBlocks(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 2)
	i.insert(0, 0, 5)
	i.insert(1, 5, 8)
	s.drain(0)
	reroute := func(name string) (statements []string) {
		i.table = s.target.table(name)
		s.config["tables"] = fmt.Sprintf("[{topic: '*.items', name: %s}]", i.table)
		problem := s.blocked(i.Topic(), "earlier rows went to", "tailrace offsets")
		statements = pastable.FindAllString(problem, -1)
		if len(statements) != 2 {
			t.Fatalf("want two statements in: %s", problem)
		}
		return statements
	}

	// A row that is deleted by hand shows whether the topic is read again.
	s.target.exec(either("ALTER TABLE %s RENAME TO renamed", "RENAME TABLE %s TO renamed"), i.table)
	s.target.exec("DELETE FROM renamed WHERE id = 0")
	i.insert(0, 8, 10)
	s.paste(reroute("renamed")[0])
	s.drain(0)
	i.without(0, 1).check()

	s.target.create(s.target.table("fresh"), "name text")
	i.insert(1, 10, 12)
	statements := reroute("fresh")
	s.wantRows(i.table)
	s.problemOf(s.run(), "items", "earlier rows went to")
	s.paste(statements[1])
	s.catchUp()
	i.check()
}

// Without a policy for it, a delete would find no row and report no error.
func TestPostgresRowSecurityBlocks(t *testing.T) {
	s := newPostgresScene(t)
	i := s.items("items", 1)
	i.insert(0, 0, 2)
	s.drain(0)
	role := harness.UniqueName("app")
	s.target.exec(`
		CREATE ROLE %[1]s LOGIN PASSWORD 'app' IN ROLE pg_read_all_data, pg_write_all_data;
		ALTER TABLE items ENABLE ROW LEVEL SECURITY;
		CREATE POLICY reads ON items FOR SELECT USING (true)`, role)
	defer s.target.exec("DROP ROLE %s", role)
	address := parseURL(t, s.target.address())
	address.User = url.UserPassword(role, "app")
	s.config["target.url"] = strconv.Quote(address.String())
	s.produce(i.Delete(item(0, "")))
	holds(t, finalError(t, s.drain(exitBlocked)), i.Topic(), "row security", "BYPASSRLS")
	equal(t, "the position", s.positions()[i.partition(0)], 2)

	s.target.exec("ALTER ROLE %s BYPASSRLS", role)
	s.drain(0)
	i.without(0, 1).check()
}

func TestPostgresSecondUniqueIndex(t *testing.T) {
	s := newPostgresScene(t)
	i := s.items("items", 1)
	s.target.create(i.table, "name text CONSTRAINT one_name UNIQUE")
	s.produce(i.Create(item(-1, "x")), i.Create(item(-2, "y")))
	s.drain(0)

	// Folded, the swap loses the step that makes it legal.
	i.insert(0, 0, 600)
	s.produce(i.Update(item(-1, "aside")), i.Update(item(-2, "x")), i.Update(item(-1, "y")))
	i.want[-1], i.want[-2] = "y", "x"
	i.insert(0, 600, 1000)
	s.drain(0)
	i.check()

	s.target.insertItem(i.table, -3, itemName(1300))
	clash := s.positions()[i.partition(0)] + 300
	i.insert(0, 1000, 2000)
	w := s.run()
	blocked := s.waitEvent(w, "partition paused", "one_name")
	equal(t, "the offset", blocked["offset"], fmt.Sprint(clash))
	equal(t, "the position", s.positions()[i.partition(0)], clash)
	before := i.without(1300, 2000)
	before.want[-3] = itemName(1300)
	before.check()

	s.target.exec("DELETE FROM items WHERE id = -3")
	s.waitEvent(w, "resumed", i.Topic())
	s.catchUp()
	i.check()
}
