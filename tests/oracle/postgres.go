package oracle

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// Whatever the server or the database is set to, equal values must print alike and unequal ones must not.
const fixOutput = `
	SET TimeZone = 'UTC'; SET DateStyle = 'ISO, YMD'; SET IntervalStyle = 'iso_8601'; SET extra_float_digits = 3;
	SET bytea_output = 'hex'; SET client_encoding = 'UTF8'; SET work_mem = '64MB'`

// The recursion looks through domains and arrays.
const describeTable = `
	SELECT $1::text::regclass::text, array_agg(attname::text ORDER BY place, attnum), count(place),
		array_agg(typname::text ORDER BY place, attnum), array_agg(is_array ORDER BY place, attnum)
	FROM pg_attribute
	LEFT JOIN pg_constraint ON conrelid = attrelid AND contype = 'p'
	CROSS JOIN array_position(conkey, attnum) AS place
	CROSS JOIN LATERAL (
		WITH RECURSIVE layers (type, is_array, depth) AS (
			SELECT atttypid, false, 0
			UNION ALL
			SELECT CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END, is_array OR typtype <> 'd', depth + 1
			FROM layers JOIN pg_type ON oid = type WHERE typtype = 'd' OR typcategory = 'A')
		SELECT typname, is_array FROM layers JOIN pg_type ON oid = type ORDER BY depth DESC LIMIT 1) AS core
	WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped`

type postgresType struct {
	name    string // of the elements, in an array
	isArray bool
}

type postgresTable struct {
	conn       *pgx.Conn
	quotedName string
	own        layout
}

func openPostgres(ctx context.Context, table Table) (side, error) {
	conn, err := pgx.Connect(ctx, table.URL)
	if err != nil {
		return nil, err
	}
	p := &postgresTable{conn: conn}
	var typeNames []string
	var arrays []bool
	_, err = conn.Exec(ctx, fixOutput)
	if err == nil {
		err = conn.QueryRow(ctx, describeTable, table.Name).Scan(&p.quotedName, &p.own.columns, &p.own.keyLength, &typeNames, &arrays)
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close(ctx))
	}
	for i, name := range typeNames {
		p.own.types = append(p.own.types, postgresType{name, arrays[i]})
	}
	return p, nil
}

func (p *postgresTable) layout() layout { return p.own }

func (p *postgresTable) isMap(string) bool { return false }

func (p *postgresTable) close(ctx context.Context) { p.conn.Close(ctx) }

func (p *postgresTable) scan(ctx context.Context, l layout) *cursor {
	var values, order []string
	for i, column := range l.columns {
		value := pgx.Identifier{column}.Sanitize()
		if i < l.keyLength {
			// concat calls the type's output function. A cast to text does not: it would trim a char(n).
			value = fmt.Sprintf(`CASE num_nulls(%s) WHEN 0 THEN concat(%[1]s) END COLLATE "C"`, value)
			order = append(order, strconv.Itoa(i+1)+" NULLS FIRST")
		}
		values = append(values, value)
	}
	query := fmt.Sprintf("SELECT %s FROM %s ORDER BY %s", strings.Join(values, ", "), p.quotedName, strings.Join(order, ", "))
	rows, _ := p.conn.Query(ctx, query, pgx.QueryResultFormats{pgx.TextFormatCode}) // The rows repeat the error.
	return newCursor(func() (row, error) {
		if rows.Next() {
			return rows.RawValues(), nil
		}
		return nil, rows.Err()
	})
}

func (p *postgresTable) neutral(column string) spelling {
	t := p.own.types[slices.Index(p.own.columns, column)]
	var scalar spelling
	switch t.name {
	case "bool":
		scalar = replacing("t", "1", "f", "0")
	case "float4":
		scalar = float(32)
	case "float8":
		scalar = float(64)
	case "money":
		scalar = replacing("$", "", ",", "")
	case "bytea", "geometry", "geography":
		scalar = fromHex
	case "date", "timestamp", "timestamptz":
		scalar = replacing("+00", "").then(yearZero)
	case "hstore":
		scalar = hstoreAsJSON
	default:
		scalar = verbatim
	}
	if t.isArray {
		return parsedArray(scalar.orNull())
	}
	return scalar.orNull()
}

func parsedArray(element spelling) spelling {
	types := pgtype.NewMap()
	return func(text []byte) ([]byte, error) {
		var array pgtype.Array[[]byte] // ClickHouse has no NULL array, so here too it counts as empty.
		if err := types.Scan(pgtype.TextArrayOID, pgtype.TextFormatCode, text, &array); err != nil {
			return nil, err
		}
		if len(array.Dims) > 1 {
			return nil, errors.New("an array of several dimensions cannot be compared with ClickHouse")
		}
		return joinElements(array.Elements, element)
	}
}

var oneBC = regexp.MustCompile(`^0001(-.*) BC$`)

// yearZero respells 1 BC, the earliest year that ClickHouse prints.
func yearZero(text []byte) ([]byte, error) { return oneBC.ReplaceAll(text, []byte("0000$1")), nil }

func hstoreAsJSON(text []byte) ([]byte, error) {
	var pairs pgtype.Hstore
	if err := pairs.Scan(string(text)); err != nil {
		return nil, err
	}
	return json.Marshal(pairs)
}
