package debezium

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/source"
	"github.com/tailrace-cdc/tailrace/source/connect"
)

const (
	jsonConverter = "org.apache.kafka.connect.json.JsonConverter"
	replacesNull  = "replace.null.with.default"
	propagation   = "column.propagate.source.type"
	timeMode      = "time.precision.mode"
)

type columnTest = func(*Table, source.LoggedColumn) bool

func ofType(names string) columnTest {
	types := strings.Fields(names)
	return func(_ *Table, c source.LoggedColumn) bool { return slices.Contains(types, c.Type) }
}

func arrayOf(names string) columnTest {
	isOfType := ofType(names)
	return func(t *Table, c source.LoggedColumn) bool { return c.IsArray && isOfType(t, c) }
}

func hasReplaceableNull(_ *Table, c source.LoggedColumn) bool { return c.IsNullable && c.HasDefault }

func hasMicroseconds(t *Table, c source.LoggedColumn) bool {
	return c.SecondDigits > 3 && ofType("time timestamp datetime")(t, c)
}

// typeRule is a setting some of whose values lose data in some columns.
type typeRule struct {
	setting, standard string
	lossy             []string
	columns           columnTest
	loss              string
	fix               connect.Settings
	advice            string
	// isOnDemand keeps the fix out of a new config until a column needs it.
	isOnDemand bool
}

var (
	// Without propagated types, a number that is sent as a string makes a text column.
	exactNumerics = connect.Settings{"decimal.handling.mode": "string", propagation: ".*"}
	exactTimes    = connect.Settings{timeMode: "adaptive_time_microseconds"}

	isKnownToDebezium = ofType(`bool int2 int4 int8 oid float4 float8 numeric money text varchar bpchar char citext bytea uuid json jsonb
		xml hstore ltree tsvector enum bit varbit date time timetz timestamp timestamptz interval inet cidr macaddr macaddr8 int4range int8range
		numrange daterange tsrange tstzrange point box lseg path polygon circle line geometry geography vector halfvec sparsevec isbn`)
	isNeverSent = arrayOf("money interval xml point name varbit domain bit box")
)

var postgresTypeRules = []typeRule{
	{
		setting: "decimal.handling.mode", standard: "precise", lossy: []string{"precise"}, columns: ofType("numeric"),
		loss: "NaN and infinities arrive as NULL", fix: exactNumerics,
	},
	{
		setting: "decimal.handling.mode", lossy: []string{"double"}, columns: ofType("numeric money"),
		loss: "numbers are rounded", fix: exactNumerics,
	},
	{
		setting: "interval.handling.mode", standard: "numeric", lossy: []string{"numeric"}, columns: ofType("interval"),
		loss: "months and days arrive as hours", fix: connect.Settings{"interval.handling.mode": "string"},
	},
	{
		setting: timeMode, lossy: []string{"isostring", "structured"}, columns: ofType("time"),
		loss: "the time 24:00 is lost", fix: exactTimes,
	},
	{
		setting: timeMode, lossy: []string{"connect"}, columns: hasMicroseconds, loss: "microseconds are cut off", fix: exactTimes,
	},
	{
		setting: timeMode, lossy: []string{"nanoseconds"}, columns: ofType("timestamp"),
		loss: "the years outside 1677 to 2262 arrive as NULL", fix: exactTimes,
	},
	{
		setting: "include.unknown.datatypes", standard: "false", lossy: []string{"false"}, isOnDemand: true,
		columns: func(t *Table, c source.LoggedColumn) bool { return !isKnownToDebezium(t, c) && !isNeverSent(t, c) },
		loss:    "values of types that Debezium does not know are left out", fix: connect.Settings{"include.unknown.datatypes": "true"},
		advice: "give each such column `type: text` in the config, or its text is stored as bytes",
	},
}

var mysqlTypeRules = []typeRule{
	{
		setting: "decimal.handling.mode", lossy: []string{"double"}, columns: ofType("decimal"),
		loss: "numbers are rounded", fix: connect.Settings{"decimal.handling.mode": "precise"},
	},
	{
		setting: "enable.time.adjuster", standard: "true", lossy: []string{"true"}, columns: ofType("date datetime"),
		loss: "the years 0 to 99 are moved into 1970 to 2069", fix: connect.Settings{"enable.time.adjuster": "false"},
	},
	{
		setting: timeMode, lossy: []string{"connect", "isostring"}, columns: ofType("time"),
		loss: "a time that is negative or over 24 hours arrives as NULL", fix: exactTimes,
	},
	{
		setting: timeMode, lossy: []string{"connect"}, columns: hasMicroseconds, loss: "microseconds are cut off", fix: exactTimes,
	},
	{
		setting: timeMode, lossy: []string{"nanoseconds"}, columns: ofType("datetime"),
		loss: "the years outside 1677 to 2262 arrive as NULL", fix: exactTimes,
	},
}

// typeLimit is a loss that no setting avoids.
type typeLimit struct {
	columns columnTest
	loss    string
	// advice is empty for a loss of rare values only.
	advice string
}

