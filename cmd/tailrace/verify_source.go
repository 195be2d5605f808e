package main

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/exit"
	"github.com/tailrace-cdc/tailrace/connector/verify"
)

func errorOfCompared(report *verify.SourceReport, repaired bool) error {
	var differing, unverified int
	for _, topic := range report.Topics {
		switch topic.Verdict {
		case verify.Differs:
			differing++
		case verify.Unverified, verify.Skipped, verify.Suspect:
			unverified++
		case verify.Equal, verify.Repaired:
		}
	}
	switch {
	case differing > 0 && repaired:
		return fmt.Errorf("tables that still differ from the source: %d", differing)
	case differing > 0:
		return fmt.Errorf("tables that differ from the source: %d\nhint:  `tailrace verify --source --repair` makes them equal", differing)
	case unverified > 0:
		return exit.Mark(fmt.Errorf("tables that could not be wholly compared with the source: %d", unverified), exit.ErrBlocked)
	case len(report.Topics) == 0:
		return exit.Mark(errors.New("no topic comes from a table of the source"), exit.ErrBlocked)
	}
	return nil
}

func describeCompared(report *verify.SourceReport) string {
	var text strings.Builder
	if s := report.Source; s.Kind != "" {
		role := ""
		if s.IsStandby {
			role = ", a standby"
		}
		fmt.Fprintf(&text, "source: database %q at %s (%s %s%s), as %q\n", s.Database, net.JoinHostPort(s.Host, strconv.Itoa(s.Port)),
			s.Kind, s.Version, role, s.User)
	}
	for _, t := range report.Topics {
		fmt.Fprintf(&text, "%s -> %s: %s\n", t.Topic, t.Table, t.Verdict)
		for _, line := range describeTableCompared(t) {
			fmt.Fprintln(&text, indent(line))
		}
	}
	if !report.Ended.IsZero() {
		fmt.Fprintf(&text, "compared for the group %q from %s to %s\n", report.Group, report.Began.Format(time.RFC3339),
			report.Ended.Format(time.RFC3339))
	}
	return text.String()
}

func describeTableCompared(t *verify.SourceTopicReport) (lines []string) {
	add := func(applies bool, line string) {
		if applies {
			lines = append(lines, line)
		}
	}
	compared := fmt.Sprintf("%d rows of %s compared in %d columns", t.SourceRows, t.SourceTable, len(t.Columns))
	if t.SourcePosition != "" {
		compared += ", up to " + t.SourcePosition
	}
	add(len(t.Columns) > 0, compared)
	add(len(t.MissingColumns) > 0, fmt.Sprintf("the table lacks the columns %q", t.MissingColumns))
	add(len(t.AddedColumns) > 0, fmt.Sprintf("the columns %q have been added", t.AddedColumns))
	add(t.Wrong() > 0, fmt.Sprintf("%d missing, %d different, %d extra; %d repaired", t.Missing, t.Different, t.Extra, t.Repaired))
	for _, column := range slices.Sorted(maps.Keys(t.DifferentColumns)) {
		add(true, fmt.Sprintf("  %d different in %q", t.DifferentColumns[column], column))
	}
	add(t.Unconfirmed > 0, fmt.Sprintf("%d unconfirmed: they differ now, but replication may explain that", t.Unconfirmed))
	for _, d := range t.Keys {
		add(true, describeKey(d))
	}
	if t.Problem != nil {
		add(true, "problem: "+t.Problem.String())
	}
	for _, note := range t.Notes {
		add(true, "note: "+note)
	}
	return lines
}

func describeKey(d verify.SourceDifference) string {
	var parts []string
	for _, column := range slices.Sorted(maps.Keys(d.Key)) {
		parts = append(parts, fmt.Sprintf("%s=%q", column, d.Key[column]))
	}
	text := strings.Join(parts, " ") + ": " + string(d.Kind)
	if len(d.Columns) > 0 {
		text += fmt.Sprintf(" in %q", d.Columns)
	}
	if d.Repaired {
		text += "; repaired"
	}
	return text
}
