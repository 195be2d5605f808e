package debezium_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

var onMySQL = flag.Bool("bank-mysql", false, "also run the bank on MySQL, with GTIDs and without")

func TestBankIsWholeInAvro(t *testing.T) {
	t.Parallel()
	registry, settings := harness.NewRegistry(t, nil), []string{}
	for name, value := range registry.ConverterSettings(true) {
		settings = append(settings, name+"="+value)
	}
	r := openLedger(t, postgresSource(t), 2).captureWithSignals(t, settings...)
	r.config["schema_registry.url"] = strconv.Quote(registry.URL)
	r.wantWholeThenSnapshots(t, everything)
}

func TestBankIsWholeFromABinlog(t *testing.T) {
	t.Parallel()
	t.Run("MariaDB", testBankOnMariaDB)
	if *onMySQL {
		t.Run("MySQL", testBankOnMySQL)
		t.Run("MySQL without GTIDs", testBankWithoutGTIDs)
	}
}

func testBankOnMariaDB(t *testing.T) {
	openLedger(t, binlogSource(t, harness.NewMariaDB(t)), 1).captureWithSignals(t).wantWholeThenSnapshots(t, noCascades)
}

// MySQL 9.6 logs what its cascades change, so the target's keys have no actions.
func testBankOnMySQL(t *testing.T) {
	r := openLedger(t, binlogSource(t, harness.NewMySQL(t)), 1).captureWithSignals(t)
	r.target.Exec(t, "DROP TABLE accounts, entries, orders, items, debezium_signal;"+
		strings.ReplaceAll(ledgerSchema(t), "ON DELETE CASCADE ON UPDATE CASCADE", ""))
	r.wantWholeThenSnapshots(t, everything)
}

// Here the cascades send no events, and the first snapshot is loaded as the manual says for a large one.
func testBankWithoutGTIDs(t *testing.T) {
	server := harness.NewMySQL(t, "--gtid-mode=OFF", "--innodb-native-foreign-keys=ON")
	r := openLedger(t, binlogSource(t, server), 1).captureWithSignals(t, "snapshot.mode=initial_only")
	r.waitSnapshots(t, 1)
	loadLargeSnapshot(t, r.target, r.config)
	r.connector.Reconfigure(t, map[string]string{"snapshot.mode": "initial"})
	r.wantWholeThenSnapshots(t, noCascades)
}

func (l *ledger) captureWithSignals(t *testing.T, settings ...string) *ledgerRun {
	notifications := harness.UniqueName("notifications")
	r := l.capture(t, nil, append(settings, "heartbeat.interval.ms=300",
		"signal.data.collection="+l.source.schema+".debezium_signal", "incremental.snapshot.chunk.size=50",
		"notification.enabled.channels=sink", "notification.sink.topic.name="+notifications)...)
	r.notifications = notifications
	return r
}

// wantWholeThenSnapshots audits the target through a truncate and restarts. Nothing is promised during the snapshots that follow, but
// that they pass and leave the tables equal. Cascades that send no events would leave a snapshot's rows out of date.
func (r *ledgerRun) wantWholeThenSnapshots(t *testing.T, duringSnapshots operations) {
	whole, worker := startAuditor(t, r.target, ledgerInvariants, auditPause()), harness.Run(t, r.config)
	restartWorker := func() {
		worker.Kill(t)
		worker = harness.Run(t, r.config)
	}
	for range *bankRounds {
		for _, step := range []func(){func() {}, func() { r.truncate(t) }, func() { r.restartConnector(t) }, restartWorker} {
			step()
			r.waitApplied(t)
			whole.waitStates(t, r.connector, 10)
		}
	}
	whole.wantNoneBroken(t)

	r.allow(duringSnapshots)
	for _, kind := range []string{"incremental", "blocking"} {
		r.signalSnapshot(t, kind)
		r.waitApplied(t)
	}
	r.allow(everything)
	r.wantEqualAtEnd(t, true)
}

// signalSnapshot returns once Debezium says that it has sent all tables again.
func (r *ledgerRun) signalSnapshot(t *testing.T, kind string) {
	t.Helper()
	var tables []string
	for _, table := range ledgerTables {
		tables = append(tables, r.source.schema+"."+table)
	}
	request, err := json.Marshal(map[string]any{"type": kind, "data-collections": tables})
	harness.Must(t, err)
	before := r.completedSnapshots(t)
	harness.Must(t, r.source.exec(fmt.Sprintf("INSERT INTO debezium_signal VALUES ('%s', 'execute-snapshot', '%s')", kind, request)))
	r.waitSnapshots(t, before+1)
}

func (r *ledgerRun) waitSnapshots(t *testing.T, count int) {
	t.Helper()
	r.connector.Eventually(t, func() error {
		if completed := r.completedSnapshots(t); completed < count {
			return fmt.Errorf("%d snapshots are over, want %d", completed, count)
		}
		return nil
	})
}

func (r *ledgerRun) completedSnapshots(t *testing.T) (count int) {
	broker, topic := harness.Kafka(t), r.notifications
	var unread int64
	for _, end := range broker.EndOffsets(t, topic) {
		unread += end
	}
	client := broker.Client(t, kgo.ConsumeTopics(topic))
	defer client.Close()
	for unread > 0 {
		fetches := client.PollFetches(t.Context())
		harness.Must(t, fetches.Err())
		for record := range fetches.RecordsAll() {
			unread--
			if snapshotCompleted.Match(record.Value) {
				count++
			}
		}
	}
	return count
}

// snapshotCompleted finds the notification's type in JSON and in Avro, and not TABLE_SCAN_COMPLETED.
var snapshotCompleted = regexp.MustCompile(`[^_]COMPLETED`)
