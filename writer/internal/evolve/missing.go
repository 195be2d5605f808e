package evolve

import (
	"slices"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer/internal/faults"
)

// ConfirmMissing is for a table that has just been found missing. If the topic has written to it before, the table has
// vanished, and that is the error. But another worker may have created it and written to it in the meantime, so the table
// is first read again. The caller goes on with what readAgain has found.
func ConfirmMissing(hasWritten, readAgain func() (bool, error)) error {
	written, err := hasWritten()
	if err != nil || !written {
		return err
	}
	exists, err := readAgain()
	if err != nil || exists {
		return err
	}
	return faults.TableVanished()
}

// ShowsColumns reports whether a table can be created from a shape, which may be nil. That of deletes has only the key.
func ShowsColumns(shape *change.Shape) bool { return shape != nil && !shape.KeyOnly }

// AwaitColumns is the plan for a missing table whose columns are not known yet. forbidden is from [Policy.WhyNotCreate].
// The encoders discard the shape's deletes, since there is nothing to delete.
func AwaitColumns(shape *change.Shape, forbidden string) (change.Finding, []change.ColumnEncoder) {
	finding := change.Finding{Cause: "the table does not exist, and will be created when events show its columns"}
	if forbidden != "" {
		finding = change.Finding{
			Severity: change.Block, Cause: "the table does not exist, and " + forbidden,
			Remedy: "create it; once the topic has a row, `tailrace setup --print` shows how",
		}
	}
	if shape == nil {
		return finding, nil
	}
	if forbidden != "" {
		finding.Severity = change.Warning // the row that shows the columns may come after these deletes
	}
	return finding, slices.Repeat([]change.ColumnEncoder{change.Discard}, len(shape.Columns))
}

// Create plans the statements that create a table. If that is forbidden, it blocks with the remedy instead.
func Create(statements []string, forbidden, remedy string) Plan {
	if forbidden != "" {
		return Plan{Findings: change.Findings{{Severity: change.Block, Cause: "the table does not exist, and " + forbidden, Remedy: remedy}}}
	}
	plan := Plan{Findings: change.Findings{{Cause: "the table does not exist, and will be created", Remedy: Script(statements)}}}
	for _, statement := range statements {
		plan.Steps = append(plan.Steps, Step{Kind: CreateTable, Statement: statement})
	}
	return plan
}

// FindDeleted returns the index of the column in which a truncate marks soft-deleted rows. As when a shape is bound, its
// name may differ in letter case. addition is the statement that would add the column.
func FindDeleted(columns []string, addition string) (int, error) {
	at := change.IndexOfName(columns, change.DeletedColumn)
	if at < 0 {
		return 0, faults.Blocked(change.DeletedColumn, "the table lacks the column in which a truncate marks its rows", addition+";")
	}
	return at, nil
}
