package main

import (
	"context"
	"errors"
	"strings"

	"github.com/tailrace-cdc/tailrace/tests/oracle"
)

// compare fails unless every table of the replica has exactly the shop's rows.
func compare(ctx context.Context, s *stage, out *screen) error {
	var failures []error
	for _, table := range tables {
		name := strings.Join(table.Name(), ".")
		rows, err := oracle.Compare(ctx,
			oracle.Table{URL: s.postgres.URL(shopDatabase), Name: name},
			oracle.Table{URL: s.postgres.URL(replicaDatabase), Name: name})
		if err != nil {
			failures = append(failures, err)
			out.say("   %-20s FAILED", name)
			continue
		}
		out.say("   %-20s %7s rows, %d columns, equal", name, count(rows), len(table.ColumnNames()))
	}
	return errors.Join(failures...)
}
