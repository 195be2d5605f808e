package debezium_test

// A mariaLoss is a value that Debezium or its converter changes before Tailrace sees it.
type mariaLoss struct {
	column, value string
	// arrives is the canonical text of the target's value.
	arrives string
	when    pgCondition
	in      mariaPaths
}

// mariaPaths is a set of the ways by which a row can reach Kafka.
type mariaPaths uint8

const (
	snapshotRows      mariaPaths = 1 << iota
	earlyTableChanges            // The connector has read the table's DDL in its snapshot.
	lateTableChanges             // It has read the DDL in the binlog.

	changes  = earlyTableChanges | lateTableChanges
	allPaths = snapshotRows | changes
)

var mariaLosses = []mariaLoss{
	{"defaulted", "NULL", "7", under(apicurioFraming, confluentFraming), allPaths},

	{"flag", "2", "1", always, lateTableChanges},
	{"u8", "9223372036854775808", "-9223372036854775808", unless(unsignedPrecise, propagated), allPaths},
	{"u8", "18446744073709551615", "-1", unless(unsignedPrecise, propagated), allPaths},
	{"filled", "18446744073709551615", "-1", unless(unsignedPrecise, propagated), allPaths},
	{"wide", "-12345678901234567890123456789012345.123456789012345678901234567890",
		"-12345678901234570000000000000000000", under(decimalDouble), allPaths},
	{"f4", "16777216", "1.67772e+07", always, snapshotRows},

	{"mood", `'a\\b'`, `a\\b`, always, changes},
	{"id", "'123e4567-e89b-12d3-a456-426655440000'", "0000123e-4567-e89b-12d3-a45642665544", always, changes},

	{"annum", zeroYear, "1900", always, changes},
	{"day", "'0044-03-15'", "2044-03-15 00:00:00.000000", unless(noTimeAdjuster), changes},
	{"day", "'0044-03-15'", "2044-03-15 00:00:00.000000", unless(noTimeAdjuster, timeStructured), snapshotRows},
	{"day", "'0000-00-00'", null, always, allPaths},
	{"day", "'2024-00-10'", null, always, allPaths},
	{"moment", "'0000-00-00 00:00:00'", null, always, allPaths},
	{"instant", "'0000-00-00 00:00:00'", null, always, allPaths},
	{"moment", "'1000-01-01 00:00:00'", null, under(timeNanos), allPaths},
	{"moment", "'9999-12-31 23:59:59'", null, under(timeNanos), allPaths},
	{"moment_us", "'9999-12-31 23:59:59.999999'", null, under(timeNanos), allPaths},
	{"moment_us", "'9999-12-31 23:59:59.999999'", "9999-12-31 23:59:59.999000", under(timeConnect), allPaths},
	{"moment_us", "'1969-12-31 23:59:59.999999'", "1969-12-31 23:59:59.999000", under(timeConnect), allPaths},

	{"clock", "'24:00:00'", "0", under(timeISO), allPaths},
	{"clock_us", "'12:34:56.789012'", "45296.789", under(timeConnect), allPaths},
	{"clock", "'838:59:59'", null, timesOfDay, allPaths},
	{"clock", "'-01:02:03'", null, timesOfDay, allPaths},
	{"clock", "'-00:00:01'", null, timesOfDay, allPaths},
	{"clock", "'-838:59:59'", null, timesOfDay, allPaths},
	{"clock_ms", "'-01:00:00.001'", null, timesOfDay, allPaths},
	{"clock_us", "'838:59:59.999999'", null, timesOfDay, allPaths},
	{"clock_us", "'-00:00:00.5'", null, timesOfDay, allPaths},
	{"clock_us", "'-838:59:59.999999'", null, timesOfDay, allPaths},
}

// timesOfDay holds in the modes that have no room for a TIME outside one day.
var timesOfDay = under(timeISO, timeConnect)
