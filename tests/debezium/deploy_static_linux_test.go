package debezium_test

import (
	"debug/elf"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

func TestBinaryIsStatic(t *testing.T) {
	t.Parallel()
	binary, err := elf.Open(harness.Binary(t))
	if err != nil {
		t.Fatal(err)
	}
	defer binary.Close()
	for _, segment := range binary.Progs {
		if segment.Type == elf.PT_INTERP || segment.Type == elf.PT_DYNAMIC {
			t.Errorf("the binary has a %s segment, so it is linked dynamically", segment.Type)
		}
	}
}
