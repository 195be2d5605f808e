package evolve

import (
	"github.com/tailrace-cdc/tailrace/writer"
)

// Policy says which steps may be planned. The zero value allows none.
type Policy struct {
	createTables, evolve bool
	setup                bool
}

// ForWorker allows what the config and the user's rights both allow.
func ForWorker(options writer.Options) Policy {
	return Policy{createTables: options.CreateTables, evolve: options.Evolve}
}

// ForSetup allows every step, since setup can print them for somebody else to run.
func ForSetup() Policy { return Policy{setup: true} }

// IsSetup reports whether the policy is [ForSetup].
func (p Policy) IsSetup() bool { return p.setup }

// Rights returns why the database would not let its user take a step, or "" if it would.
type Rights func() (string, error)

// WhyNotCreate returns "" if a missing table may be created. It calls rights only if the answer depends on them.
func (p Policy) WhyNotCreate(rights Rights) (string, error) {
	return p.whyNot(p.createTables, "target.create is false", rights)
}

// WhyNotAlter is like [Policy.WhyNotCreate], for a change to a table.
func (p Policy) WhyNotAlter(rights Rights) (string, error) {
	return p.whyNot(p.evolve, "target.evolve is false", rights)
}

func (p Policy) whyNot(enabled bool, disabled string, rights Rights) (string, error) {
	switch {
	case p.setup:
		return "", nil
	case !enabled:
		return disabled, nil
	}
	return rights()
}
