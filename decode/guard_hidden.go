package decode

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/internal/connect"
)

// refuseExposure blocks events that lack a dropped or hashed column and have a new one. If the source has renamed
// the column, no rule hides it any more, and values once written cannot be taken back.
func (d *Decoder) refuseExposure(names []string) error {
	if !slices.ContainsFunc(names, func(name string) bool { _, seen := d.seen[name]; return !seen }) {
		return nil
	}
	var hidden []string
	if len(d.target)+len(d.seen) > 0 {
		hidden = slices.Clone(d.options.Hidden)
	}
	for _, name := range slices.Sorted(maps.Keys(d.seen)) {
		if d.seen[name] {
			hidden = append(hidden, name)
		}
	}
	lost := slices.IndexFunc(hidden, func(name string) bool {
		return !slices.ContainsFunc(names, func(present string) bool { return strings.EqualFold(present, name) })
	})
	for _, name := range names {
		_, seen := d.seen[name]
		options := d.column(name)
		if _, exists := d.target[cmp.Or(options.Name, name)]; lost >= 0 && !seen && !exists && !options.hides() && !options.Named {
			return MayBeHidden(name, hidden[lost])
		}
	}
	for _, name := range names {
		d.seen.put(name, d.column(name).hides(), connect.MaxFields)
	}
	return nil
}

// MayBeHidden is the fault of a column that has appeared in events which have lost a hidden one.
func MayBeHidden(name, hidden string) *change.Fault {
	return &change.Fault{
		Class: change.Blocked, Column: name,
		Cause: fmt.Sprintf("it is new, and the events lack the hidden column %q, so it may be that column under another name", hidden),
		Remedy: "to hide it too, set " + change.ColumnSetting(name, "drop: true") +
			", or give it a `hash`; to write it as it is, set `drop: false` there",
	}
}
