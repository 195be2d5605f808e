package mysql_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

func (f *fixture) testAlteredSince(t *testing.T) {
	changes := map[string]string{"rescaled": "price decimal(8,4)", "retimed": "made datetime(6)", "unsigned_now": "n bigint unsigned"}
	for name := range changes {
		f.exec(t, "CREATE TABLE "+name+" (id int PRIMARY KEY, price decimal(6,2), made datetime(3), n bigint)")
	}
	alteredSince := func(name string, event change.SourceEvent) []string {
		altered, err := f.reader.AlteredSince(t.Context(), f.describe(t, name), event)
		harness.Must(t, err)
		return altered
	}
	var event change.SourceEvent
	harness.Eventually(t, func() error {
		event.Time = time.Now()
		for name := range changes {
			if alteredSince(name, event) != nil {
				return errors.New(name + " is not older than the event")
			}
		}
		return nil
	})
	for name, column := range changes {
		f.exec(t, "ALTER TABLE "+name+" MODIFY "+column)
		if altered := alteredSince(name, event); !slices.Equal(altered, []string{"id", "price", "made", "n"}) {
			t.Errorf("the altered columns of %s are %v", name, altered)
		}
	}
}
