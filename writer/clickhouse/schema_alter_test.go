package clickhouse

import (
	"testing"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/tests/servers/chtest"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/internal/evolve"
)

var numbersRoute = writer.Route{Topic: "numbers", Table: writer.Name{Table: "numbers"}}

func numbersOf(bits int) *change.Shape {
	return &change.Shape{
		Key:     []int{0},
		Columns: []change.Column{{Name: "id", Type: change.SignedInteger(64)}, {Name: "n", Type: change.SignedInteger(bits)}},
	}
}

func TestLateWideningDoesNotNarrow(t *testing.T) {
	db := chtest.NewDatabase(t)
	w := newTarget(t, db.URL)
	_, err := w.Bind(t.Context(), numbersRoute, numbersOf(16))
	must(t, err)
	late, err := w.inspect(t.Context(), numbersRoute, numbersOf(32), evolve.ForWorker(w.options))
	must(t, err)
	if len(late.steps) != 1 {
		t.Fatalf("the steps are %v, want one", late.steps)
	}

	_, err = w.Bind(t.Context(), numbersRoute, numbersOf(64))
	must(t, err)
	db.Exec(t, "INSERT INTO numbers (id, n) VALUES (1, 9223372036854775807)")
	_, err = late.runSteps(t.Context())
	must(t, err)
	if got := db.Text(t, "SELECT n FROM numbers"); got != "9223372036854775807" {
		t.Errorf("the value has become %s", got)
	}
}
