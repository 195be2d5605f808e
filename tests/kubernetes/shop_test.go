package kubernetes_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/url"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/events"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

const (
	password       = "open-sesame"
	readerPassword = "read-only"
	pepper         = "black-pepper"
	partitions     = 4
)

var (
	orders    = events.NewTable("shop.sales.orders", []string{"id"}, events.BigintColumn("id"), events.TextColumn("item"))
	customers = events.NewTable("shop.crm.customers", []string{"id"},
		events.BigintColumn("id"), events.TextColumn("email"), events.TextColumn("card_number"))
)

// shop is the Kafka and the database that the example's values name, and the rows that must get there. Those are also its source.
type shop struct {
	addresses         []string // in pairs: the example's, then the real one
	broker            *harness.Broker
	expected, replica *pgtest.Database
	rows              int64
}

func newShop(t *testing.T) *shop {
	t.Helper()
	server := pgtest.NewServer(t, nil)
	pgtest.Connect(t, server.URL("postgres")).Exec(t, "CREATE DATABASE shop")
	s := &shop{broker: harness.FakeKafka(t), expected: pgtest.Connect(t, server.URL("shop"))}
	s.broker.CreateTopic(t, orders.Topic(), partitions)
	s.broker.CreateTopic(t, customers.Topic(), partitions)
	s.expected.Exec(t, `CREATE ROLE tailrace LOGIN PASSWORD '`+password+`';
		CREATE ROLE reader LOGIN PASSWORD '`+readerPassword+`' IN ROLE pg_read_all_data;
		CREATE SCHEMA sales CREATE TABLE orders (id bigint PRIMARY KEY, item text);
		CREATE SCHEMA crm CREATE TABLE customers (id bigint PRIMARY KEY, email text)`)
	s.expected.Exec(t, "CREATE DATABASE replica OWNER tailrace")
	address, err := url.Parse(s.expected.URL)
	must(t, err)
	address.Path = "replica"
	s.replica = pgtest.Connect(t, address.String())
	s.addresses = []string{"kafka-bootstrap.kafka.svc:9092", s.broker.Addresses[0], "replica.databases.svc:5432", address.Host}
	return s
}

// change adds a row to each partition of each topic.
func (s *shop) change(t *testing.T) {
	t.Helper()
	for partition := range int32(partitions) {
		s.rows++
		item, email := fmt.Sprint("item ", s.rows), fmt.Sprint(s.rows, "@example.com")
		order := orders.Read(events.Row{events.Int(s.rows), events.Text(item)})
		customer := customers.Create(events.Row{events.Int(s.rows), events.Text(email), events.Text("4111")})
		order.Partition, customer.Partition = partition, partition
		s.broker.Produce(t, order, customer)

		hash := hmac.New(sha256.New, []byte(pepper))
		hash.Write([]byte(email))
		s.expected.Exec(t, "INSERT INTO sales.orders VALUES ($1, $2)", s.rows, item)
		s.expected.Exec(t, "INSERT INTO crm.customers VALUES ($1, $2)", s.rows, hex.EncodeToString(hash.Sum(nil)))
	}
}

func (s *shop) waitEqual(t *testing.T) {
	t.Helper()
	harness.Eventually(t, func() error { return harness.Compare(t, s.expected, s.replica, "sales.orders", "crm.customers") })
}
