package preflight

import (
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/connector/clients"
	"github.com/tailrace-cdc/tailrace/connector/config"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
)

// shapeOf returns a shape of text columns whose first column is the key.
func shapeOf(names string) *change.Shape {
	shape := &change.Shape{Key: []int{0}, SourceNames: strings.Fields(names)}
	for _, name := range shape.SourceNames {
		shape.Columns = append(shape.Columns, change.Column{Name: name, Type: change.Type{Kind: change.Text}})
	}
	return shape
}

// reviewAfter reviews a shape in a topic whose columns have been before since offset 10 of partition 0, at 1000 ms.
func reviewAfter(before, now string, seen SeenAt) *review {
	checker := New(&clients.Clients{Config: &config.Config{}})
	columns := checker.columnsOf("t", shapeOf(before), SeenAt{Offset: 10, Millis: 1000})
	return checker.newReview(writer.Route{Topic: "t"}, shapeOf(now), seen, history{Columns: columns, stored: true})
}

func TestReviewFindsSwaps(t *testing.T) {
	for _, c := range []struct {
		name, before, now string
		want              writer.Swap
	}{
		{"added column", "id qty", "id qty note", writer.Swap{}},
		{"dropped column", "id qty note", "id qty", writer.Swap{}},
		{"dropped backup", "id qty qty_old", "id qty", writer.Swap{}},
		{"by order", "id qty note total", "id note qty", writer.Swap{Column: "qty", Successor: "total", Aside: "former_qty"}},
		{"by name", "id qty qty_new", "id qty", writer.Swap{Column: "qty", Successor: "qty_new", Aside: "former_qty"}},
		{"old column kept", "id qty total", "id legacy qty", writer.Swap{Column: "qty", Successor: "total", Aside: "legacy"}},
	} {
		var got writer.Swap
		if swap := reviewAfter(c.before, c.now, SeenAt{Offset: 20, Millis: 2000}).swap; swap != nil {
			got = *swap
		}
		if got != c.want {
			t.Errorf("%s: got %+v, want %+v", c.name, got, c.want)
		}
	}
}

func TestReviewOrdersShapes(t *testing.T) {
	for _, c := range []struct {
		name, now string
		seen      SeenAt
		older     bool
	}{
		{"later timestamp", "id", SeenAt{Partition: 1, Millis: 2000}, false},
		{"earlier timestamp", "id qty note", SeenAt{Partition: 1, Millis: 500}, true},
		{"later offset, earlier timestamp", "id", SeenAt{Offset: 11, Millis: 500}, false},
		{"same timestamp, fewer columns", "id", SeenAt{Partition: 1, Millis: 1000}, true},
		{"same timestamp, more columns", "id qty note", SeenAt{Partition: 1, Millis: 1000}, false},
		{"tombstone", "id", SeenAt{Offset: 20, Millis: 2000, Event: change.Tombstoned}, true},
	} {
		if got := reviewAfter("id qty", c.now, c.seen).older; got != c.older {
			t.Errorf("%s: older is %t", c.name, got)
		}
	}
}
