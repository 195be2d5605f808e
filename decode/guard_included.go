package decode

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// missingKept returns the columns that the config includes or renames, and that the events do not have.
func (d *Decoder) missingKept(names []string) []string {
	return slices.DeleteFunc(slices.Clone(d.options.Kept), func(name string) bool { return slices.Contains(names, name) })
}

// refuseMisspelt blocks if a missing name is nearly that of a column which the config does not mention. That column
// would be left out, or keep its old name.
func (d *Decoder) refuseMisspelt(missing, names []string) error {
	for _, kept := range missing {
		for _, name := range names {
			if nearlyEqual(kept, name) && !d.column(name).Named && !d.includedByGlob(kept, name) {
				setting := fmt.Sprintf("drop: %t", d.drops(name))
				return blocked(kept, fmt.Sprintf("the config includes or renames this column, and the events have %q instead", name),
					fmt.Sprintf("spell it %q, as the source does  or, if that is another column, set %s", name, change.ColumnSetting(name, setting)))
			}
		}
	}
	return nil
}

// includedByGlob reports whether a column is written just as it would be if the kept name were its own.
func (d *Decoder) includedByGlob(kept, name string) bool {
	return !d.drops(name) && d.column(kept).Name == ""
}

// nearlyEqual overlooks letter case, and one character that is added, missing, wrong or swapped with the next.
func nearlyEqual(a, b string) bool {
	x, y := []rune(strings.ToLower(a)), []rune(strings.ToLower(b))
	isShort := max(len(x), len(y)) < 4 // such names are all alike
	for len(x) > 0 && len(y) > 0 && x[0] == y[0] {
		x, y = x[1:], y[1:]
	}
	for len(x) > 0 && len(y) > 0 && x[len(x)-1] == y[len(y)-1] {
		x, y = x[:len(x)-1], y[:len(y)-1]
	}
	isSwap := len(x) == 2 && len(y) == 2 && x[0] == y[1] && x[1] == y[0]
	return len(x)+len(y) == 0 || (!isShort && (isSwap || max(len(x), len(y)) == 1))
}

// warnOfMissing warns of names that match nothing yet, such as that of a column which the source is about to gain.
func warnOfMissing(missing []string) change.Findings {
	if len(missing) == 0 {
		return nil
	}
	return change.Findings{{
		Severity: change.Warning, Column: missing[0],
		Cause:  "the config includes or renames this column, and the events do not have it" + likewise(missing[1:]),
		Remedy: "spell it as the source does, in the same letter case, or remove it",
	}}
}

// suspectRename is for events that have lost an included column which the table has, and hold one that `include` leaves
// out. If the source has renamed it, the table's column is no longer updated.
func (d *Decoder) suspectRename(missing, names []string) *change.Suspicion {
	gone := slices.IndexFunc(missing, func(name string) bool { _, exists := d.existing(name); return exists })
	if gone < 0 || !slices.ContainsFunc(names, func(name string) bool { return d.drops(name) && !d.column(name).Named }) {
		return nil
	}
	return &change.Suspicion{
		Kind: change.IncludedColumnGone, Column: missing[gone],
		Cause: "the table has this column and the events do not, and `include` may be leaving it out under a new name",
		Remedy: "if the source has renamed it, include the new name, give that this column as its `name`, and take a new snapshot " +
			"(docs/snapshots.md)",
	}
}

// likewise lists further columns at the end of a cause.
func likewise(others []string) string {
	const mostNamed = 20
	if len(others) == 0 {
		return ""
	}
	var quoted []string
	for _, name := range others[:min(len(others), mostNamed)] {
		quoted = append(quoted, fmt.Sprintf("%q", name))
	}
	if len(others) > mostNamed {
		quoted = append(quoted, fmt.Sprintf("and %d more", len(others)-mostNamed))
	}
	return "; likewise " + strings.Join(quoted, ", ")
}
