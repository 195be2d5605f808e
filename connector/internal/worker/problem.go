package worker

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tailrace-cdc/tailrace/connector/exit"
	"github.com/tailrace-cdc/tailrace/connector/monitor/report"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
)

// ErrInterrupted ends a drain that is stopped from outside.
var ErrInterrupted = errors.New("interrupted before the drain was over")

// noOffset is the offset of a problem that no record is to blame for.
const noOffset = -1

// Problem is a fault and where it struck. It matches exit.ErrBlocked.
type Problem struct {
	change.Fault
	Partition offsets.Partition
	Offset    int64
	Table     string
	// tentative marks a clash that has not lasted long enough to be told of.
	tentative bool
}

func (p *Problem) blocksTopic() bool {
	return p.Class == change.Blocked && p.Reason != change.ConstraintConflict
}

// summary is the problem without its remedy.
func (p *Problem) summary() string {
	var parts []string
	if p.Offset != noOffset {
		parts = append(parts, fmt.Sprintf("%s@%d", p.Partition, p.Offset))
	} else if p.Partition.Topic != "" {
		parts = append(parts, p.Partition.Topic)
	}
	if p.Table != "" {
		parts = append(parts, "table "+p.Table)
	}
	return strings.Join(append(parts, p.Fault.Error()), ": ")
}

func (p *Problem) Error() string {
	return report.Problem{Cause: p.summary(), Remedy: p.Remedy}.String()
}

// Is makes a Problem match exit.ErrBlocked.
func (p *Problem) Is(target error) bool { return target == exit.ErrBlocked }
