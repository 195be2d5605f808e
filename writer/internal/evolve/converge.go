package evolve

import (
	"github.com/tailrace-cdc/tailrace/decode/change"
)

// maxRounds is far more than is needed. One round may create a table, one widen a column and one allow NULL in it, and
// each round beyond those has lost a race to another worker's.
const maxRounds = 20

// Converge checks a table and runs the planned steps, until none is left or something blocks. It returns what the steps
// have done, and the warnings of the last check. It returns errUnsettled if steps are still left after many rounds.
func Converge(check func() (Plan, error), runSteps func() (change.Findings, error), errUnsettled error) (change.Findings, error) {
	var done change.Findings
	for range maxRounds {
		plan, err := check()
		if err != nil {
			return nil, err
		}
		if err := plan.Findings.Err(); err != nil {
			return nil, err
		}
		if len(plan.Steps) == 0 {
			return append(done, plan.Findings.Of(change.Warning)...), nil
		}
		made, err := runSteps()
		if err != nil {
			return nil, err
		}
		done = append(done, made...)
	}
	return nil, errUnsettled
}
