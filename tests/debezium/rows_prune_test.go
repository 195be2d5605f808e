package debezium_test

import (
	"errors"
	"testing"
	"time"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

func TestPruneAfterALostSlot(t *testing.T) {
	t.Parallel()
	const users = "CREATE TABLE users (id int PRIMARY KEY, email text NOT NULL UNIQUE)"
	source, prefix := pgtest.NewDatabase(t), harness.UniqueName("source")
	source.Exec(t, users+`; INSERT INTO users SELECT id, id || '@example.com' FROM generate_series(1, 100) id;
		CREATE TABLE debezium_signal (id varchar(42) PRIMARY KEY, type varchar(32) NOT NULL, data varchar(2048))`)
	topic, settings := prefix+".public.users", map[string]string{"topic.prefix": prefix, "signal.data.collection": "public.debezium_signal"}
	replicas := newReplicas(t, topic)
	replicas[0].exec(t, users)
	now := func() string { return time.Now().UTC().Format(time.RFC3339Nano) }

	// The connector and its slot last as long as the subtest.
	t.Run("first snapshot", func(t *testing.T) {
		capture := harness.CapturePostgres(t, source, settings)
		capture.WaitStreaming(t)
		capture.WaitCaughtUp(t)
		for _, r := range replicas {
			r.drainAndCompare(t, source, "users")
		}
	})
	source.Exec(t, "DELETE FROM users WHERE id <= 20; INSERT INTO users VALUES (101, '1@example.com')")
	before := now()
	capture := harness.CapturePostgres(t, source, settings)
	capture.WaitStreaming(t)
	capture.WaitCaughtUp(t)
	replicas[0].drainUntilStopped(t).WaitLog(t, "a unique index is violated")
	harness.Drain(t, replicas[1].config)
	for _, r := range replicas {
		harness.Command(t, r.config, "verify").Want(t, 1, "suspect", "tailrace prune")
		harness.Command(t, r.config, "prune", topic, "--before", before, "--yes").Want(t, 0, "deleted: 20")
		r.drainAndCompare(t, source, "users")
		harness.Command(t, r.config, "verify", "--repair").Want(t, 0, ": equal")
		r.wantEqual(t, source, "users")
	}

	for _, kind := range []string{"incremental", "blocking"} {
		before, sent := now(), replicas[0].stored(t)
		request := `{"data-collections": ["public.users"], "type": "` + kind + `"}`
		source.Exec(t, "INSERT INTO debezium_signal VALUES ('"+kind+"', 'execute-snapshot', '"+request+"')")
		capture.Eventually(t, func() error {
			var records int64
			for _, end := range replicas[0].broker.EndOffsets(t, topic) {
				records += end
			}
			if records < sent+81 {
				return errors.New("the snapshot is not over")
			}
			return nil
		})
		for _, r := range replicas {
			r.exec(t, "INSERT INTO users (id, email) VALUES (0, 'stale') "+map[string]string{postgres: "ON CONFLICT DO NOTHING"}[r.kind])
			harness.Drain(t, r.config)
			result := harness.Command(t, r.config, "prune", topic, "--before", before, "--yes")
			if kind == "incremental" {
				result.Want(t, 2, "incremental")
				continue
			}
			result.Want(t, 0, "deleted: 1")
			r.wantEqual(t, source, "users")
		}
	}
}
