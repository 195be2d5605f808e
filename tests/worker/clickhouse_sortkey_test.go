package worker_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

var visits = typedOrigin("postgresql", "customer int32", "day "+days, "note string")

const visitColumns = "id Int64, customer Nullable(Int32), day Date32, note String"

// A visit is a row of that table. Customer 0 stands for NULL.
type visit struct {
	customer, month, day int
	note                 string
}

func (v visit) members() string {
	customer := "null"
	if v.customer > 0 {
		customer = fmt.Sprint(v.customer)
	}
	return fmt.Sprintf(`"customer":%s,"day":%d,"note":%q`, customer, 31*v.month+v.day, v.note)
}

func (v visit) row(id int) string {
	customer := "NULL"
	if v.customer > 0 {
		customer = fmt.Sprint(v.customer)
	}
	return fmt.Sprintf("%d|%s|1970-%02d-%02d|%s", id, customer, v.month+1, v.day+1, v.note)
}

// visitHistory changes a few rows at random, with whole before-images.
type visitHistory struct {
	random *rand.Rand
	rows   map[int]visit
}

func (h visitHistory) next() []message {
	id := h.random.IntN(8)
	old, exists := h.rows[id]
	if exists && h.random.IntN(4) == 0 {
		delete(h.rows, id)
		return []message{visits.event("d", id, rowJSON(id, old.members()), "null"), visits.tombstone(id)}
	}
	now := visit{h.random.IntN(3), h.random.IntN(2), h.random.IntN(2), fmt.Sprint("note ", h.random.Int32())}
	h.rows[id] = now
	if !exists {
		return []message{visits.create(id, now.members())}
	}
	return []message{visits.event("u", id, rowJSON(id, old.members()), rowJSON(id, now.members()))}
}

func TestClickHouseRowsMoveWithTheirSortingAndPartitionKeys(t *testing.T) {
	t.Parallel()
	var scenarios []scenario
	for name, c := range map[string]struct{ computed, clauses string }{
		"sorted":                 {"", "ORDER BY (customer, id)"},
		"sorted last":            {"", "ORDER BY (id, day)"},
		"sorted by a function":   {"", "ORDER BY (toStartOfMonth(day), id)"},
		"partitioned":            {"", "PARTITION BY customer ORDER BY id"},
		"partitioned by a month": {"", "PARTITION BY toYYYYMM(day) ORDER BY id"},
		"both":                   {"", "PARTITION BY toYYYYMM(day) ORDER BY (customer, id)"},
		"materialized": {", month UInt8 MATERIALIZED toMonth(day), odd UInt8 MATERIALIZED month % 2",
			"PARTITION BY odd ORDER BY (month, id)"},
	} {
		scenarios = append(scenarios,
			scenario{name: name, definition: laidOut(visitColumns+c.computed, c.clauses+" SETTINGS allow_nullable_key = 1")})
	}
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := newClickHouseScene(t).scenarioSet(scenarios)
			history := visitHistory{rand.New(rand.NewPCG(seed, 0)), map[int]visit{}}
			check := func() {
				var rows []string
				for id, v := range history.rows {
					rows = append(rows, v.row(id))
				}
				for _, y := range scenarios {
					s.wantRows(s.table(y), rows...)
				}
			}
			for _, changes := range []int{10, 1, 3, 40, 2, 1, 8, 20} {
				var records []*kgo.Record
				for range changes {
					for _, m := range history.next() {
						for _, y := range scenarios {
							records = append(records, m.record(y.topic()))
						}
					}
				}
				s.produce(records...)
				s.drain(0)
				check()
			}

			// Neither merges nor a replay of everything may bring an old row back.
			for _, y := range scenarios {
				s.target.exec("OPTIMIZE TABLE %s FINAL", s.table(y))
			}
			check()
			s.target.exec("TRUNCATE tailrace_feeders") // the first group has stopped for good
			s.config["kafka.group"], s.config["kafka.start_from"] = "replay", "earliest"
			s.drain(0)
			check()
		})
	}
}

