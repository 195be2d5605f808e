package worker_test

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/events"
)

// deliverAt is like deliver, with one timestamp for all records.
func (s *shopScene) deliverAt(at time.Time, records ...[]*kgo.Record) {
	s.t.Helper()
	all := slices.Concat(records...)
	for i, record := range all {
		all[i] = route(record)
		all[i].Timestamp = at
	}
	s.produce(all...)
}

// changeOrderKey changes an order's key, and leaves its note out as unchanged.
func (s *shopScene) changeOrderKey(from, to int64) []*kgo.Record {
	return s.orders.UpdateKey(item(from, ""), item(to, placeholderText))
}

func (s *shopScene) createOrders(from, to int64) []*kgo.Record {
	return eachID(from, to, func(id int64) *kgo.Record { return s.orders.Create(item(id, string(rune('a'+id-1)))) })
}

func TestPostgresKeyChangeAfterAnotherTablesTruncateKeepsTheNewestValue(t *testing.T) {
	s := newShopScene(t, "")
	s.deliver(s.log.Commit(s.orders.Create(item(1, "old"))))
	s.drain(0)
	s.deliver(s.log.Commit(append([]*kgo.Record{s.orders.Update(item(1, "new")), s.lines.Truncate()}, s.changeOrderKey(1, 2)...)...))
	s.drain(0)
	s.wantState("2=new / ")
	s.deliver(s.log.Commit(slices.Concat(s.changeOrderKey(2, 3), []*kgo.Record{s.lines.Truncate()}, s.changeOrderKey(3, 4))...))
	s.drain(0)
	s.wantState("4=new / ")
}

func TestPostgresMissingValueAfterAnotherTablesTruncateNullsOnlyItsOwnRow(t *testing.T) {
	s := newShopScene(t, "")
	s.mapTables("orders, columns: {note: {invalid: set_null}}")
	s.deliver(s.log.Commit(s.orders.Create(item(1, "kept"))))
	s.drain(0)
	s.deliver(s.log.Commit(s.orders.Update(item(1, placeholderText)), s.lines.Truncate(), s.orders.Update(item(2, placeholderText))))
	s.drain(0)
	s.wantState("1=kept 2= / ")
}

func TestPostgresEventsWithoutMetadataKeepTheSourcesOrder(t *testing.T) {
	s := newShopScene(t, "")
	s.target.exec("ALTER TABLE lines DROP CONSTRAINT lines_order_id_fkey")
	records := slices.Concat(s.createOrders(7, 12), []*kgo.Record{s.orders.Truncate()}, s.createOrders(1, 6))
	for id := range int64(6) {
		records = append(records, s.changeOrderKey(id+1, id+21)...)
	}
	s.deliverAt(time.Now(), s.log.WithoutMetadata(records...))
	s.deliver(s.placeOrder(30))
	s.drain(0)
	s.wantState("21=a 22=b 23=c 24=d 25=e 26=f 30 / 30>30")
}

func TestPostgresLogicalMessageIsNotAwaitedAsATable(t *testing.T) {
	const message = `{"data_collection":"io.debezium.connector.postgresql.LogicalDecodingMessageMonitor$LogicalDecodingMessageId@5f1c2b7e",` +
		`"event_count":1},`
	s := newShopScene(t, "")
	s.config["kafka.topics"] = `["shop.*"]`
	records := s.placeOrder(1)
	records[3].Value = bytes.Replace(records[3].Value, []byte(`"data_collections":[`), []byte(`"data_collections":[`+message), 1)
	s.deliver(records)
	s.drain(0)
	s.wantState("1 / 1>1")
}

// Only an event shows that a table's events go to a topic of another name, and the ENDs may have been read before it.
func TestPostgresRoutedTableIsAwaitedFromItsFirstEventOn(t *testing.T) {
	const routed = "shop.routed"
	s := newShopScene(t, "")
	s.broker.CreateTopic(t, routed, shopPartitions)
	s.config["kafka.topics"], s.config["tables"] = `["shop.public.orders", "shop.routed"]`, "[{topic: shop.routed, name: lines}]"
	first, second, third := s.log.Commit(s.orders.Create(item(1, private))), s.placeOrder(2), s.placeOrder(3)
	second[2].Topic, third[2].Topic = routed, routed
	s.deliver(first, []*kgo.Record{second[0], second[3], third[0], third[3]})
	w := s.run()
	s.waitState("1 / ")
	s.deliver(second[2:3])
	s.waitMetric(w, 2, "tailrace_records_total")
	s.deliver([]*kgo.Record{second[1], third[1]})
	s.waitMetric(w, 4, "tailrace_records_total")
	s.waitState("1 2 / 2>2")
	s.deliver(third[2:3])
	s.waitState("1 2 3 / 2>2 3>3")
	s.wantNoMark()
}

// truncateBetweenOrders returns three transactions, with timestamps for them, and starts in table mode.
func (s *shopScene) truncateBetweenOrders() (before, truncate, after []*kgo.Record, at time.Time) {
	s.target.exec("ALTER TABLE lines DROP CONSTRAINT lines_order_id_fkey")
	s.config["target.consistency"] = "table"
	at = time.Now().Add(-time.Second)
	return s.log.Commit(s.createOrders(7, 12)...), s.log.Commit(s.orders.Truncate()), s.log.Commit(s.createOrders(1, 6)...), at
}

