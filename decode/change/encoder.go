package change

// Misfit says why a column cannot hold a value exactly.
type Misfit struct {
	// Reason completes the sentence "the value ...".
	Reason string
	// Clamped reports that the cell now holds the nearest value that does fit.
	Clamped bool
	// Blocks reports that the column's definition is out of date, so the topic blocks and the record is not a bad one.
	Blocks bool
	// MayBeZone reports that the value may be a timestamp's text which fails only by having a zone, or by lacking one.
	MayBeZone bool
}

// Policy is what to do with a value that its column cannot hold exactly.
type Policy uint8

// The policies.
const (
	Refuse Policy = iota
	SetNull
	Clamp
)

func (p Policy) String() string { return [...]string{"error", "set_null", "clamp"}[p] }

// ColumnEncoder is how a target takes one column of a [Shape].
type ColumnEncoder struct {
	// TypeName is the column's type, in the target's words.
	TypeName string
	// Widen is a statement that would make the column hold more, if there is one, and AllowNull one that lets it be NULL.
	Widen, AllowNull string
	NotNull          bool
	// EmptyForNull says that an empty array or map is the nearest value to NULL that the column has.
	EmptyForNull bool
	// InSortKey says that the column is in ORDER BY, PARTITION BY or TTL but not in the key, so changing it needs a delete
	// and an insert.
	InSortKey bool
	// NeedsValue says that there is no stored row to take an unchanged cell from.
	NeedsValue bool
	// Fit turns a cell, in place, into a value of the column's type. It is not given NULL or unchanged cells.
	Fit func(*Cell, *Arena) *Misfit
	// Append writes a cell that fits, as the target wants it on the wire.
	Append func([]byte, *Cell) []byte
	// AppendKey is like Append, but writes the same bytes for values that the target takes for one key.
	AppendKey func([]byte, *Cell) []byte
	// AppendPrefix, if not nil, writes what Append puts in front of a value of this size. The value then follows unchanged.
	// Without it a large value cannot be streamed, and Fit is never given a packed cell.
	AppendPrefix func(dst []byte, size int) []byte
}

// Discard is the encoder of a column that is not written.
var Discard = ColumnEncoder{Fit: func(*Cell, *Arena) *Misfit { return nil }, Append: appendNothing, AppendKey: appendNothing}

func appendNothing(dst []byte, _ *Cell) []byte { return dst }
