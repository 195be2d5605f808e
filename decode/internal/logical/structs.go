package logical

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"strconv"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/internal/connect"
	"github.com/tailrace-cdc/tailrace/decode/textform"
)

// members reads a struct's value by name. What is missing or of the wrong type marks it as failed.
type members struct {
	schema *connect.Schema
	cells  []change.Cell
	failed bool
}

// optional returns a NULL cell if there is no such member. Int64 stands for any integer.
func (m *members) optional(name string, t connect.Type) change.Cell {
	index := m.schema.FieldIndex(name)
	if index < 0 || m.cells[index].State == change.Null {
		return change.Cell{State: change.Null}
	}
	actual := m.schema.Fields[index].Schema.Type
	if m.cells[index].State != change.Value || (actual != t && (t != connect.Int64 || actual.IntegerBits() == 0)) {
		m.failed = true
		return change.Cell{State: change.Null}
	}
	return m.cells[index]
}

func (m *members) required(name string, t connect.Type) change.Cell {
	cell := m.optional(name, t)
	m.failed = m.failed || cell.State == change.Null
	return cell
}

func (m *members) integer(name string, least, most int64) int64 {
	value := m.required(name, connect.Int64).Int
	m.failed = m.failed || value < least || value > most
	return value
}

func (m *members) schemaOf(name string) *connect.Schema {
	return m.schema.Fields[m.schema.FieldIndex(name)].Schema
}

// structKind is a logical type that arrives as a struct.
type structKind uint8

const (
	decimalStruct structKind = iota
	geometryStruct
	pointStruct
	circleStruct
	lineStruct
	sparseVectorStruct
)

func (in Interpreter) namedStruct(schema *connect.Schema) (Meaning, bool) {
	var (
		t    change.Type
		kind structKind
	)
	name := schema.Name
	switch {
	case name == VariableScaleDecimalName:
		t, kind = kindOf(change.Decimal), decimalStruct
	case name == GeometryName, name == PointName && in.Source.IsMySQL(): // MySQL's points have an SRID to keep
		t, kind = change.Type{Kind: change.Geometry, Native: "geometry"}, geometryStruct
	case name == "io.debezium.data.geometry.Geography":
		t, kind = change.Type{Kind: change.Geometry, Native: "geography"}, geometryStruct
	case name == PointName:
		t, kind = kindOf(change.Point), pointStruct
	case name == CircleName:
		t, kind = change.Type{Kind: change.Text, Native: "circle"}, circleStruct
	case name == LineName:
		t, kind = change.Type{Kind: change.Text, Native: "line"}, lineStruct
	case name == SparseVectorName, name == "io.debezium.data.SparseVector":
		t, kind = change.Type{Kind: change.Text, Native: "sparsevec"}, sparseVectorStruct
	default:
		return Meaning{}, false
	}
	return Meaning{t, func(cell *change.Cell, arena *change.Arena) { kind.convert(schema, cell, arena) }}, true
}

// convert uses a switch, because a call through a function value would move m to the heap.
func (k structKind) convert(schema *connect.Schema, cell *change.Cell, arena *change.Arena) {
	m := &members{schema: schema, cells: cell.Elems}
	*cell = change.Cell{}
	switch k {
	case decimalStruct:
		readVariableScaleDecimal(m, cell, arena)
	case geometryStruct:
		readGeometry(m, cell, arena)
	case pointStruct:
		readPoint(m, cell, arena)
	case circleStruct:
		readCircle(m, cell, arena)
	case lineStruct:
		readLine(m, cell, arena)
	case sparseVectorStruct:
		readSparseVector(m, cell, arena)
	}
	if m.failed {
		malform(cell)
	}
}

func readVariableScaleDecimal(m *members, cell *change.Cell, arena *change.Arena) {
	scale := m.integer("scale", -textform.MaxDecimalDigits, textform.MaxDecimalDigits)
	connect.SetDecimal(cell, m.required("value", connect.Bytes).Bytes, int32(scale), arena)
}

func readGeometry(m *members, cell *change.Cell, arena *change.Arena) {
	cell.Bytes = withSRID(m.required("wkb", connect.Bytes).Bytes, m.optional("srid", connect.Int64).Int, arena)
	if extensions := m.optional("extensions", connect.Map).Elems; len(extensions) > 0 {
		for entry := range slices.Chunk(extensions, 2) {
			if string(entry[0].Bytes) == "closed" && string(entry[1].Bytes) == "true" {
				closePath(m, cell, arena)
				return
			}
		}
	}
}

