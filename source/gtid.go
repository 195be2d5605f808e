package source

import (
	"slices"
	"strconv"
	"strings"
)

// GTIDRange is a run of transactions that one MySQL or MariaDB server has committed.
type GTIDRange struct {
	// Domain is what counts the transactions: MySQL's server UUID with any tag, or MariaDB's replication domain.
	Domain string
	// Server is MySQL's server UUID, or MariaDB's server id.
	Server      string
	First, Last uint64
}

// ParseGTIDs reads one GTID, or a set as either server prints it. MariaDB names only the last of a run. What is no GTID is left out.
func ParseGTIDs(set string) (ranges []GTIDRange) {
	for entry := range strings.SplitSeq(strings.ToLower(set), ",") {
		server, runs, isMySQL := strings.Cut(strings.TrimSpace(entry), ":")
		if isMySQL {
			ranges = appendMySQLRanges(ranges, server, runs)
			continue
		}
		domain, rest, _ := strings.Cut(server, "-")
		server, sequence, _ := strings.Cut(rest, "-")
		last, err := strconv.ParseUint(sequence, 10, 64)
		if err == nil {
			ranges = append(ranges, GTIDRange{Domain: domain, Server: server, Last: last})
		}
	}
	return ranges
}

// appendMySQLRanges reads runs such as 1-5:7:tag:1-2. In gtid_owned, # and a thread follow each.
func appendMySQLRanges(ranges []GTIDRange, server, runs string) []GTIDRange {
	domain := server
	for run := range strings.SplitSeq(runs, ":") {
		run, _, _ = strings.Cut(run, "#")
		from, to, isRange := strings.Cut(run, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 64)
		last, lastErr := strconv.ParseUint(to, 10, 64)
		if firstErr != nil || lastErr != nil {
			domain = server + ":" + run
			continue
		}
		ranges = append(ranges, GTIDRange{Domain: domain, Server: server, First: first, Last: last})
	}
	return ranges
}

// reachesGTID reports whether the moment has a GTID, or a later one of its domain.
func (m Moment) reachesGTID(gtid string) bool {
	return slices.ContainsFunc(ParseGTIDs(gtid), func(event GTIDRange) bool {
		return slices.ContainsFunc(ParseGTIDs(m.GTIDs), func(run GTIDRange) bool { return run.Domain == event.Domain && run.Last >= event.Last })
	})
}
