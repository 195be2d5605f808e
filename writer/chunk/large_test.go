package chunk

import (
	"errors"
	"testing"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

func TestRowPastTheLimitBlamesItsLargestValue(t *testing.T) {
	encoder := change.Discard
	encoder.AppendPrefix = func(dst []byte, _ int) []byte { return dst }
	table := &change.Shape{Columns: []change.Column{{Name: "first"}, {Name: "largest"}, {Name: "last"}}}
	text := make([]byte, change.LargeBytes+1)
	encode := func(sizes ...int64) error {
		c := &change.Change{Shape: table}
		for _, size := range sizes {
			c.Cells = append(c.Cells, change.Cell{Packing: change.Base64, Bytes: text, Int: size}) // only its size is looked at
		}
		return new(Entry).encodeRow(c, []change.ColumnEncoder{encoder, encoder, encoder})
	}
	if err := encode(300<<20, 419<<20, 300<<20); err != nil {
		t.Errorf("a row of 1,019 MiB is refused: %v", err)
	}
	fault, ok := errors.AsType[*change.Fault](encode(300<<20, 421<<20, 300<<20))
	if !ok || fault.Class != change.BadRecord || fault.Column != "largest" {
		t.Errorf("a row of 1,021 MiB gives %v", fault)
	}
}
