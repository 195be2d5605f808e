package decode

import (
	"slices"
	"strings"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/internal/connect"
	"github.com/tailrace-cdc/tailrace/decode/internal/jsonwire"
	"github.com/tailrace-cdc/tailrace/decode/internal/logical"
)

type memberSchemas = map[string]*connect.Schema

func inferredMap(keys, values connect.Type) *connect.Schema {
	return &connect.Schema{Type: connect.Map, Inferred: true, Keys: inferred(keys), Items: inferred(values)}
}

var (
	aDouble, anInt32, someBytes = inferred(connect.Float64), inferred(connect.Int32), inferred(connect.Bytes)

	pointStruct = knownStruct(logical.PointName, memberSchemas{"x": aDouble, "y": aDouble, "wkb": someBytes, "srid": anInt32})

	// structsByFields are the logical types that can be known by their fields alone.
	structsByFields = []*connect.Schema{
		knownStruct(logical.VariableScaleDecimalName, memberSchemas{"scale": anInt32, "value": someBytes}),
		knownStruct(logical.GeometryName, memberSchemas{"wkb": someBytes, "srid": anInt32}),
		knownStruct(logical.GeometryName,
			memberSchemas{"wkb": someBytes, "srid": anInt32, "extensions": inferredMap(connect.String, connect.String)}),
		pointStruct,
	}
	// structsByColumn have fields that any object might, and so are known only by the column that they are meant for.
	structsByColumn = map[string][]*connect.Schema{
		"circle": {knownStruct(logical.CircleName, memberSchemas{"center": pointStruct, "radius": aDouble})},
		"line":   {knownStruct(logical.LineName, memberSchemas{"a": aDouble, "b": aDouble, "c": aDouble})},
		"sparsevec": {knownStruct(logical.SparseVectorName,
			memberSchemas{"dimensions": anInt32, "vector": inferredMap(connect.Int32, connect.Float64)})},
	}
)

func knownStruct(name string, members memberSchemas) *connect.Schema {
	schema := &connect.Schema{Type: connect.Struct, Name: name, Inferred: true}
	for member, memberSchema := range members {
		schema.Fields = append(schema.Fields, jsonwire.NewField(member, memberSchema))
	}
	slices.SortFunc(schema.Fields, func(a, b connect.Field) int { return strings.Compare(a.Name, b.Name) })
	return schema
}

// inferObject recognises Debezium's structs, such as a geometry. Any other object is JSON.
func inferObject(token []byte, column change.Type) *connect.Schema {
	if column.Kind != change.JSON && (column.Kind != change.Text || column.Native == change.AnyString) {
		var reader jsonwire.Reader
		for _, known := range slices.Concat(structsByFields, structsByColumn[column.Native]) {
			if _, err := reader.Read(token, known, new(change.Cell), new(change.Arena)); err == nil {
				return known
			}
		}
	}
	return inferred(connect.RawJSON)
}
