package decode

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/internal/avrowire"
	"github.com/tailrace-cdc/tailrace/decode/internal/connect"
	"github.com/tailrace-cdc/tailrace/decode/internal/logical"
	"github.com/tailrace-cdc/tailrace/decode/internal/registry"
)

// side is one of a record's two parts.
type side uint8

const (
	keySide side = iota
	valueSide
)

func (s side) String() string { return [...]string{"key", "value"}[s] }

// planID identifies a plan by whatever identifies its schema.
type planID struct {
	side       side
	schema     string
	registryID registry.ID
}

// role is what a key or a value holds.
type role uint8

const (
	rowRole      role = iota // a struct of columns
	envelopeRole             // Debezium's before, after and op
	scalarRole               // a key of one column, without its name
	noticeRole               // a heartbeat, or news of a schema or a transaction
)

// plan is a compiled schema.
type plan struct {
	schema *connect.Schema
	role   role
	source logical.Source
	fields []field // of the row
	// Indexes into an envelope's fields, and that of a flattened row's __deleted. They are -1 if there is none.
	op, before, after, deleted int
	// oldRow is the index of an envelope's before, if it matters whether that is null, and otherwise -1.
	oldRow int
	// sourceAt is the index of an envelope's source, or -1, and originAt has those of the originFields in it.
	sourceAt int
	originAt [len(originFields)]int

	avro       *avrowire.Plan
	registryID registry.ID
	// prefix is what comes before the payload of a JSON record with this schema inline, if it is the usual way round.
	prefix []byte
	// An inferred plan holds only in the era that it was made in and, for a key, beside the value's plan.
	era    int
	beside *plan
}

// field is a column as the events have it.
type field struct {
	name   string
	schema *connect.Schema
	logical.Meaning
	isPlaceholder func(*change.Cell) bool
	// unused marks a field that is no column: a flattened row's __deleted, a dropped one, or one of which only nulls are known.
	unused bool
	// defaultCell is the schema's default, if it has one that is of the field's type, and defaultText its canonical form.
	hasDefault  bool
	defaultCell *change.Cell
	defaultText []byte
	// unknownType is a logical name which says that the values are encoded, in a way that is not known.
	unknownType string
	// packsBase64 marks text that is declared to be base64, and may stay so if it is large.
	packsBase64 bool
}

// convert turns a cell as the wire has it into one of the field's type.
func (f *field) convert(cell *change.Cell, arena *change.Arena) {
	if cell.State == change.Value && f.isPlaceholder != nil && f.isPlaceholder(cell) {
		*cell = change.Cell{State: change.Unchanged}
		return
	}
	if !f.packsBase64 || cell.State != change.Value || !cell.Pack(change.Base64, cell.Bytes) {
		f.Convert(cell, arena)
	}
}

func (p *plan) fieldIndex(name string) int {
	if p == nil {
		return -1
	}
	return slices.IndexFunc(p.fields, func(f field) bool { return f.name == name && !f.unused })
}

var sourceName = regexp.MustCompile(`^io\.debezium\.connector\.(\w+)\.Source$`)

// compile makes a plan. The source is needed only for an inferred schema, which cannot name it.
func (d *Decoder) compile(side side, schema *connect.Schema, source logical.Source) (*plan, error) {
	p := &plan{schema: schema, source: source, op: -1, before: -1, after: -1, deleted: -1, oldRow: -1, sourceAt: -1, era: d.targetVersion}
	switch {
	case side == keySide && schema.Type != connect.Struct:
		return p, d.compileScalarKey(p)
	case side == keySide:
		d.skipDropped(schema.Fields)
		return p, d.compileFields(p, schema.Fields)
	case schema.Type != connect.Struct:
		return nil, errors.New("it is neither an object nor a record")
	case d.isNotice(schema):
		p.role = noticeRole
		return p, nil
	case d.isEnvelope(schema) && d.options.Rows:
		return nil, blocked("", "the records are Debezium's envelopes, but `events` is rows", "set `events: debezium`, for all topics or in this one's entry under tables")
	case d.isEnvelope(schema):
		return p, d.compileEnvelope(p)
	case !d.options.Rows:
		return nil, blocked("", "the records are not Debezium's envelopes", "if they are flattened or plain rows, set `events: rows`, for all topics or in this one's entry under tables")
	}
	d.skipDropped(schema.Fields)
	err := d.compileFields(p, schema.Fields)
	if p.deleted = schema.FieldIndex(deletedField); p.deleted >= 0 && err == nil {
		p.fields[p.deleted].unused = true
	}
	if err == nil {
		d.allowPacking(p, schema)
	}
	return p, err
}

