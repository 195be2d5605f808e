package verify

import (
	"context"
	"errors"

	"github.com/tailrace-cdc/tailrace/connector/admin"
	"github.com/tailrace-cdc/tailrace/source"
	"github.com/tailrace-cdc/tailrace/spill"
)

// HealOptions say how a worker repairs a topic's table from the source.
type HealOptions struct {
	Topic string
	Spill *spill.Store
	// After, if not nil, is a key that Checkpoint has been given. The rows up to it are not compared again.
	After source.Key
	// Checkpoint is called now and then with a key up to which every row has been made equal. It is never given a key with a
	// hidden column. Its error ends the repair.
	Checkpoint func(source.Key) error
}

// Heal is `verify --source --repair` for one topic, without an operator: it never accepts a gap, adds a column or deletes a
// large share of the table, and it needs [upstream.Origin.CheckConsent] to pass. It clears the suspect marks that it resolves.
// What stops it is in the report's Problem. An error is an outage, or the end of the context.
func Heal(context.Context, admin.Operator, HealOptions) (*SourceTopicReport, error) {
	return nil, errors.New("not written yet")
}

// SourceTopicReport is how a table compares with its source table.
type SourceTopicReport struct{}
