package worker_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/tailrace-cdc/tailrace/tests/events"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

const shopHeartbeats = "__debezium-heartbeat.shop"

func hoursAgo(hours int) time.Time { return time.Now().Add(-time.Duration(hours) * time.Hour) }

func heartbeat(topic, connector string, at time.Time) *kgo.Record {
	record := message{`{"serverName":"` + connector + `"}`, fmt.Sprintf(`{"ts_ms":%d}`, at.UnixMilli())}.record(topic)
	record.Timestamp = at
	return record
}

var eventMicros = regexp.MustCompile(`"ts_us":\d+`)

// changedAt moves a record's time at the source, and leaves its time in Kafka.
func changedAt(record *kgo.Record, at time.Time) *kgo.Record {
	record.Value = eventMicros.ReplaceAll(record.Value, fmt.Appendf(nil, `"ts_us":%d`, at.UnixMicro()))
	return record
}

// freshnessIn returns each topic's connector, age in whole hours, and whether it has heartbeats.
func freshnessIn(t *testing.T, status string) (found []string) {
	t.Helper()
	var parsed struct {
		Topics []struct {
			Source *struct {
				Connector  string
				SeenAt     time.Time `json:"seen_at"`
				AgeSeconds float64   `json:"age_seconds"`
				Heartbeats bool
			}
		}
	}
	must(t, json.Unmarshal([]byte(status), &parsed))
	for _, topic := range parsed.Topics {
		text := "unknown"
		if source := topic.Source; source != nil {
			hours := int(source.AgeSeconds/3600 + 0.5)
			equal(t, "the hours since seen_at", int(time.Since(source.SeenAt).Hours()+0.5), hours)
			text = fmt.Sprintf("%s %dh %t", source.Connector, hours, source.Heartbeats)
		}
		found = append(found, text)
	}
	return found
}

func (s *scene) wantFreshness(want string) {
	s.t.Helper()
	equal(s.t, "the freshness", fmt.Sprint(freshnessIn(s.t, s.command("status", "--json").Want(s.t, 0).Stdout)), want)
}

func (s *scene) waitFreshness(w *harness.Worker, want string) (status string) {
	s.t.Helper()
	harness.Eventually(s.t, func() error {
		_, status = w.Get(s.t, "/status")
		if got := fmt.Sprint(freshnessIn(s.t, status)); got != want {
			return fmt.Errorf("the freshness is %s, want %s", got, want)
		}
		return nil
	})
	return status
}

func TestFreshnessTellsAStoppedConnectorFromAQuietTable(t *testing.T) {
	s := newScene(t)
	s.config["kafka.topics"] = `["shop.*", "bank.*"]`
	loans := s.source(events.NewTable("bank.public.loans", []string{"id"}, events.BigintColumn("id")), 1)
	busy, _, quiet := s.items("busy", 2), s.items("empty", 1), s.items("quiet", 1)
	s.wantFreshness("[unknown unknown unknown unknown]")

	loan, deleted := loans.Create(events.Row{events.Int(1)}), busy.Delete(item(9, ""))
	loan.Timestamp, deleted.Timestamp = hoursAgo(7), hoursAgo(5)
	s.produce(loan, quiet.createAt(1, hoursAgo(30)), busy.createAt(1, hoursAgo(6)), deleted, busy.Tombstone(item(9, "")))
	s.drain(0)
	s.wantFreshness("[bank 7h false shop 5h false shop 5h false shop 5h false]")
	s.command("status").Want(t, 0, "AS OF", "up to date", " 5h0m", "connector shop: its newest change is 5h", "heartbeat.interval.ms")

	const namesake = "__debezium-heartbeat.eu.shop"
	s.broker.CreateTopic(t, shopHeartbeats, 3)
	s.broker.CreateTopic(t, namesake, 1)
	s.produce(heartbeat(shopHeartbeats, "shop", hoursAgo(2)), heartbeat(namesake, "eu.shop", time.Now()))
	const stopped = "[bank 7h false shop 2h true shop 2h true shop 2h true]"
	s.command("status").Want(t, 0, "connector shop: its newest change or heartbeat is 2h", "has stopped or is far behind")

	// This worker has no record to apply.
	w := s.run()
	s.waitFreshness(w, stopped)
	harness.Eventually(t, func() error {
		if _, status := w.Get(t, "/status"); !regexp.MustCompile(`"up to date as of 7h\w+ ago"`).MatchString(status) {
			return fmt.Errorf("the status is %s", status)
		}
		return nil
	})

	beat := heartbeat(shopHeartbeats, "shop", time.Unix(time.Now().Unix(), 0))
	s.produce(beat)
	s.waitMetric(w, float64(beat.Timestamp.Unix()), "tailrace_source_seen_timestamp_seconds", `connector="shop"`, `topic="shop.public.quiet"`)
	s.waitMetric(w, 3, "tailrace_source_heartbeats")
	lacks(t, s.command("status").Want(t, 0, "connector bank").Stdout, "connector shop")
	quiet.check()
}

