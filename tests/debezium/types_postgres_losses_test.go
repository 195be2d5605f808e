package debezium_test

import "slices"

// A pgLoss is a value that Debezium changes before Tailrace sees it.
type pgLoss struct {
	column, value string
	// arrives is how the target's value prints.
	arrives string
	when    pgCondition
}

// A pgCondition holds under any of some settings (or under all, if it names none) unless one of those that avoid it is made.
type pgCondition struct{ under, avoid []string }

func (c pgCondition) holds(mode pgMode) bool {
	return (c.under == nil || slices.ContainsFunc(c.under, mode.has)) && !slices.ContainsFunc(c.avoid, mode.has)
}

var always pgCondition

func under(settings ...string) pgCondition  { return pgCondition{under: settings} }
func unless(settings ...string) pgCondition { return pgCondition{avoid: settings} }

// arrival returns what Debezium makes of a value, if it changes it.
func (m pgMode) arrival(column, value string) (text string, changed bool) {
	for _, loss := range pgLosses {
		if loss.column == column && loss.value == value && loss.when.holds(m) {
			return loss.arrives, true
		}
	}
	return "", false
}

var pgLosses = []pgLoss{
	{"defaulted", null, "7", under(nullToDefault)},

	{"amount", "NaN", null, unless(decimalString, decimalDouble)},
	{"free", "NaN", null, unless(decimalString, decimalDouble)},
	{"free", "Infinity", null, unless(decimalString, decimalDouble)},
	{"free", "-Infinity", null, unless(decimalString, decimalDouble)},
	{"free", "1.500", "1.5", unless(decimalString)},
	{"free", "-123456789012345678901234567890.123456789", "-123456789012345680000000000000", under(decimalDouble)},
	{"whole", "9223372036854775808", "9223372036854776000", under(decimalDouble)},
	{"whole", "-9223372036854775809", "-9223372036854776000", under(decimalDouble)},

	{"clock", "24:00", "00:00:00", under(timeISO)},
	{"clock", "24:00", null, under(timeStructured)},
	{"clock", "00:00:00.000001", "00:00:00", under(timeConnect)},
	{"clock", "12:34:56.789012", "12:34:56.789", under(timeConnect)},
	{"clock", "23:59:59.999999", "23:59:59.999", under(timeConnect)},
	{"clock_list", "{12:34:56.789012}", "{12:34:56.789}", under(timeConnect)},
	{"clock_tz", "12:00+05:45", "06:15:00+00", unless(timeStructured)},
	{"moment", "1969-12-31 23:59:59.999999", "1969-12-31 23:59:59.999", under(timeConnect)},
	{"moment", "9999-12-31 23:59:59.999999", "9999-12-31 23:59:59.999", under(timeConnect)},
	{"moment_list", `{"2024-03-31 02:30:00.000001"}`, `{"2024-03-31 02:30:00"}`, under(timeConnect)},
	{"moment", "0001-01-01 00:00", null, under(timeNanos)},
	{"moment", "0044-03-15 12:00:00.5 BC", null, under(timeNanos)},
	{"moment", "9999-12-31 23:59:59.999999", null, under(timeNanos)},
	{"moment", "21016-11-04 06:51:30.123", null, under(timeNanos)},
	{"moment_ms", "9999-12-31 23:59:59.999", null, under(timeNanos)},
	{"moment_list", `{"0044-03-15 12:00 BC"}`, "{NULL}", under(timeNanos)},
	{"span", "1 year 2 mons 3 days 04:05:06.78", "10303:05:06.78", unless(intervalString, timeStructured)},
	{"span", "-1 mon 2 days -00:00:03", "-682:30:03", unless(intervalString, timeStructured)},
	{"span", "00:00:01.000001", "00:00:01", unless(intervalString, timeStructured)},

	{"bits", "0010", "10", always},
	{"bits9", "101", "000000101", unless(propagated, noValueSchema)},
	{"area", "((0,0),(1,1),(2,0),(0,0))", "((0,0),(1,1),(2,0))", always},
	{"i4_list", "[0:1]={1,2}", "{1,2}", always},
	{"i4_list", "{{1,2},{3,4}}", "{NULL,NULL}", always},
	{"endless", "infinity", "00:00:00", always},
	{"endless", "-infinity", "00:00:00", always},
	{"lexemes_list", "{a:1,NULL}", null, always},
	{"rectangle_list", "{(3,4),(1,2)}", null, always},
	{"feeling_list", "{ok,NULL}", null, always},
}

// roundedOutOfRange are the values that decimal.handling.mode=double takes past the ends of their own columns.
var roundedOutOfRange = []string{"9999999999999999999999999999999999999999.99999999999999999999",
	"92233720368547758.07", "-92233720368547758.08"}
