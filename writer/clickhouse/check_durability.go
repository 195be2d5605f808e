package clickhouse

import (
	"context"
	"strings"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer/internal/evolve"
)

// checkDurability makes sure that a position is never more durable than its rows.
func (p *inspection) checkDurability(ctx context.Context, engineFits bool) error {
	t := p.table
	onReplicas, err := p.target.stateIsReplicated(ctx)
	switch {
	case err != nil || t.found.shared():
	case onReplicas && !t.found.replicated():
		p.report.add(change.Block, "",
			"the positions are replicated and this table is not, so another replica could have a position without its rows",
			"make the table a ReplicatedReplacingMergeTree, or write it with a worker whose target.url names another database")
	case t.found.replicated() && !onReplicas:
		p.report.add(change.Warning, "",
			"the table is replicated and the positions are not, so a worker that moves to another replica starts anew",
			"make tailrace_positions replicated too, as docs/clickhouse.md shows")
	case engineFits && !t.found.replicated() && !t.found.enables("fsync_after_insert"):
		return p.planSyncing(ctx)
	}
	return err
}

// planSyncing turns on the syncing of inserts, unless the table's owner has explicitly turned it off.
func (p *inspection) planSyncing(ctx context.Context) error {
	const cause = "the table does not sync its inserts, so a power failure can lose rows whose position survives"
	alter := "ALTER TABLE " + qualified(p.table.name) + " MODIFY SETTING "
	statement := alter + "fsync_after_insert = 1, fsync_part_directory = 1"
	if strings.Contains(p.table.found.EngineFull, "fsync_after_insert = ") {
		p.report.add(change.Warning, "", cause, statement+";")
		return nil
	}
	forbidden, err := p.target.whyNotAlter(ctx, p.policy, p.table.name, "ALTER SETTINGS")
	switch {
	case err != nil:
	case forbidden != "":
		p.report.add(change.Block, "", cause+", and "+forbidden, statement+";  or, to take that risk: "+alter+"fsync_after_insert = 0;")
	default:
		p.report.add(change.Note, "", "the table does not sync its inserts, so it will be altered", statement+";")
		p.steps = append(p.steps, evolve.Step{
			Kind: evolve.ChangeSetting, Statement: statement, Done: change.Findings{{Cause: "made the table sync its inserts"}},
		})
	}
	return err
}
