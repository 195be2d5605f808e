package postgres

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tailrace-cdc/tailrace/decode/textform"
	"github.com/tailrace-cdc/tailrace/source"
)

// readSettingsSQL fixes how values print and how keys are read. It also keeps the planner on the key's index, whatever the
// statistics say.
const readSettingsSQL = `
	SET LOCAL DateStyle = ISO, YMD; SET LOCAL IntervalStyle = postgres; SET LOCAL TimeZone = UTC; SET LOCAL extra_float_digits = 3;
	SET LOCAL bytea_output = hex; SET LOCAL lc_monetary = 'C'; SET LOCAL array_nulls = on; SET LOCAL row_security = on;
	SET LOCAL enable_indexscan = on; SET LOCAL enable_seqscan = off; SET LOCAL enable_sort = off;
	SET LOCAL max_parallel_workers_per_gather = 0;`

// searchPathSQL puts the key's operators on the search path. Otherwise a citext would be compared as text, but sorted as citext.
func (r *relation) searchPathSQL() string {
	path := []string{"pg_catalog"}
	for _, schema := range r.operatorSchemas {
		path = append(path, quote(schema))
	}
	return "SET LOCAL search_path = " + strings.Join(path, ", ") + ", pg_temp"
}

// statement selects a query's columns, and then the key's as text.
type statement struct {
	sql        string
	parameters [][]byte
	formats    []int16
	// readers has one for each of the query's columns.
	readers []readFunc
}

// find returns the index of a column that was described earlier, or -1 if it has changed.
func (r *relation) find(column source.Column) int {
	index := r.ColumnIndex(column.Name)
	if index < 0 || r.Columns[index].Declared != column.Declared || !reflect.DeepEqual(r.Columns[index].Type, column.Type) {
		return -1
	}
	return index
}

// statementFor returns false if the query's description of the table no longer holds.
func (r *relation) statementFor(query source.Query) (s statement, ok bool) {
	described := query.Table
	isSame := func(then, now int) bool { return r.find(described.Columns[then]) == now }
	if !slices.EqualFunc(described.Key, r.Key, isSame) || r.HidesRows != described.HidesRows {
		return s, false
	}
	var selected []string
	for _, then := range query.Columns {
		now := r.find(described.Columns[then])
		if now < 0 {
			return s, false
		}
		selected = append(selected, "t."+quote(r.Columns[now].Name))
		s.formats, s.readers = append(s.formats, r.codecs[now].format), append(s.readers, r.codecs[now].read)
	}
	for place := range r.Key {
		selected, s.formats = append(selected, r.keyColumn(place)), append(s.formats, pgtype.TextFormatCode)
	}
	s.sql = "SELECT " + strings.Join(selected, ", ") + " FROM " + r.from + " t"
	if query.Keys != nil {
		r.lookUp(&s, query.Keys)
	} else {
		r.page(&s, query.After, query.Limit)
	}
	return s, true
}

// keyList joins an expression for each column of the key.
func (r *relation) keyList(expression func(place int) string) string {
	parts := make([]string, len(r.Key))
	for place := range parts {
		parts[place] = expression(place)
	}
	return strings.Join(parts, ", ")
}

// collated gives an expression the collation that the index has at a place.
func (r *relation) collated(expression string, place int) string {
	if r.collations[place] == "" {
		return expression
	}
	return expression + " COLLATE " + r.collations[place]
}

// asKey also gives it the base type, since a domain over an enum has no operators.
func (r *relation) asKey(expression string, place int) string {
	return r.collated(expression+"::"+r.casts[r.Key[place]], place)
}

func (r *relation) keyColumn(place int) string { return "t." + quote(r.Columns[r.Key[place]].Name) }

func (r *relation) keyColumns() string {
	return r.keyList(func(place int) string { return r.asKey(r.keyColumn(place), place) })
}

func (r *relation) page(s *statement, after source.Key, limit int) {
	if after != nil {
		bound := r.keyList(func(place int) string { return r.asKey(fmt.Sprintf("$%d::text", place+1), place) })
		s.sql += " WHERE (" + r.keyColumns() + ") > (" + bound + ")"
	}
	for _, text := range after {
		s.parameters = append(s.parameters, append([]byte{}, text...)) // nil would be NULL
	}
	order := r.keyList(func(place int) string { return r.collated(r.keyColumn(place), place) })
	s.sql += " ORDER BY " + order + " LIMIT " + strconv.Itoa(limit)
}

// lookUp sends an array for each column of the key. The inner LIMIT forces one search of the index for each key.
func (r *relation) lookUp(s *statement, keys []source.Key) {
	for place := range r.Key {
		array := []byte{'{'}
		for i, key := range keys {
			if i > 0 {
				array = append(array, ',')
			}
			array = textform.AppendQuoted(array, []byte(key[place]))
		}
		s.parameters = append(s.parameters, append(array, '}'))
	}
	name := func(place int) string { return "k" + strconv.Itoa(place) }
	s.sql = fmt.Sprintf("SELECT found.* FROM (SELECT DISTINCT %s FROM unnest(%s) given (%s)) wanted (%[3]s), "+
		"LATERAL (%s WHERE (%s) = (%s) LIMIT 1) found",
		r.keyList(func(place int) string { return r.asKey(name(place), place) }),
		r.keyList(func(place int) string { return fmt.Sprintf("$%d::text[]", place+1) }), r.keyList(name),
		s.sql, r.keyColumns(), r.keyList(func(place int) string { return "wanted." + name(place) }))
}
