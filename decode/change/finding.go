package change

import (
	"fmt"
	"slices"
)

// Severity says what a finding means for a topic.
type Severity uint8

// The severities.
const (
	Note    Severity = iota // something that a worker will do, such as create the table
	Warning                 // changes flow, but something may go wrong or be lost
	Suspect                 // changes flow, but the table may have wrong rows
	Block                   // no change flows until a person acts
)

func (s Severity) String() string { return [...]string{"note", "warning", "suspect", "block"}[s] }

// Finding is something that can be known before changes flow. It never holds a row's value.
type Finding struct {
	Severity Severity
	Column   string // empty if it is about no one column
	Cause    string
	Remedy   string
}

// Findings are all that a check has found.
type Findings []Finding

// Of returns the findings of one severity.
func (f Findings) Of(severity Severity) Findings {
	return slices.DeleteFunc(slices.Clone(f), func(finding Finding) bool { return finding.Severity != severity })
}

// With adds the findings whose cause is not yet known.
func (f Findings) With(others ...Finding) Findings {
	for _, other := range others {
		if !slices.ContainsFunc(f, func(known Finding) bool { return known.Column == other.Column && known.Cause == other.Cause }) {
			f = append(f, other)
		}
	}
	return f
}

// Err returns one fault that names every block, or nil if there is none.
func (f Findings) Err() error {
	blocks := f.Of(Block)
	if len(blocks) == 0 {
		return nil
	}
	fault := &Fault{Class: Blocked, Column: blocks[0].Column, Cause: blocks[0].Cause, Remedy: blocks[0].Remedy}
	for _, block := range blocks[1:] {
		fault.Cause += fmt.Sprintf("; and %v", &Fault{Column: block.Column, Cause: block.Cause})
		fault.Remedy += "  and: " + block.Remedy
	}
	return fault
}

// Finding returns the fault as a block.
func (f *Fault) Finding() Finding {
	return Finding{Severity: Block, Column: f.Column, Cause: f.Cause, Remedy: f.Remedy}
}
