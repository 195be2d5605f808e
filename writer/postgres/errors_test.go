package postgres

import (
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// No test can use up two billion transaction ids, so these errors are made by hand.
func TestLimitOfTheWholeServerIsNoRecordsFault(t *testing.T) {
	for routine, want := range map[string]change.Class{
		"GetNewTransactionId": change.Transient, "GetNewMultiXactId": change.Transient, "index_form_tuple_context": change.BadRecord,
	} {
		if got := change.ClassOf(new(target).classify(&pgconn.PgError{Code: pastLimit, Routine: routine})); got != want {
			t.Errorf("a limit in %s has the class %v, want %v", routine, got, want)
		}
	}
}