func TestFreshnessShowsAConnectorsBacklogDespiteHeartbeats(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 1)
	s.broker.CreateTopic(t, shopHeartbeats, 1)
	s.produce(changedAt(i.createAt(1, time.Now().Add(-time.Second)), hoursAgo(3)), heartbeat(shopHeartbeats, "shop", time.Now()))
	s.wantFreshness("[shop 3h true]")
	s.config["kafka.topics"] = `["shop.*", "` + shopHeartbeats + `"]`
	s.wantFreshness("[shop 3h true shop 3h true]")
}

func TestFreshnessOfPlainRowsWithHeartbeatsThatOnlyTheConnectorNames(t *testing.T) {
	s := newScene(t)
	s.config["events"] = "rows"
	row := message{`{"id":1}`, `{"id":1}`}.record(s.items("items", 1).Topic())
	row.Timestamp = hoursAgo(4)
	s.broker.CreateTopic(t, "pulse", 1)
	s.produce(row, heartbeat("pulse", "shop", hoursAgo(1)), heartbeat("pulse", "bank", time.Now()))
	s.wantFreshness("[ 4h false]")

	connect := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"topic.prefix": "shop", "topic.heartbeat.name": "pulse"}`)
	}))
	s.config["source.connector"] = strconv.Quote(connect.URL + "/connectors/shop")
	s.wantFreshness("[shop 1h true]")
	connect.Close()
	s.wantFreshness("[ 4h false]")
}

// A worker may hold such a record already, and has no memory for a second copy.
func TestFreshnessLeavesOutLargeRecords(t *testing.T) {
	s := newScene(t)
	small, raw, packed := s.items("small", 1), s.items("raw", 1), s.items("packed", 1)
	large := item(1, strings.Repeat("x", 9<<20))
	s.produce(small.createAt(1, hoursAgo(2)))
	s.produceLarge(raw.Create(large))
	producer := s.broker.Client(t, kgo.ProducerBatchMaxBytes(10<<20), kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	must(t, producer.ProduceSync(t.Context(), packed.Create(large)).FirstErr())
	s.wantFreshness("[shop 2h false shop 2h false shop 2h false]")
}

func TestFreshnessWithoutTheRightToReadHeartbeats(t *testing.T) {
	s := newScene(t)
	allow := func(kind kmsg.ACLResourceType, prefix string, operation kmsg.ACLOperation) kfake.ACL {
		return kfake.ACL{Resource: kind, Name: prefix, Pattern: kmsg.ACLResourcePatternTypePrefixed, Operation: operation, Allow: true}
	}
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.EnableSASL(), kfake.EnableACLs(), kfake.Superuser("PLAIN", "admin", "admin"),
		kfake.User("PLAIN", "app", "app", allow(kmsg.ACLResourceTypeGroup, s.config.Group(), kmsg.ACLOperationRead),
			allow(kmsg.ACLResourceTypeTopic, "shop.", kmsg.ACLOperationRead), allow(kmsg.ACLResourceTypeTopic, "__", kmsg.ACLOperationDescribe)))
	must(t, err)
	t.Cleanup(cluster.Close)
	s.broker = harness.Dial(t, cluster.ListenAddrs(), kgo.SASL(plain.Auth{User: "admin", Pass: "admin"}.AsMechanism()))
	s.config["kafka.brokers"] = strconv.Quote(s.broker.Addresses[0])
	s.config["kafka.mechanism"], s.config["kafka.username"], s.config["kafka.password"] = "plain", "app", "app"

	i := s.items("items", 1)
	s.broker.CreateTopic(t, shopHeartbeats, 1)
	s.produce(i.createAt(1, hoursAgo(3)), heartbeat(shopHeartbeats, "shop", time.Now()))
	w := s.run()
	s.catchUp()
	s.waitFreshness(w, "[shop 3h false]")
	s.waitMetric(w, 0, "tailrace_waiting")
	s.command("status").Want(t, 0, "grant Describe and Read on "+shopHeartbeats)
	i.check()
}
