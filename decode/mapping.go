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

// appendColumns follow all others in an append table. All but the first are its key.
var appendColumns = []AddedColumn{
	{Name: "_op", From: fromOp}, {Name: "_topic", From: fromTopic, isKey: true},
	{Name: "_partition", From: fromPartition, isKey: true}, {Name: "_offset", From: fromOffset, isKey: true},
}

// mapColumns turns a shape's table, which so far has the source's columns, into the target's.
func (d *Decoder) mapColumns(s *shape) error {
	t := s.table
	s.sourceColumns = len(t.Columns)
	for i := range t.Columns {
		column, options := &t.Columns[i], d.column(t.Columns[i].Name)
		if column.HasInvalidPolicy = options.HasInvalidPolicy; !slices.Contains(t.Key, i) {
			column.Invalid = options.Invalid
		}
		if options.Pepper != nil {
			s.hashers = append(s.hashers, newHasher(i, column.Type, options.Pepper))
			column.Unhashed = new(*column)
			if i < len(s.rowFields) {
				column.Unhashed.Default = s.value.fields[s.rowFields[i]].defaultCell
			}
			column.Type, column.Inferred = hashType(column.Type.NotNull), false
		}
		if options.Name != "" {
			column.Name, column.SourceName = options.Name, column.Name
		}
		column.Type.NotNull = column.Type.NotNull && t.Mode != change.AppendMode // a delete leaves all but its key NULL
	}
	for _, added := range d.options.Added {
		if !t.KeyOnly || t.Mode == change.SoftDeleteMode || added.isKey {
			s.add(added, d.column(added.Name))
		}
	}
	if slices.Contains(s.origins, fromRow) {
		s.row = d.newRowWriter(s)
	}
	mapped := len(t.Columns)
	if t.Mode == change.AppendMode {
		t.Key = nil
		for _, added := range appendColumns {
			s.add(added, ColumnOptions{})
		}
	}
	if t.Mode == change.SoftDeleteMode {
		s.add(AddedColumn{Name: change.DeletedColumn, From: fromDeleted}, ColumnOptions{})
	}
	return d.refuseCollisions(t, mapped)
}

func (s *shape) add(added AddedColumn, options ColumnOptions) {
	column := change.Column{Name: added.Name, Type: addedTypes[added.From], Added: true, HasInvalidPolicy: options.HasInvalidPolicy, Invalid: options.Invalid}
	if options.Name != "" {
		column.Name, column.SourceName = options.Name, column.Name
	}
	if added.isKey {
		s.table.Key, column.Invalid = append(s.table.Key, len(s.table.Columns)), change.Refuse
	}
	s.table.Columns, s.origins = append(s.table.Columns, column), append(s.origins, added.From)
}

// refuseCollisions sees that no two columns share a name. Those past the mapped ones are the table's own.
func (d *Decoder) refuseCollisions(t *change.Shape, mapped int) error {
	for _, added := range d.options.Added {
		if slices.Contains(t.SourceNames, added.Name) {
			return blocked(added.Name, "`from` adds this column, and the source has one of that name", "give the added column another name under the topic's columns")
		}
	}
	taken := map[string]*change.Column{}
	for i := range t.Columns {
		column := &t.Columns[i]
		first := taken[column.Name]
		if taken[column.Name] = column; first == nil {
			continue
		}
		cause, name := "two columns have this name, once they are renamed", column.Name+"_2"
		switch {
		case i >= mapped && t.Mode == change.AppendMode:
			cause, name = "an append table needs this name for a column of its own", "source"+column.Name
		case i >= mapped:
			cause, name = "soft deletes need this name for a column of their own", "source"+column.Name
		case column.SourceName != "":
			first = column
		}
		return blocked(column.Name, cause, "rename it: set "+first.Setting(fmt.Sprintf("name: %q", name)))
	}
	return nil
}

// refuseExposure blocks events that lack a hidden column and have a new one in plain view. If the source has renamed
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
		Cause:  fmt.Sprintf("it is new, and the events lack the hidden column %q, so it may be that column under another name", hidden),
		Remedy: "to hide it too, set " + change.ColumnSetting(name, "drop: true") + ", or give it a `hash`; to write it as it is, set `drop: false` there",
	}
}

// Hash returns what a hashed column gets for a value.
func Hash(t *change.Type, value change.Cell, pepper []byte) string {
	cells := []change.Cell{value}
	newHasher(0, *t, pepper).replace(cells, new(change.Arena))
	return string(cells[0].Bytes)
}

// HashType is the type of hashes.
func HashType() change.Type { return hashType(false) }
