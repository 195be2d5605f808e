package decode

import (
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/internal/connect"
	"github.com/tailrace-cdc/tailrace/decode/internal/jsonwire"
)

// boundaryPlan has the indexes of the fields of a BEGIN or an END, and of those of each of its counts.
type boundaryPlan struct {
	status, id, millis, counts int
	table, events              int
}

func (d *Decoder) compileBoundary(p *plan) {
	index := p.schema.FieldIndex
	b := boundaryPlan{status: index("status"), id: index("id"), millis: index("ts_ms"), counts: index("data_collections")}
	if !d.options.ReadsTransactions || min(b.status, b.id, b.counts) < 0 {
		return
	}
	counts := &p.schema.Fields[b.counts]
	if p.schema.Inferred {
		counts.Schema = inferred(connect.Array)
		counts.Schema.Items = inferred(connect.Struct)
		counts.Schema.Items.Fields = []connect.Field{
			jsonwire.NewField("data_collection", inferred(connect.String)), jsonwire.NewField("event_count", inferred(connect.Int64)),
		}
	}
	if counts.Schema.Type != connect.Array {
		return
	}
	b.table, b.events = counts.Schema.Items.FieldIndex("data_collection"), counts.Schema.Items.FieldIndex("event_count")
	if min(b.table, b.events) >= 0 {
		p.boundary = &b
	}
}

// Boundary reports whether the last decoded record was a well-formed BEGIN or END, and if so reads it into b, whose Counts it
// reuses. It needs [Options.ReadsTransactions], and must be called before the change is reused.
func (s *Stream) Boundary(b *change.Boundary) bool {
	r := s.transactions
	if r == nil || r.cells == nil || r.plan == nil || r.plan.boundary == nil {
		return false
	}
	at := r.plan.boundary
	status := r.cells[at.status].Bytes
	id, position, ok := r.parseID(r.cells[at.id].Bytes)
	b.IsEnd, b.Position, b.Millis, b.Counts = string(status) == "END", position, 0, b.Counts[:0]
	if b.ID != string(id) { // an END follows its BEGIN
		b.ID = string(id)
	}
	if at.millis >= 0 {
		b.Millis = r.cells[at.millis].Int
	}
	if !b.IsEnd {
		return string(status) == "BEGIN"
	}
	counts := &r.cells[at.counts]
	for i := range counts.Elems {
		count := counts.Elems[i].Elems
		if count == nil || count[at.table].State != change.Value || count[at.events].State != change.Value {
			return false
		}
		b.Counts = append(b.Counts, change.TableCount{Table: r.name(count[at.table].Bytes), Events: count[at.events].Int})
	}
	return ok && counts.State == change.Value
}
