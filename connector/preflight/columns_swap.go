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

// findSwap looks for a column that the source has dropped, and whose name it has given to another. The events then only
// lack that other one, while the right values are in its column of the table.
func (r *review) findSwap(ctx context.Context) error {
	if r.swap == nil || r.table.spelling(r.swap.Successor) == "" {
		return nil
	}
	r.route.Swap = r.swap
	_, err := r.awaitOlder(ctx) // older records fill the successor, and need both columns
	return err
}

// noteSwap keeps a repair from writing the former column's values over its successor's. A role that may not store that
// stores no history of columns either, and without one a repair does not go by such records.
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

// common returns the names that others has too, in lower case.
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

// tookPlace reports whether the columns are in the order that dropping one, and giving its name to another, leaves.
func tookPlace(before, now []string, name, lost string) bool {
	swapped := slices.Clone(before)
	swapped[change.IndexOfName(before, name)], swapped[change.IndexOfName(before, lost)] = "", name
	return !hasMoved(swapped, now)
}

// resembles is for neighbours, whose order is the same whichever was dropped. The column that is left has the lost one's
// type, and either that is new to it, or the lost one's name is made from its own, as qty_new is from qty.
func resembles(former, lost, now notes.Column) bool {
	typed := former.Type != nil && lost.Type != nil && now.Type != nil
	if typed && !sameType(lost.Type, now.Type) {
		return false
	}
	return (typed && !sameType(former.Type, now.Type)) || isNamedAfter(lost.Name, now.Name)
}

// isNamedAfter is false of a name that marks the older of two columns.
func isNamedAfter(name, original string) bool {
	name, original = strings.ToLower(name), strings.ToLower(original)
	rest, prefixed := strings.CutPrefix(name, original)
	if !prefixed {
		rest, _ = strings.CutSuffix(name, original)
	}
	return rest != name && !slices.Contains([]string{"old", "former", "legacy", "bak", "backup"}, strings.Trim(rest, "_"))
}

// suspectSwap is for a column that was added and is lost again, behind one of its own type. A swap, a plain drop and events
// that Debezium sends again all look like that, so it does not block.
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
