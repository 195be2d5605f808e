// Package stateformat numbers the layout of the state tables, so that a release never misreads what a later one wrote.
package stateformat

import (
	"fmt"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// Current is stored in every position.
const Current = 1

// Check refuses a position of another format.
func Check(format int) error {
	if format == Current {
		return nil
	}
	return &change.Fault{
		Class: change.Blocked, Cause: fmt.Sprintf("the stored positions have format %d, and this release reads format %d", format, Current),
		Remedy: "run the newer release of Tailrace that wrote them",
	}
}
