package oracle

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/tailrace-cdc/tailrace/tests/servers/chhttp"
)

type clickHouseTable struct {
	client  chhttp.Client
	name    string
	columns []string
	types   map[string]string // by column
	output  io.ReadCloser     // of the scan
}

func openClickHouse(ctx context.Context, table Table) (side, error) {
	c := &clickHouseTable{client: chhttp.Client(table.URL), name: table.Name, types: map[string]string{}}
	text, err := c.client.Bytes(ctx, "DESCRIBE (SELECT * FROM "+table.Name+") FORMAT JSONColumns")
	if err != nil {
		return nil, err
	}
	var described struct{ Name, Type []string }
	if err := json.Unmarshal(text, &described); err != nil {
		return nil, err
	}
	for i, name := range described.Name {
		if name != "_version" && name != "_deleted" {
			c.columns, c.types[name] = append(c.columns, name), described.Type[i]
		}
	}
	return c, nil
}

func (c *clickHouseTable) layout() layout {
	return layout{columns: c.columns, types: make([]postgresType, len(c.columns))}
}

func (c *clickHouseTable) isMap(column string) bool {
	return strings.HasPrefix(c.types[column], "Map(")
}

func (c *clickHouseTable) close(context.Context) {
	if c.output != nil {
		c.output.Close()
	}
}

func (c *clickHouseTable) scan(ctx context.Context, l layout) *cursor {
	var values []string
	for _, column := range l.columns {
		values = append(values, "CAST("+printing(chhttp.Quote(column), c.types[column])+" AS Nullable(String))")
	}
	// Unlike the keyword, the setting also suits views and engines that have no FINAL.
	query := fmt.Sprintf("SELECT %s FROM %s SETTINGS final = 1 FORMAT RowBinary", strings.Join(values, ", "), c.name)
	var err error
	c.output, err = c.client.Open(ctx, query, nil)
	if err != nil {
		return &cursor{err: err}
	}
	input, current := bufio.NewReader(c.output), make(row, len(values))
	return newCursor(func() (_ row, err error) {
		if _, err := input.Peek(1); errors.Is(err, io.EOF) {
			return nil, nil
		}
		for i := range current {
			current[i], err = readNullableString(input)
			if err != nil {
				return nil, err
			}
		}
		return current, nil
	})
}

// printing returns the SQL for a value's text. An array's elements come in hex, for [hexArray].
func printing(value, clickHouseType string) string {
	element, isArray := elementType(clickHouseType)
	switch {
	case isArray:
		return fmt.Sprintf("arrayStringConcat(arrayMap(e -> ifNull(concat('x', hex(%s), ' '), 'NULL '), %s))", printing("e", element), value)
	case strings.HasPrefix(clickHouseType, "Map("):
		return "toJSONString(" + value + ")"
	case strings.HasPrefix(coreType(clickHouseType), "DateTime"):
		return "toString(" + value + ", 'UTC')"
	}
	return "toString(" + value + ")"
}

func elementType(clickHouseType string) (element string, isArray bool) {
	return strings.CutPrefix(clickHouseType, "Array(")
}

// coreType is a type's name without wrappers and arguments.
func coreType(clickHouseType string) string {
	name := strings.TrimPrefix(strings.TrimPrefix(clickHouseType, "LowCardinality("), "Nullable(")
	name, _, _ = strings.Cut(strings.TrimRight(name, ")"), "(")
	return name
}

func hexArray(element spelling) spelling {
	return func(text []byte) ([]byte, error) {
		var elements [][]byte
		for field := range bytes.FieldsSeq(text) {
			var value []byte
			if digits, ok := bytes.CutPrefix(field, []byte("x")); ok {
				var err error
				value, err = fromHex(digits)
				if err != nil {
					return nil, err
				}
			}
			elements = append(elements, value)
		}
		return joinElements(elements, element)
	}
}

func readNullableString(input *bufio.Reader) ([]byte, error) {
	if isNull, err := input.ReadByte(); err != nil || isNull != 0 {
		return nil, err
	}
	length, err := binary.ReadUvarint(input)
	if err != nil {
		return nil, err
	}
	text := make([]byte, length)
	_, err = io.ReadFull(input, text)
	return text, err
}

func (c *clickHouseTable) neutral(column string) spelling {
	element, isArray := elementType(c.types[column])
	var scalar spelling
	switch coreType(element) {
	case "Bool":
		scalar = replacing("true", "1", "false", "0")
	case "Float32":
		scalar = float(32)
	case "Float64":
		scalar = float(64)
	case "DateTime64":
		scalar = trimFraction
	default:
		scalar = verbatim
	}
	if isArray {
		return hexArray(scalar.orNull())
	}
	return scalar.orNull()
}
