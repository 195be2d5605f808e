package preflight

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// findSwap handles a swap: the source has dropped a column and renamed another, its successor, to that name. The events only
// seem to lose the successor, but the table has the right values in the successor's column.
func (r *review) findSwap(ctx context.Context) error {
	if r.swap == nil || r.table.spelling(r.swap.Successor) == "" {
		return nil
	}
	r.route.Swap = r.swap
	_, err := r.awaitOlder(ctx) // older records fill the successor, and need both columns
	return err
}

// noteSwap records a swap, so that a repair does not write the dropped column's values over the successor's. A block is
// ignored: a role that cannot store this note cannot store a column history either, and then a repair skips such records
// anyway.
func (r *review) noteSwap(ctx context.Context, at time.Time) error {
	if r.swap == nil {
		return nil
	}
	err := r.clients.Notes.Record(ctx, r.route.Topic, notes.HistoryEntry{Action: notes.Swap, At: at, Column: r.swap.Column})
	if change.ClassOf(err) == change.Blocked {
		return nil
	}
	return err
}

func (r *review) detectSwap() *writer.Swap {
	before, now := namesOf(r.history.Newest), namesOf(r.columns.Newest)
	for _, successor := range r.lost() {
		for at, column := range r.columns.Newest {
			former := findColumn(r.history.Newest, column.Name)
			if former == nil || r.isKey(column.Name) || !tookPlace(before, now, column.Name, successor.Name) {
				continue
			}
			swap := &writer.Swap{Column: column.Name, Successor: successor.Name, Aside: "former_" + column.Name}
			// The source may have kept the former column too, under another name.
			if was := change.IndexOfName(before, column.Name); was < at && !hasName(before, now[was]) {
				swap.Aside = now[was]
				return swap
			}
			if hasMoved(before, now) || resembles(*former, successor, column) {
				return swap
			}
		}
	}
	return nil
}

// common returns, in lower case, the names that are also in others.
func common(names, others []string) (both []string) {
	has := make(map[string]bool, len(others))
	for _, name := range others {
		has[strings.ToLower(name)] = true
	}
	for _, name := range names {
		if lower := strings.ToLower(name); has[lower] {
			both = append(both, lower)
		}
	}
	return both
}

func hasMoved(before, now []string) bool {
	return !slices.Equal(common(before, now), common(now, before))
}

// tookPlace reports whether the columns' order is what results from dropping the column name and renaming the column lost to it.
func tookPlace(before, now []string, name, lost string) bool {
	swapped := slices.Clone(before)
	swapped[change.IndexOfName(before, name)], swapped[change.IndexOfName(before, lost)] = "", name
	return !hasMoved(swapped, now)
}

// resembles guesses whether there was a swap between adjacent columns, where the order shows nothing. The remaining column must
// have the lost one's type. Also, its type must have changed, or the lost name must derive from its name, as qty_new does from
// qty.
func resembles(former, lost, now notes.Column) bool {
	typed := former.Type != nil && lost.Type != nil && now.Type != nil
	if typed && !sameType(lost.Type, now.Type) {
		return false
	}
	return (typed && !sameType(former.Type, now.Type)) || isNamedAfter(lost.Name, now.Name)
}

// isNamedAfter reports whether name is original with a prefix or suffix, other than one that marks an old copy.
func isNamedAfter(name, original string) bool {
	name, original = strings.ToLower(name), strings.ToLower(original)
	rest, prefixed := strings.CutPrefix(name, original)
	if !prefixed {
		rest, _ = strings.CutSuffix(name, original)
	}
	return rest != name && !slices.Contains([]string{"old", "former", "legacy", "bak", "backup"}, strings.Trim(rest, "_"))
}

// suspectSwap marks the table if a column was added after one of the same type and is now lost again. That can be a swap, but
// also a plain drop or events that Debezium has sent again, so it does not block.
func (r *review) suspectSwap(lost notes.Column) (suspected bool) {
	at := change.IndexOfName(namesOf(r.history.Newest), lost.Name)
	if !lost.Gained || lost.Type == nil || at < 1 || r.swap != nil {
		return false
	}
	neighbour := findColumn(r.columns.Newest, r.history.Newest[at-1].Name)
	if neighbour == nil || r.isKey(neighbour.Name) || !sameType(neighbour.Type, lost.Type) {
		return false
	}
	r.addMark(replacedColumn, neighbour.Name, fmt.Sprintf("the events have lost %q, which was added behind it with the same type; "+
		"if that has taken this column's name, older rows have their right values there", lost.Name))
	return true
}
