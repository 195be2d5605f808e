package debezium_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

// private is in rows of the source, and must never be printed.
const private = "pr1vate"

// onEach runs a subtest for each replica, side by side. It ends the test if one fails.
func onEach(t *testing.T, replicas []replica, test func(*testing.T, replica)) {
	t.Helper()
	var running sync.WaitGroup
	for _, r := range replicas {
		running.Go(func() { t.Run(r.kind, func(t *testing.T) { test(t, r) }) })
	}
	running.Wait()
	if t.Failed() {
		t.FailNow()
	}
}

// withSource returns the replica with a source.url, and with a source.connector unless that is empty.
func (r replica) withSource(url, connector string) replica {
	r.config = maps.Clone(r.config)
	r.config["source.url"] = strconv.Quote(url)
	if connector != "" {
		r.config["source.connector"] = connector
	}
	return r
}

// findings has each table's verdict, followed by those of its counts that are not 0, and by any columns that it lacks.
type findings map[string]string

// wantFindings runs `verify --source`, checks its whole report, and returns the number of rows that it has compared.
func (r replica) wantFindings(t *testing.T, exitCode int, want findings, args ...string) (rows int) {
	t.Helper()
	result := harness.Command(t, r.config, slices.Concat([]string{"verify", "--source", "--json"}, args)...)
	var report struct {
		Topics []struct {
			Topic, Verdict                                   string
			Missing, Different, Extra, Unconfirmed, Repaired int
			SourceRows                                       int      `json:"source_rows"`
			MissingColumns                                   []string `json:"missing_columns"`
		}
	}
	err, got := json.Unmarshal([]byte(result.Stdout), &report), findings{}
	for _, topic := range report.Topics {
		text := topic.Verdict
		for i, count := range []int{topic.Missing, topic.Different, topic.Extra, topic.Unconfirmed, topic.Repaired} {
			if count > 0 {
				text += fmt.Sprintf(", %d %s", count, []string{"missing", "different", "extra", "unconfirmed", "repaired"}[i])
			}
		}
		for _, column := range topic.MissingColumns {
			text += ", lacks " + column
		}
		got[topic.Topic[strings.LastIndex(topic.Topic, ".")+1:]] = text
		rows += topic.SourceRows
	}
	output := result.Stdout + result.Stderr
	if err != nil || !maps.Equal(got, want) || result.Code != exitCode || strings.Contains(output, private) {
		t.Fatalf("%s %q:\ngot  %d, %q\nwant %d, %q\n%s", r.kind, args, result.Code, got, exitCode, want, output)
	}
	return rows
}