// isEnvelope asks for more where rows are expected, since a table may well have plain columns of these names.
func (d *Decoder) isEnvelope(schema *connect.Schema) bool {
	hasImage := schema.FieldIndex("before") >= 0 || schema.FieldIndex("after") >= 0
	return schema.FieldIndex("op") >= 0 && (hasImage || !d.options.Rows) && slices.ContainsFunc(schema.Fields, func(f connect.Field) bool {
		isNested := f.Schema.Type == connect.Struct || f.Schema.Type == connect.RawJSON
		return (f.Name == "after" || f.Name == "before" || f.Name == "source") && (isNested || !d.options.Rows)
	})
}

// needsBefore reports whether the old row can matter. Mostly it cannot, and it is skipped unread.
func (d *Decoder) needsBefore() bool {
	return d.keepsBefore || d.options.Mode == change.AppendMode || len(d.options.Key) > 0
}

func (d *Decoder) compileEnvelope(p *plan) error {
	fields := p.schema.Fields
	p.role, p.op, p.after = envelopeRole, p.schema.FieldIndex("op"), p.schema.FieldIndex("after")
	if d.needsBefore() {
		p.before = p.schema.FieldIndex("before")
	}
	for i := range fields {
		fields[i].Skip = i != p.op && i != p.after && i != p.before
		fields[i].Optional = fields[i].Optional || fields[i].Skip
		if match := sourceName.FindStringSubmatch(fields[i].Schema.Name); match != nil {
			p.source = logical.Source(match[1])
		}
	}
	d.compileSource(p)
	var row *connect.Schema
	for _, index := range []int{p.before, p.after} {
		if index < 0 || fields[index].Schema.Type == connect.Void {
			continue
		}
		if fields[index].Schema.Type != connect.Struct {
			return blocked("", "the envelopes hold documents rather than rows, as MongoDB's do", "flatten them at the source, and set `events: rows`")
		}
		if row != nil && !sameLayout(row, fields[index].Schema) {
			return errors.New("its before and after have different fields")
		}
		row = fields[index].Schema
		d.skipDropped(row.Fields)
	}
	if fields[p.op].Schema.Type != connect.String {
		return errors.New("its op is no string")
	}
	if row == nil {
		return nil
	}
	if err := d.compileFields(p, row.Fields); err != nil {
		return err
	}
	for _, index := range []int{p.before, p.after} {
		if index >= 0 {
			d.allowPacking(p, fields[index].Schema)
		}
	}
	d.compileOldRow(p)
	return nil
}

// compileOldRow has an envelope's before read just far enough to tell it from null, if watchToast needs that.
func (d *Decoder) compileOldRow(p *plan) {
	at := p.schema.FieldIndex("before")
	if at < 0 || !d.findsSuspicions() || !slices.ContainsFunc(p.fields, func(f field) bool { return d.lacksPlaceholder(p, &f) }) {
		return
	}
	p.oldRow = at
	before := &p.schema.Fields[at]
	before.Skip = false
	switch {
	case p.before >= 0:
	case p.schema.Inferred:
		before.Schema = inferred(connect.RawJSON)
	case before.Schema != p.schema.Fields[p.after].Schema: // Avro has one struct for both
		for i := range before.Schema.Fields {
			before.Schema.Fields[i].Skip, before.Schema.Fields[i].Optional = true, true
		}
	}
}

// allowPacking spares the large values of a row from being copied, wherever the decoder has no need to look at them.
func (d *Decoder) allowPacking(p *plan, row *connect.Schema) {
	if slices.ContainsFunc(d.options.Added, func(c AddedColumn) bool { return c.From == fromRow }) {
		return
	}
	for i := range row.Fields {
		f, physical := &p.fields[i], row.Fields[i].Schema.Type
		if options := d.column(f.name); !f.unused && !options.hides() && !slices.Contains(d.options.Key, f.name) {
			row.Fields[i].MayPack = f.IsPhysical() && (physical == connect.String || physical == connect.Bytes)
			f.packsBase64 = physical == connect.String && options.Type == "base64"
		}
	}
}