// inOtherPartitions splits records into the events outside a truncate's partition, and the rest.
func inOtherPartitions(records []*kgo.Record) (others, rest []*kgo.Record) {
	for _, record := range records {
		if route(record).Partition != 0 {
			others = append(others, record)
		} else {
			rest = append(rest, record)
		}
	}
	return others, rest
}

func TestPostgresTruncateOfTableModeRemovesRowsThatComeAfterTheSwitch(t *testing.T) {
	s := newShopScene(t, "")
	before, truncate, after, at := s.truncateBetweenOrders()
	late, early := inOtherPartitions(before)
	s.deliverAt(at, early)
	s.deliverAt(at.Add(time.Millisecond), truncate)
	s.drain(0)
	s.config["target.consistency"] = "transaction"
	s.deliverAt(at, late)
	s.deliver(after)
	s.drain(0)
	s.wantState("1=a 2=b 3=c 4=d 5=e 6=f / ")
}

func TestPostgresTruncateSparesRowsThatTableModeHasWrittenAhead(t *testing.T) {
	s := newShopScene(t, "")
	before, truncate, after, at := s.truncateBetweenOrders()
	early, late := inOtherPartitions(after)
	s.deliverAt(at, before)
	s.deliverAt(at.Add(2*time.Millisecond), early)
	s.drain(0)
	s.config["target.consistency"] = "transaction"
	s.deliverAt(at.Add(time.Millisecond), truncate)
	s.deliverAt(at.Add(2*time.Millisecond), late)
	holds(t, s.drain(exitBlocked), "has already applied records from after it", "set target.consistency: table")
	for _, mode := range []string{"table", "transaction"} {
		s.config["target.consistency"] = mode
		s.drain(0)
		s.wantState("1=a 2=b 3=c 4=d 5=e 6=f / ")
	}
}

// With a configured key, one event can delete a row and insert another.
func TestPostgresReleaseDropsARefusedEventThatChangesAConfiguredKey(t *testing.T) {
	s := newShopScene(t, "")
	tags := s.source(events.NewTable("shop.public.tags", nil, events.BigintColumn("id"), events.TextColumn("note")), 1)
	s.target.exec("CREATE TABLE tags (id bigint PRIMARY KEY, note text CHECK (note <> 'refused'))")
	s.mapTables("tags, key: [id]")
	moved := tags.Update(item(2, "refused"))
	moved.Value = bytes.Replace(moved.Value, []byte(`"before":null`), []byte(`"before":{"id":1,"note":"a"}`), 1)
	s.deliver(s.log.Commit(tags.Create(item(1, "a"))), s.log.Commit(s.orders.Create(item(2, private)), moved))
	s.release(finalError(t, s.drain(exitBlocked)))
	s.drain(0)
	s.wantState("2 / ")
	s.wantRows("tags", "1|a")
}

// The replayed delete would cascade to the line of the order that has since taken the key.
func TestPostgresRewoundDeleteCascadesToNoLaterRow(t *testing.T) {
	s := newShopScene(t, "ON DELETE CASCADE")
	s.log = events.NewMariaDBLog("shop")
	s.deliver(s.placeOrder(1), s.log.Commit(s.orders.Delete(item(1, ""))), s.placeOrder(1))
	s.drain(0)
	s.command("offsets", "reset", s.orders.Topic(), "--to", "earliest").Want(t, 0)
	_, command, _ := strings.Cut(finalError(t, s.drain(exitBlocked)), "`tailrace ")
	command, _, _ = strings.Cut(command, "`")
	s.wantState("1 / 1>1")
	s.command(strings.Fields(command)...).Want(t, 0)
	s.drain(0)
	s.wantState("1 / 1>1")
}

// The rows of one COPY share an LSN. After a restart inside their transaction, they can also have the numbers of earlier events.
func TestPostgresRenumberedRowsOfOneCopyAreAllAppended(t *testing.T) {
	const rows = 9
	s := newShopScene(t, "")
	s.target.exec("DROP TABLE lines, orders")
	s.mapTables("orders, mode: append")
	tx := s.log.Begin()
	begin, before, copied := tx.BeginRecord(), tx.AddAll(s.createOrders(1, rows)...), tx.AddAll(s.createOrders(rows+1, 2*rows)...)
	lsn, numbers := regexp.MustCompile(`"lsn":\d+`), regexp.MustCompile(`"total_order":\d+,"data_collection_order":\d+`)
	shared := lsn.Find(copied[0].Value)
	for i, record := range copied {
		renumbered := fmt.Appendf(nil, `"total_order":%d,"data_collection_order":%[1]d`, i+1)
		record.Value = numbers.ReplaceAll(lsn.ReplaceAll(record.Value, shared), renumbered)
	}
	end := tx.End()
	end.Value = bytes.ReplaceAll(end.Value, fmt.Append(nil, `"event_count":`, 2*rows), fmt.Append(nil, `"event_count":`, rows))
	s.deliver([]*kgo.Record{begin}, before, []*kgo.Record{begin}, copied, copied, []*kgo.Record{end})
	s.drain(0)
	s.wantSelected("orders", "count(*), count(DISTINCT id) AS ids", "18|18")
}
