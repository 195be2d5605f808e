package logical

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/internal/connect"
)

// sourceType is a column's type at the source, which events carry under column.propagate.source.type.
type sourceType struct {
	name          string // in lower case; empty if the events do not say
	length, scale int
	hasScale      bool
}

func propagatedType(schema *connect.Schema) sourceType {
	const prefix = "__debezium.source.column."
	t := sourceType{name: strings.ToLower(schema.Parameters[prefix+"type"])}
	t.length, _ = strconv.Atoi(schema.Parameters[prefix+"length"])
	scale, err := strconv.Atoi(schema.Parameters[prefix+"scale"])
	t.scale, t.hasScale = scale, err == nil
	if t.length == math.MaxInt32 || t.length < 0 {
		t.length = 0
	}
	return t
}

// element is the type of a PostgreSQL array's elements.
func (t sourceType) element() sourceType {
	t.name = strings.TrimPrefix(t.name, "_")
	return t
}

func (t sourceType) is(names ...string) bool {
	word, _, _ := strings.Cut(t.name, " ") // as in DECIMAL UNSIGNED
	word, _, _ = strings.Cut(word, "(")    // as in SQL Server's numeric() identity
	return slices.Contains(names, word)
}

func (t sourceType) isUnsigned64() bool { return strings.HasPrefix(t.name, "bigint unsigned") }

// decimal is the type of a number that arrives as text.
func (t sourceType) decimal() change.Type {
	const (
		largestPrecision = 1000 // PostgreSQL reports a numeric without one as far longer
		floatingScale    = -127 // Oracle's, for a NUMBER without one
	)
	isFixed := t.is("numeric", "decimal", "dec", "fixed") || (t.is("number") && t.hasScale && t.scale != floatingScale)
	if !isFixed || t.length == 0 || t.length > largestPrecision || t.scale > t.length {
		return kindOf(change.Decimal)
	}
	return change.Type{Kind: change.Decimal, Precision: t.length, Scale: t.scale}
}

// secondDigits returns how many digits of a second a timestamp without a unit can have, or 0 if it is six at most.
func (in Interpreter) secondDigits(source sourceType) int {
	const sqlServerDigits = 7
	switch {
	case in.Source == PostgreSQL || in.Source.IsMySQL():
		return 0
	case source.scale > sqlServerDigits:
		return min(source.scale, 9)
	}
	// Oracle can have nine, but a target that keeps those cannot hold the year 9999, which is far more common.
	return sqlServerDigits
}

// ErrEncodedBinary means that a binary column comes as text, and only the connector's config says in which encoding.
var ErrEncodedBinary = errors.New("the source column is binary, and the events hold text in an encoding that they do not name")

// refine adds to a meaning what only the source's own type shows.
func (in Interpreter) refine(m Meaning, schema *connect.Schema, source sourceType) (Meaning, error) {
	isPlainText := schema.Type == connect.String && schema.Name == ""
	switch {
	case isPlainText && source.is("bytea", "binary", "varbinary", "blob", "tinyblob", "mediumblob", "longblob", "image", "raw"):
		return m, ErrEncodedBinary
	case isPlainText && source.is("numeric", "decimal", "dec", "fixed", "number", "decfloat", "float", "money", "smallmoney"):
		m = spelled(source.decimal())
	case schema.Type == connect.Decimal && m.Type.Precision == 0 && schema.Scale == 0 && (in.Source.IsMySQL() || source.isUnsigned64()):
		m.Type = unsigned64().Type // the one decimal that those connectors send without a precision
	case (m.Type.Kind == change.Timestamp || m.Type.Kind == change.TimestampTZ) && m.Type.Scale == 0 && !schema.Inferred:
		m.Type.Scale = in.secondDigits(source)
	case isPlainText && source.is("varchar", "nvarchar", "varchar2", "nvarchar2", "char", "nchar", "bpchar"):
		m.Type.Length, m.Type.Padded = source.length, source.is("bpchar")
	case schema.Type == connect.Int64 && schema.Name == "" && source.isUnsigned64():
		m = unsigned64()
	case m.Type.Kind == change.Bits && source.is("varbit"):
		m = bits(0)
	}
	if in.Source == PostgreSQL && source.name != "" && m.Type.Kind != change.Array {
		m.Type.Native = source.name
	}
	return m, nil
}

// unsigned64 undoes the wrapping of bigint.unsigned.handling.mode=long.
func unsigned64() Meaning {
	return Meaning{change.Type{Kind: change.Decimal, Precision: 20}, func(cell *change.Cell, arena *change.Arena) {
		*cell = change.Cell{Bytes: arena.Keep(strconv.AppendUint(arena.Spare(), uint64(cell.Int), 10))}
	}}
}