// closePath ends a line string at its first point, so that a column of geometries or bytes has the path's last edge too.
func closePath(m *members, cell *change.Cell, arena *change.Arena) {
	const header, pointBytes = "\x01\x02\x00\x00\x00", 16
	body, ok := bytes.CutPrefix(cell.Bytes, []byte(header))
	if !ok || len(body) < 4+pointBytes {
		m.failed = true
		return
	}
	count, points := binary.LittleEndian.Uint32(body), body[4:]
	wkb := binary.LittleEndian.AppendUint32(append(arena.Spare(), header...), count+1)
	cell.Bytes, cell.Int = arena.Keep(append(append(wkb, points...), points[:pointBytes]...)), 1
}

// withSRID makes well-known binary extended, if it is not yet: a flag in the geometry's type, and the SRID after it.
func withSRID(wkb []byte, srid int64, arena *change.Arena) []byte {
	const headerBytes, sridFlag = 5, 0x20
	if len(wkb) < headerBytes || srid == 0 {
		return wkb
	}
	order, flagsAt := binary.AppendByteOrder(binary.LittleEndian), 4
	if wkb[0] == 0 {
		order, flagsAt = binary.BigEndian, 1
	}
	if wkb[flagsAt]&sridFlag != 0 {
		return wkb
	}
	extended := append(arena.Spare(), wkb[:headerBytes]...)
	extended[flagsAt] |= sridFlag
	return arena.Keep(append(order.AppendUint32(extended, uint32(srid)), wkb[headerBytes:]...))
}

func readPoint(m *members, cell *change.Cell, arena *change.Arena) {
	cell.Elems = arena.Cells(2)
	cell.Elems[0], cell.Elems[1] = m.required("x", connect.Float64), m.required("y", connect.Float64)
	const littleEndianPoint = "\x01\x01\x00\x00\x00"
	wkb := append(arena.Spare(), littleEndianPoint...)
	for _, coordinate := range cell.Elems {
		wkb = binary.LittleEndian.AppendUint64(wkb, math.Float64bits(coordinate.Float))
	}
	cell.Bytes = withSRID(arena.Keep(wkb), m.optional("srid", connect.Int64).Int, arena)
}

var float64Type = kindOf(change.Float64)

// appendFloats writes members that are doubles, with commas between them.
func (m *members) appendFloats(dst []byte, names ...string) []byte {
	for i, name := range names {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = textform.Append(dst, &float64Type, &change.Cell{Float: m.required(name, connect.Float64).Float})
	}
	return dst
}

func readCircle(m *members, cell *change.Cell, arena *change.Arena) {
	if center := m.required("center", connect.Struct); !m.failed {
		point := members{schema: m.schemaOf("center"), cells: center.Elems}
		text := append(point.appendFloats(append(arena.Spare(), "<("...), "x", "y"), "),"...)
		cell.Bytes = arena.Keep(append(m.appendFloats(text, "radius"), '>'))
		m.failed = m.failed || point.failed
	}
}

func readLine(m *members, cell *change.Cell, arena *change.Arena) {
	cell.Bytes = arena.Keep(append(m.appendFloats(append(arena.Spare(), '{'), "a", "b", "c"), '}'))
}

// readSparseVector writes pgvector's text: {index:value,...}/dimensions.
func readSparseVector(m *members, cell *change.Cell, arena *change.Arena) {
	dimensions, vector := m.integer("dimensions", 1, math.MaxInt32), m.required("vector", connect.Map)
	if m.failed || m.schemaOf("vector").Keys.Type.IntegerBits() == 0 || m.schemaOf("vector").Items.Type != connect.Float64 {
		m.failed = true
		return
	}
	byIndex := func(a, b []change.Cell) int { return cmp.Compare(a[0].Int, b[0].Int) }
	text := append(arena.Spare(), '{')
	for i, entry := range slices.SortedFunc(slices.Chunk(vector.Elems, 2), byIndex) {
		if i > 0 {
			text = append(text, ',')
		}
		m.failed = m.failed || entry[0].State != change.Value || entry[1].State != change.Value
		text = textform.Append(append(strconv.AppendInt(text, entry[0].Int, 10), ':'), &float64Type, &entry[1])
	}
	cell.Bytes = arena.Keep(strconv.AppendInt(append(text, "}/"...), dimensions, 10))
}
