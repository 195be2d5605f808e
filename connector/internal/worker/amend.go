package worker

import (
	"maps"
	"slices"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// amendment is what a failed write has taught about one record, to be applied when the record is read again.
type amendment struct {
	// skip says that later records undo all that this one does.
	skip bool
	// nullUnchanged and nullColumns name cells that the target cannot take, and whose policy is set_null.
	nullUnchanged bool
	nullColumns   []string
	// fault stops the partition at the record, or makes it a dead letter, once. A later attempt asks the target again.
	fault *change.Fault
}

// amendments are a partition's, by offset.
type amendments map[int64]amendment

func (a amendments) forgetBefore(nextOffset int64) {
	maps.DeleteFunc(a, func(offset int64, _ amendment) bool { return offset < nextOffset })
}

// forgetFaults is for a partition that stops: they may be mended by the time that it goes on.
func (a amendments) forgetFaults() {
	maps.DeleteFunc(a, func(_ int64, known amendment) bool { return known.fault != nil })
}

// amend applies to w.change what is known about its record. An append table has no row to take a cell from.
func (w *worker) amend(p *partition, offset int64) error {
	c, a := &w.change, p.amendments[offset]
	switch {
	case a.fault != nil:
		return a.fault
	case c.Op != change.Upsert:
	case a.skip:
		c.Op = change.Skip
	case c.SoftDelete:
	case a.nullUnchanged || a.nullColumns != nil || c.Shape.Mode == change.AppendMode:
		for i, column := range c.Shape.Columns {
			orphaned := c.Cells[i].State == change.Unchanged && (a.nullUnchanged || c.Shape.Mode == change.AppendMode)
			if orphaned && column.Invalid != change.SetNull {
				return orphanFault(column, "drop this record")
			}
			if orphaned || slices.Contains(a.nullColumns, column.Name) {
				c.Cells[i], w.nulled = change.Cell{State: change.Null}, append(w.nulled, i)
			}
		}
	}
	return nil
}

// offerNull adds set_null to the remedy of a value that the target has refused, where that is not yet its policy.
func (b *batch) offerNull(fault *change.Fault) {
	if b.binding == nil {
		return
	}
	for i, column := range b.binding.shape.Columns {
		if column.Name == fault.Column && column.Invalid != change.SetNull && !b.binding.slots[i].NotNull && !slices.Contains(b.binding.shape.Key, i) {
			fault.Remedy += "  or, to store NULL instead, set " + column.Setting("invalid: set_null")
		}
	}
}

// nullRefused arranges for a value that only the target could judge to give way to NULL, if its column's policy says so.
func (p *partition) nullRefused(b *batch, column string) bool {
	if b.binding == nil {
		return false
	}
	a := p.amendments[b.FirstOffset()]
	allowed := slices.ContainsFunc(b.binding.shape.Columns, func(c change.Column) bool { return c.Name == column && c.Invalid == change.SetNull })
	if !allowed || slices.Contains(a.nullColumns, column) {
		return false
	}
	a.nullColumns = append(a.nullColumns, column)
	p.learn(b.FirstOffset(), a)
	return true
}

func (p *partition) learn(offset int64, a amendment) {
	if p.amendments == nil {
		p.amendments = amendments{}
	}
	p.amendments[offset] = a
}
