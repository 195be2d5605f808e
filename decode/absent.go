package decode

import "strings"

// Absent is what it means that a plain row lacks a field which earlier ones had. Whole rows and partial ones look alike.
type Absent uint8

// The meanings.
const (
	AskAboutAbsent Absent = iota // block
	AbsentIsNull                 // rows are whole
	AbsentIsKept                 // rows are partial
)

// isTableRow reports whether a plan is that of a source table's flattened row, by the name that Debezium gives those.
func (p *plan) isTableRow() bool { return strings.HasSuffix(p.schema.Name, ".Value") }

// hasOwnFields reports whether each row chooses its fields. Those of a table's rows change only when the table does.
func (d *Decoder) hasOwnFields(value *plan) bool {
	return d.options.Rows && value != nil && !value.isTableRow()
}
