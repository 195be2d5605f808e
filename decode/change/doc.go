// Package change has the types that the rest of Tailrace shares.
//
// A [Change] is one decoded record: an [Op] and a [Cell] for each [Column] of its [Shape]. A column's [Type] says which
// fields of the cell hold the value, and a [ColumnEncoder] says how a target wants it written. A [Fault] says why a change
// cannot be applied, a [Finding] is what a check reports, and a [Suspicion] is evidence that a table has wrong rows.
//
// It is not a promised API; only package connector is.
package change