var typeLimits = map[source.Kind][]typeLimit{
	source.PostgreSQL: {
		{isNeverSent, "Debezium sends no values of these array types", "change the type at the source, or set `drop: true` for the column"},
		{ofType("timetz"), "a timetz arrives in UTC, without its offset", ""},
		{ofType("varbit"), "a varbit loses its leading zeros", ""},
		{arrayOf("enum tsvector"), "an array with a NULL element arrives as NULL", ""},
		{func(_ *Table, c source.LoggedColumn) bool { return c.IsArray }, "an array of several dimensions loses its elements", ""},
	},
	source.MySQL: {zeroDates},
	source.MariaDB: {
		zeroDates,
		{ofType("inet4 inet6"), "the types INET4 and INET6 stop the connector", "change the type at the source to VARCHAR(45)"},
		{ofType("uuid"), "one random UUID in 256 arrives damaged, since it ends in a zero byte", "change the type at the source to CHAR(36)"},
		{ofType("float"), "a FLOAT keeps only six digits in a snapshot", ""},
	},
}

var zeroDates = typeLimit{ofType("date datetime timestamp"), "a zero date arrives as NULL or as the column's default", ""}

func (s *Setup) typeProblems() (problems []Problem) {
	rules := mysqlTypeRules
	if s.isPostgreSQL() {
		rules = postgresTypeRules
	}
	for _, rule := range rules {
		mode := s.Settings.Mode(rule.setting, rule.standard)
		if s.Settings == nil || !slices.Contains(rule.lossy, mode) {
			continue
		}
		if columns := s.columnsWhere(rule.columns); s.applies(columns) && (columns != nil || !rule.isOnDemand) {
			problems = append(problems, Problem{
				Cause:    fmt.Sprintf("under the connector's %s=%s, %s, in %s", rule.setting, mode, rule.loss, Some(columns)),
				Settings: rule.fix, Advice: rule.advice,
			})
		}
	}
	for _, limit := range typeLimits[s.Server.Kind] {
		if columns := s.columnsWhere(limit.columns); columns != nil {
			problems = append(problems, Problem{Cause: limit.loss + ", in " + Some(columns), Advice: limit.advice, IsLimit: limit.advice == ""})
		}
	}
	return slices.Concat(problems, s.replacedNulls(), s.wrappedIntegers())
}

// applies is always true of a new connector, which must also be right for the columns that are added later.
func (s *Setup) applies(columns []string) bool { return columns != nil || s.isPlanned }

func (s *Setup) replacedNulls() []Problem {
	columns := s.columnsWhere(hasReplaceableNull)
	if s.Settings == nil || !s.applies(columns) {
		return nil
	}
	const key = "value.converter."
	problem := Problem{Cause: "the connector's converter sends the default in place of NULL, in " + Some(columns)}
	switch converter := s.Settings.Name("value.converter", "the worker's"); {
	case converter == "the worker's":
		problem.Cause = "the connector names no value.converter, and by default the worker's sends the default in place of NULL, in " +
			Some(columns)
		problem.Settings = connect.Settings{"value.converter": jsonConverter, key + replacesNull: "false"}
		problem.Advice = "if the worker's converter has another class or other settings, copy those"
	case strings.HasPrefix(converter, "io.confluent.") && s.Settings.Mode(key+"ignore.default.for.nullables", "false") == "false":
		problem.Settings = connect.Settings{key + "ignore.default.for.nullables": "true"}
	case strings.HasPrefix(converter, "io.apicurio."):
		problem.Cause = "Apicurio's converter 2.6 always sends the default in place of NULL, in " + Some(columns)
		problem.Advice = "use a converter that keeps NULLs, such as " + jsonConverter
	case converter == jsonConverter && s.Settings.Mode(key+replacesNull, "true") == "true":
		problem.Settings = connect.Settings{key + replacesNull: "false"}
	default:
		return nil
	}
	return []Problem{problem}
}

// wrappedIntegers goes by the events too, and so also works without the connector's settings.
func (s *Setup) wrappedIntegers() []Problem {
	const setting = "bigint.unsigned.handling.mode"
	if s.isPostgreSQL() || s.Settings.Mode(setting, "long") != "long" {
		return nil
	}
	columns := s.columnsWhere(func(t *Table, c source.LoggedColumn) bool {
		if c.Type != "bigint unsigned" || slices.Contains(t.Declared, c.Name) {
			return false
		}
		isPropagated, _ := s.Settings.Lists(propagation, t.Name.String()+"."+c.Name)
		if isPropagated || t.Shape == nil {
			return !isPropagated && s.Settings != nil
		}
		return slices.ContainsFunc(t.Shape.Columns, func(sent change.Column) bool {
			return (sent.SourceName == c.Name || sent.SourceName == "" && sent.Name == c.Name) && sent.Type.Kind == change.Integer
		})
	})
	if !s.applies(columns) {
		return nil
	}
	return []Problem{{
		Cause: "an unsigned BIGINT from 2^63 on arrives negative, in " + Some(columns), Settings: connect.Settings{setting: "precise"},
	}}
}