func TestClickHouseNonKeyOrderNeedsBeforeImages(t *testing.T) {
	first, second := visit{1, 0, 0, "a"}, visit{2, 0, 0, "b"}
	created, kept := visits.create(1, first.members()), []string{first.row(1)}
	scenarios := []scenario{
		{name: "update", records: []message{created, visits.update(1, second.members())}, rows: kept, blocks: []string{"REPLICA IDENTITY FULL"}},
		{name: "rows", settings: asRows, records: []message{visits.flat(1, first.members())}, blocks: []string{"before"}},
		{name: "invented values", records: []message{created, visits.event("d", 1, rowJSON(1, visit{}.members()), "null")}},
		{name: "never there",
			records: []message{created, visits.event("d", 2, rowJSON(2, second.members()), "null"), visits.tombstone(2)}, rows: kept},
	}
	for i := range scenarios {
		scenarios[i].definition = laidOut(visitColumns, "ORDER BY (customer, id) SETTINGS allow_nullable_key = 1")
	}
	t.Parallel()
	t.Run("together", func(t *testing.T) { newClickHouseScene(t).scenarioSet(scenarios).together() })
	t.Run("with restarts", func(t *testing.T) { newClickHouseScene(t).scenarioSet(scenarios).withRestarts() })
}

// A delete is a row too. Were it to expire before the row that it hides, that would come back.
func TestClickHouseDeletesLastAsLongAsTheirRows(t *testing.T) {
	young := visit{1, 1000, 0, "young"}
	created, deleted := visits.create(1, young.members()), visits.event("d", 1, rowJSON(1, young.members()), "null")
	const ttl = "ORDER BY id TTL day + INTERVAL 1 YEAR"
	s := newClickHouseScene(t).scenarioSet([]scenario{
		{name: "deleted", definition: laidOut(visitColumns, ttl), records: []message{created, deleted}},
		{name: "computed", definition: laidOut(visitColumns+", due Date32 MATERIALIZED day + 9", "ORDER BY id TTL due"),
			records: []message{created, deleted}},
		{name: "deletes exempt", definition: laidOut(visitColumns, ttl+" WHERE NOT _deleted"), records: []message{created, visits.delete(1)}},
		{name: "time of writing", definition: laidOut(visitColumns+", seen Date MATERIALIZED today()", "ORDER BY id TTL seen + INTERVAL 1 YEAR"),
			records: []message{created, visits.delete(1)}},
		{name: "recompressed", definition: laidOut(visitColumns, ttl+" RECOMPRESS CODEC(ZSTD(1))"),
			records: []message{created, visits.delete(1)}},
	})
	for _, step := range s.steps() {
		s.produce(step...)
		s.drain(0)
	}
	for _, y := range s.scenarios {
		s.target.exec("ALTER TABLE %s MATERIALIZE TTL SETTINGS mutations_sync = 1", s.table(y))
	}
	s.conclude()
}

func TestClickHouseDeletesThatWouldNotLast(t *testing.T) {
	young := visit{1, 1000, 0, "young"}
	created, invented := visits.create(1, young.members()), visits.event("d", 1, rowJSON(1, visit{}.members()), "null")
	first := visit{1, 0, 1, "a"}
	scenarios := []scenario{
		{
			name: "expiring deletes", definition: laidOut(visitColumns, "ORDER BY id TTL day + INTERVAL 30 DAY WHERE _deleted = 1"),
			records: []message{created}, blocks: []string{"TTL"},
		},
		{
			name: "another partition", definition: laidOut(visitColumns, "PARTITION BY day ORDER BY id"),
			records: []message{visits.create(1, first.members()), invented},
		},
		{
			name: "blank refused", definition: laidOut(visitColumns+", n UInt32 MATERIALIZED toUInt32(note)", "ORDER BY id"),
			records: []message{visits.delete(1)}, pauses: []string{"refuses a value"},
		},
	}
	t.Parallel()
	t.Run("together", func(t *testing.T) { newClickHouseScene(t).scenarioSet(scenarios).together() })
	t.Run("with restarts", func(t *testing.T) { newClickHouseScene(t).scenarioSet(scenarios).withRestarts() })
}

func TestClickHouseTTLAddedUnderAWorker(t *testing.T) {
	y, young := scenario{name: "visits", definition: laidOut(visitColumns, "ORDER BY id")}, visit{1, 1000, 0, "young"}
	s := newClickHouseScene(t).scenarioSet([]scenario{y})
	s.run()
	s.produce(visits.create(1, young.members()).record(y.topic()))
	s.catchUp()
	s.target.exec("ALTER TABLE %s MODIFY TTL day + INTERVAL 1 YEAR SETTINGS mutations_sync = 1", s.table(y))
	s.produce(visits.event("d", 1, rowJSON(1, young.members()), "null").record(y.topic()))
	s.catchUp()
	s.target.exec("ALTER TABLE %s MATERIALIZE TTL SETTINGS mutations_sync = 1", s.table(y))
	s.wantRows(s.table(y))
}
