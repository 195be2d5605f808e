package decode

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/internal/connect"
)

// Absent is what it means that a plain row lacks a field which earlier ones had. Whole rows and partial ones look alike.
//
// "Earlier" goes by where a field first appeared in the log, which is stored before that record is written. So a row is
// judged alike whether it is read once, again after a crash, or by verify.
type Absent uint8

// The meanings.
const (
	AskAboutAbsent Absent = iota // block
	AbsentIsNull                 // rows are whole
	AbsentIsKept                 // rows are partial
)

// isTableRow reports whether a plan is that of a source table's flattened row, by the name that Debezium gives those.
func (p *plan) isTableRow() bool { return strings.HasSuffix(p.schema.Name, ".Value") }

// hasOwnFields reports whether each row chooses its fields. Those of a table's rows change only when the table does.
func (d *Decoder) hasOwnFields(value *plan) bool {
	return d.options.Rows && value != nil && !value.isTableRow()
}

// knownField is a field that some row has had, and where that first was.
type knownField struct {
	name            string
	offsets         map[int32]int64 // by partition
	timestampMillis int64
}

// inPartitionBy reports whether the record's own partition has had the field, in that record at the latest.
func (f *knownField) inPartitionBy(record *kgo.Record) bool {
	if f == nil {
		return false
	}
	offset, seen := f.offsets[record.Partition]
	return seen && offset <= record.Offset
}

// fieldHistory has a topic's known fields, in the order in which they became known.
type fieldHistory struct {
	fields []*knownField
	byName map[string]*knownField
}

func (h *fieldHistory) add(sighting change.Sighting) {
	if h.byName == nil {
		h.byName = map[string]*knownField{}
	}
	for _, name := range sighting.Fields {
		f := h.byName[name]
		if f == nil {
			f = &knownField{name: name, offsets: map[int32]int64{}, timestampMillis: sighting.TimestampMillis}
			h.fields, h.byName[name] = append(h.fields, f), f
		}
		if offset, seen := f.offsets[sighting.Partition]; !seen || sighting.Offset < offset {
			f.offsets[sighting.Partition] = sighting.Offset
		}
		f.timestampMillis = min(f.timestampMillis, sighting.TimestampMillis)
	}
}

// KnownFields returns the fields of the plain rows that have been decoded.
func (d *Decoder) KnownFields() (names []string) {
	for _, f := range d.history.fields {
		names = append(names, f.name)
	}
	return names
}

// absences is how a shape of plain rows stands to the topic's history.
type absences struct {
	// sightedFrom has, by partition, an offset from which on all of the shape's fields are known there.
	sightedFrom map[int32]int64
	// lacked are those among the history's first compared fields that the shape does not have.
	lacked   []*knownField
	compared int
	// filled has the shapes that add NULLs for some of them, by which those are. They hold in one era.
	filled cache[string, *shape]
	era    int
}

// followFields is for an upsert of a plain row. It notes the row's new fields, and deals with those that it lacks.
func (s *Stream) followFields(record *kgo.Record) error {
	d, a := s.decoder, s.shape.absences
	if !s.recalled && d.options.Memory != nil {
		return s.recallFields()
	}
	if from, sighted := a.sightedFrom[record.Partition]; !sighted || record.Offset < from {
		if err := s.sightFields(record); err != nil {
			return err
		}
		a.sightedFrom[record.Partition] = record.Offset
	}
	if d.options.Absent == AbsentIsKept {
		return nil
	}
	for _, f := range d.history.fields[a.compared:] {
		if d.isLacked(f.name, s.shape) {
			a.lacked = append(a.lacked, f)
		}
	}
	a.compared, s.lacks = len(d.history.fields), s.lacks[:0]
	// Another partition's rows count, since a key can move. But whether they were known by now is a matter of timing, so
	// only a reader that is about to write the row asks because of them.
	byTime := d.options.Applies || d.options.Absent == AbsentIsNull
	for _, f := range a.lacked {
		if f.inPartitionBy(record) || (byTime && f.timestampMillis < record.Timestamp.UnixMilli()) {
			s.lacks = append(append(s.lacks, f.name...), 0)
		}
	}
	switch {
	case len(s.lacks) == 0:
		return nil
	case d.options.Absent == AbsentIsNull:
		return s.useFilledShape()
	}
	return d.askAboutAbsent(s.lackedNames(), s.shape)
}

