package avrowire_test

import (
	"encoding/binary"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/internal/avrowire"
)

func TestLongSymbolsCountAsPadding(t *testing.T) {
	const count = 2500
	for symbolBytes, want := range map[int]bool{100: true, 15_000: false} {
		plan, err := avrowire.Compile(`{"type":"array","items":{"type":"enum","name":"E","symbols":["` + strings.Repeat("s", symbolBytes) +
			`"]}}`)
		if err != nil {
			t.Fatal(err)
		}
		var arena change.Arena
		err = plan.Read(append(binary.AppendVarint(nil, count), make([]byte, count+1)...), new(change.Cell), &arena)
		if within := arena.Pad(0); err != nil || within != want {
			t.Errorf("symbols of %d bytes: error %v, within the limit %t", symbolBytes, err, within)
		}
	}
}
