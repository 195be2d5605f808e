package admin

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/exit"
	"github.com/tailrace-cdc/tailrace/connector/preflight"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// Release lets a transaction be applied although it is not whole. It refuses an id that no stored problem offers.
func (o Operator) Release(ctx context.Context, id string) error {
	if !o.Clients.Config.Target.AppliesTransactions() {
		return exit.Refuse("target.consistency is table, so no transaction is held", "to drop a bad record, use `tailrace offsets skip`")
	}
	stored, err := o.Clients.Target.Positions.Load(ctx)
	if err != nil {
		return exit.Failure("the target", err)
	}
	var releases []notes.Note[notes.Release]
	seen := map[string]bool{}
	for partition, state := range stored {
		if strings.Contains(state.Problem, preflight.ReleaseCommand(id)) && !seen[partition.Topic] {
			releases, seen[partition.Topic] = append(releases, notes.Note[notes.Release]{Topic: partition.Topic, Name: id}), true
		}
	}
	if len(releases) == 0 {
		return exit.Refuse(fmt.Sprintf("no worker has reported that %q is held", id), "copy the command from `tailrace status`")
	}
	old := writer.NoteFilter{Kind: string(notes.Releases), StoredBefore: time.Now().Add(-notes.ReleaseLife)}
	expired, err := o.Clients.Target.Notes.List(ctx, old)
	if err == nil {
		err = o.Clients.Target.Notes.Remove(ctx, expired)
	}
	if err == nil {
		err = notes.Releases.Put(ctx, o.Clients.Notes, releases...)
	}
	return exit.Failure("the target", err)
}
