package change

// SourceColumn is what the source's catalog says of a column, and how events without a schema encode its values.
type SourceColumn struct {
	Type Type
	// Encoding is empty if it is not known, or if the type has only one.
	Encoding Encoding
	// HasDefault says that the source may have filled the column in the rows from before it.
	HasDefault bool
	// KeepsPlaceholder says that an unchanged binary value is known to arrive as Debezium's placeholder, and not as NULL.
	KeepsPlaceholder bool
}

// Encoding is one of the ways in which Debezium can write a type. It is stored, so its values never change.
type Encoding string

// The encodings.
const (
	AsMillis Encoding = "ms"
	AsMicros Encoding = "us"
	AsNanos  Encoding = "ns"
	AsText   Encoding = "text"
	// AsBase64 has either alphabet. Of a decimal, it encodes the unscaled value.
	AsBase64 Encoding = "base64"
	AsHex    Encoding = "hex"
)

// Unsigned64 is the Native name of MySQL's BIGINT UNSIGNED, which Debezium may wrap to a negative number.
const Unsigned64 = "bigint unsigned"

// Scalar returns the type itself or, of an array, that of its elements.
func (t *Type) Scalar() *Type {
	if t.Kind == Array {
		return t.Elem
	}
	return t
}

// OrFromCatalog ends the remedy of a block that the source's catalog can lift.
const OrFromCatalog = "  or, for envelopes without schemas, set source.url and source.connector to take the types from the source"