// isLacked is false too of a field whose column the config has given to another.
func (d *Decoder) isLacked(name string, s *shape) bool {
	return !slices.Contains(s.table.SourceNames, name) && !d.drops(name) && s.columnIndex(d.targetName(name)) < 0
}

func (d *Decoder) targetName(name string) string { return cmp.Or(d.column(name).Name, name) }

func (s *Stream) lackedNames() []string {
	return strings.Split(string(s.lacks[:len(s.lacks)-1]), "\x00")
}

// recallFields is done by every stream, since its partition may come from a worker that has seen more.
func (s *Stream) recallFields() error {
	d := s.decoder
	var sightings []change.Sighting
	return s.await("the fields of earlier rows", func(ctx context.Context) (err error) {
		sightings, err = d.options.Memory.Sightings(ctx)
		return err
	}, func() {
		for _, sighting := range sightings {
			d.history.add(sighting)
		}
		s.recalled = true
	})
}

func (s *Stream) sightFields(record *kgo.Record) error {
	d := s.decoder
	sighting := change.Sighting{Partition: record.Partition, Offset: record.Offset, TimestampMillis: record.Timestamp.UnixMilli()}
	unknown := 0
	for _, name := range s.shape.table.SourceNames {
		known := d.history.byName[name]
		if known.inPartitionBy(record) || d.drops(name) {
			continue
		}
		sighting.Fields = append(sighting.Fields, name)
		if known == nil {
			unknown++
		}
	}
	switch {
	case len(sighting.Fields) == 0:
		return nil
	case len(d.history.fields)+unknown > connect.MaxFields:
		return blocked("", fmt.Sprintf("the topic's rows have more than %d fields between them, which is the limit", connect.MaxFields),
			"list those to keep with `include: [...]` in the topic's entry under tables")
	case !d.options.Applies:
		d.history.add(sighting)
		return nil
	}
	// While all rows have the same fields, or none may lack one, the newest row's columns tell as much.
	required := d.options.Absent == AbsentIsNull && unknown > 0 && len(d.history.fields) > 0
	return s.await("a note of the rows' fields", func(ctx context.Context) error {
		return d.options.Memory.NoteSighting(ctx, sighting, required)
	}, func() { d.history.add(sighting) })
}

// useFilledShape replaces the stream's shape by one that has the lacked fields too, which are always NULL.
func (s *Stream) useFilledShape() error {
	d, a := s.decoder, s.shape.absences
	if a.era != d.targetVersion {
		a.filled, a.era = cache[string, *shape]{}, d.targetVersion
	}
	filled := a.filled[string(s.lacks)]
	if filled == nil {
		var err error
		if filled, err = d.newShape(s.shape.value, s.shape.key, s.lackedNames()); err != nil {
			return err
		}
		a.filled.put(string(s.lacks), filled, maxCached)
	}
	s.shape = filled
	return nil
}

// addNulls gives a shape the columns of fields that its rows lack, as if they had them with a null.
func (d *Decoder) addNulls(s *shape, names []string) error {
	for _, name := range names {
		f, err := d.compileField(name, inferred(connect.Void), "")
		if err != nil {
			return err
		}
		if !f.unused {
			f.Type.NotNull = false
			s.table.Columns = append(s.table.Columns, d.columnOf(&f))
		}
	}
	return nil
}

func (d *Decoder) askAboutAbsent(lacked []string, s *shape) error {
	cause := "the row lacks this field, which earlier rows had, and nothing says whether it is now NULL or unchanged"
	remedy := "in the topic's entry under tables, set `absent: keep` if rows are partial  or `absent: set_null` if each is whole"
	gained := slices.IndexFunc(s.table.SourceNames, func(name string) bool {
		_, exists := d.existing(name)
		return !exists && !d.drops(name)
	})
	if gained >= 0 {
		name := s.table.SourceNames[gained]
		mapping := change.ColumnSetting(name, fmt.Sprintf("name: %q", d.targetName(lacked[0])))
		remedy += fmt.Sprintf("  or, if %q is its new name, set %s", name, mapping)
	}
	return blocked(lacked[0], cause+likewise(lacked[1:]), remedy)
}
