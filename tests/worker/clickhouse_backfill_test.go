package worker_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

var backfillEuro = []string{"backfill", topicOfT, "currency", "--value", "EUR"}

// withUnfilledColumn leaves a topic blocked for a column that its table has already.
func (s *scene) withUnfilledColumn() {
	s.t.Helper()
	s.withOldRows(1)
	s.addByHand("currency text")
	s.produce(shapeOf("t", requiredCurrency).Create(rowOf(3, dollar)))
}

func TestClickHouseBackfillPrintsAFenceThatHolds(t *testing.T) {
	s := newClickHouseScene(t)
	s.withUnfilledColumn()
	s.config["target.evolve"] = "false"
	s.command(backfillEuro...).Want(t, exitBlocked, "`tailrace pause "+topicOfT+"`")
	s.command("pause", topicOfT).Want(t, 0)
	s.target.exec("%s", pastable.FindString(s.command(backfillEuro...).Want(t, exitBlocked, "ADD CONSTRAINT").Stderr))
	s.command(backfillEuro...).Want(t, 0)
	s.command("resume", topicOfT).Want(t, 0)
	s.drain(0)
	s.wantT("1|EUR", "2|EUR", "3|USD")
}

func TestClickHouseInterruptedBackfillResumesItsTopic(t *testing.T) {
	s := newClickHouseScene(t)
	s.withUnfilledColumn()
	release := s.target.gateway.hold(func(r request) bool { return strings.HasPrefix(r.sql, "ALTER TABLE") })
	command := harness.Start(t, nil, append(backfillEuro, "-c", s.config.Write(t))...)
	harness.Eventually(t, func() error {
		if s.target.heldWrites() == 0 {
			return fmt.Errorf("%s has not begun to alter the table", command)
		}
		return nil
	})
	holds(t, s.command("status").Stdout, "paused")
	command.Signal(t, os.Interrupt)
	command.Wait(t)
	release()
	lacks(t, s.command("status").Stdout, "paused")
	s.command(backfillEuro...).Want(t, 0)
	s.drain(0)
	s.wantT("1|EUR", "2|EUR", "3|USD")
}