// sameLayout reports whether cells that were read by one schema can be interpreted by the other.
func sameLayout(a, b *connect.Schema) bool {
	if a == b || a == nil || b == nil {
		return a == b
	}
	return a.Type == b.Type && sameLayout(a.Items, b.Items) && sameLayout(a.Keys, b.Keys) &&
		slices.EqualFunc(a.Fields, b.Fields, func(x, y connect.Field) bool { return x.Name == y.Name && sameLayout(x.Schema, y.Schema) })
}

// skipDropped has the wire format pass over dropped columns, so that nothing in them can matter.
func (d *Decoder) skipDropped(fields []connect.Field) {
	for i := range fields {
		if d.drops(fields[i].Name) {
			fields[i].Skip, fields[i].Optional = true, true
		}
	}
}

// drops spares a flattened row's __deleted, which is no column, and without which a delete would be taken for a row.
func (d *Decoder) drops(name string) bool {
	return d.column(name).Drop && (name != deletedField || !d.options.Rows)
}

const deletedField = "__deleted"

func (d *Decoder) compileScalarKey(p *plan) error {
	p.role = scalarRole
	if len(d.options.Key) != 1 {
		return nil // it is of no use, and the shape will say so if it needs a key
	}
	return d.compileFields(p, []connect.Field{{Name: d.options.Key[0], Schema: p.schema}})
}

func (d *Decoder) compileFields(p *plan, fields []connect.Field) error {
	names := map[string]bool{}
	for _, source := range fields {
		if source.Name == "" || names[source.Name] || slices.Contains([]byte(source.Name), 0) {
			return fmt.Errorf("it has a field whose name, %.80q, is empty, repeated or holds a NUL", source.Name)
		}
		names[source.Name] = true
	}
	for _, source := range fields {
		compiled, err := d.compileField(source.Name, source.Schema, p.source)
		if err != nil {
			return err
		}
		compiled.Type.NotNull = !source.Optional && !source.Schema.Inferred
		compiled.setDefault(source.Default)
		p.fields = append(p.fields, compiled)
	}
	return nil
}

// encodingName matches the families of logical types whose physical values mean little by themselves. Any other
// name is a note on a value that is whole without it, as Avro's specification has it.
var encodingName = regexp.MustCompile(`^(io\.debezium\.(time|data)\.|org\.apache\.kafka\.connect\.data\.|avro\.big-decimal$)`)

func (d *Decoder) compileField(name string, schema *connect.Schema, source logical.Source) (field, error) {
	if d.drops(name) {
		return field{name: name, schema: schema, unused: true}, nil
	}
	f := field{name: name, schema: schema, isPlaceholder: d.placeholder.Recognizer(schema, source)}
	interpreter := logical.Interpreter{Source: source, Unknown: func(logicalName string) {
		if encodingName.MatchString(logicalName) {
			f.unknownType = logicalName
		}
		d.warn(name, fmt.Sprintf("the logical type %.200q is unknown, so its values are read as their physical type", logicalName))
	}}
	if declared := d.declared(name); declared != nil {
		var possible bool
		if f.Meaning, possible = interpreter.Declare(declared, schema); !possible {
			return f, blocked(name, fmt.Sprintf("its values cannot be read as %s, which the config says they are", d.column(name).Type),
				"correct the column's `type`; numbers that are times need their unit, as in timestamp_us")
		}
		return f, nil
	}
	if schema.Type == connect.Void && schema.Inferred {
		var exists bool
		f.Type, exists = d.existing(name)
		if f.unused = !exists; f.Type.Kind == change.Unknown {
			f.Type.Kind = change.Text
		}
		return f, nil
	}
	var err error
	if f.Meaning, err = interpreter.Meaning(schema); err != nil {
		return f, blocked(name, err.Error(), "set "+change.ColumnSetting(name, "type: base64")+" (or base64url or hex, as binary.handling.mode is at the source)")
	}
	return f, nil
}
