package worker_test

import (
	"fmt"
	"maps"
	"math/big"
	"regexp"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/events"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

// released starts the first release's binary.
func (s *scene) released(config harness.Config, args ...string) *harness.Worker {
	s.t.Helper()
	return harness.StartBinary(s.t, harness.ReleasedBinary(s.t, harness.FirstRelease), nil, append(args, "-c", config.Write(s.t))...)
}

func TestStateOfTheFirstReleaseOpensWhole(t *testing.T) {
	s := newScene(t)
	s.config["dead_letter.enabled"] = "true"
	p := s.placed(3, kafkasPartitioner)
	prices := s.source(sourceTable("prices", events.VariableDecimalColumn("amount").Nullable()), 1)
	price := func(id, cents int64) events.Row {
		return events.Row{events.Int(id), events.VariableDecimal(big.NewInt(cents), 2)}
	}
	p.insertAll(30)
	s.produce(prices.Create(price(1, 951)))
	s.released(s.config, "run", "--drain").WantExit(t, 0)
	fix := s.target.refuse(p.table, "refused")
	p.produce(p.Update(item(40, "refused")))
	s.released(s.config, "run", "--drain").WantExit(t, 0)
	positions := s.positions()

	s.command("check").Want(t, 0, "stored position (offsets to apply: 0)")
	s.drain(0)
	equalOffsets(t, "positions", s.positions(), positions)
	s.command("dlq", "list").Want(t, 0, p.Topic())
	fix()
	s.command("dlq", "replay").Want(t, 0)
	p.want[40] = "refused"

	p.changeAll(30, "new release")
	s.produce(prices.Create(price(2, 1025)))
	s.drain(0)
	p.check()
	s.wantRows(s.target.table("prices"), "1|9.51", "2|10.25")
	s.command("verify").Want(t, 0)
	s.wantNoMark()

	// Its note of who writes to the table still counts.
	rival := maps.Clone(s.config)
	rival["kafka.group"], rival["kafka.start_from"] = "rival", "earliest"
	harness.Command(t, rival, "check").Want(t, exitBlocked, "also feeds this table")

	// And the way back is open.
	p.insertAll(30)
	s.released(s.config, "run", "--drain").WantExit(t, 0)
	p.check()
}

func TestWorkersOfTwoReleasesOverlap(t *testing.T) {
	const rows = 300
	s := newScene(t)
	s.config["kafka.session_timeout"] = "6s"
	p := s.placed(4, kafkasPartitioner)
	old := s.released(s.config, "run")
	p.insertAll(rows)
	s.catchUp()
	current, round := s.run(), 0
	change := func() {
		round++
		p.insertAll(rows)
		p.changeAll(rows, fmt.Sprint("round ", round))
	}
	harness.Eventually(t, func() error {
		change()
		for _, w := range []*harness.Worker{old, current} {
			if _, owns := w.Metric(t, "tailrace_lag_records"); !owns {
				return fmt.Errorf("%s has no partition", w)
			}
		}
		return nil
	})
	change()
	s.catchUp()
	p.check()
	change()
	s.stop(old)
	change()
	s.catchUp()
	p.check()
	s.wantNoMark()
}

// upgradeWithoutNotes is for a role that the first release's setup has prepared. It returns the block's text.
func (s *scene) upgradeWithoutNotes(i *items) (problem string) {
	s.t.Helper()
	s.released(s.config, "run", "--drain").WantExit(s.t, 0)
	i.insert(0, 2, 4)
	s.command("check").Want(s.t, 0, "warning", "notes", "CREATE TABLE")
	s.drain(0)
	i.check()

	s.produce(i.UpdateKey(item(1, ""), item(10, placeholderText))...)
	i.want[10] = i.want[1]
	delete(i.want, 1)
	problem = finalError(s.t, s.drain(exitBlocked))
	holds(s.t, problem, "notes", "CREATE TABLE", "GRANT")
	return problem
}

func TestPostgresRoleOfTheFirstReleaseBlocksOnlyWhenItNeedsNotes(t *testing.T) {
	s := newPostgresScene(t)
	i := s.items("items", 1)
	i.insert(0, 0, 2)
	asOwner := maps.Clone(s.config)
	s.released(asOwner, "setup", "--role", s.asPlainRole()).WantExit(t, 0)

	_, statements, _ := strings.Cut(s.upgradeWithoutNotes(i), ", or: ")
	s.target.exec("%s", statements)
	s.drain(0)
	i.check()
}

func TestClickHouseUserOfTheFirstReleaseBlocksOnlyWhenItNeedsNotes(t *testing.T) {
	s := newRightsScene(t)
	i := s.items("items", 1)
	i.insert(0, 0, 2)
	script := s.released(s.config, "setup", "--print", "--role", "plain").Result(t).Want(t, 0).Stdout
	s.pasteAll(script)
	s.admit(script)

	problem := s.upgradeWithoutNotes(i)
	s.target.exec("%s", regexp.MustCompile(`CREATE TABLE [^;]+`).FindString(problem))
	s.admit(problem)
	s.drain(0)
	i.check()
}
