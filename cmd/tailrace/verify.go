package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tailrace-cdc/tailrace/connector/admin"
	"github.com/tailrace-cdc/tailrace/connector/exit"
	"github.com/tailrace-cdc/tailrace/connector/verify"
)

func verifyCommand(configPath *string) *cobra.Command {
	var asJSON, repair bool
	command := &cobra.Command{
		Use:   "verify [TOPIC...]",
		Short: "Compare the tables with their topics, value by value",
		Long: `Compare the tables with their topics, value by value, up to the stored positions. Workers may run meanwhile.
It judges the keys that the log still has, and says how much of each table they cover. Only --repair writes anything.

Exit codes are 0 when no difference is left, 1 when one is or a table is suspect, 10 when a topic could not be verified
or is blocked, and 12 when a server could not be asked.`,
		RunE: func(command *cobra.Command, topics []string) error {
			return runLong(command, *configPath, func(ctx context.Context, operator admin.Operator) error {
				options := verify.Options{Topics: topics, Repair: repair, Progress: printProgress(command.ErrOrStderr())}
				report, err := verify.Run(ctx, operator, options)
				if err != nil && ctx.Err() != nil {
					err = errors.New("interrupted")
				}
				switch {
				case asJSON && err == nil:
					err = writeJSON(command.OutOrStdout(), report)
				case !asJSON:
					_, printErr := io.WriteString(command.OutOrStdout(), describeVerified(report))
					err = errors.Join(err, printErr)
				}
				if err != nil {
					return err
				}
				return errorOfVerified(report, repair)
			})
		},
	}
	command.Flags().BoolVar(&repair, "repair", false, "write the newest state of each key whose row is wrong")
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

// printProgress prints a line when a stage begins, and every few seconds while it lasts.
func printProgress(out io.Writer) func(verify.Progress) {
	var last verify.Progress
	var lastAt time.Time
	return func(p verify.Progress) {
		if p.Topic != last.Topic || p.Stage != last.Stage || time.Since(lastAt) > 3*time.Second {
			last, lastAt = p, time.Now()
			_, _ = fmt.Fprintf(out, "%s: %s, %d%%\n", p.Topic, p.Stage, 100*p.Done/max(p.Total, 1)) // a lost terminal is no reason to stop
		}
	}
}

func errorOfVerified(report *verify.Report, repaired bool) error {
	var wrong, suspect, unverified, deadLetters int64
	for _, topic := range report.Topics {
		deadLetters += topic.DeadLetters
		wrong += topic.Wrong() - topic.Repaired
		switch topic.Verdict {
		case verify.Suspect:
			suspect++
		case verify.Unverified, verify.Skipped:
			unverified++
		case verify.Equal, verify.Repaired, verify.Differs:
		}
	}
	switch {
	case wrong > 0 && repaired:
		return fmt.Errorf("rows that could not be repaired: %d", wrong)
	case wrong > 0 && deadLetters > 0:
		return fmt.Errorf("rows that differ: %d\nhint:  mend what `tailrace dlq list` shows, and run `tailrace dlq replay`; "+
			"`tailrace verify --repair` mends any others", wrong)
	case wrong > 0:
		return fmt.Errorf("rows that differ: %d\nhint:  `tailrace verify --repair` mends them; "+
			"a record that `offsets skip` has dropped is among them, and would be written", wrong)
	case suspect > 0:
		return fmt.Errorf("tables that are suspect: %d", suspect)
	case unverified > 0:
		return exit.Mark(fmt.Errorf("topics that could not be verified: %d", unverified), exit.ErrBlocked)
	}
	return nil
}

func describeVerified(report *verify.Report) string {
	var text strings.Builder
	for _, t := range report.Topics {
		fmt.Fprintf(&text, "%s -> %s: %s\n", t.Topic, t.Table, t.Verdict)
		if t.Problem != nil {
			fmt.Fprintln(&text, indent("cannot be verified: "+t.Problem.String()))
		}
		for _, problem := range t.Suspect {
			fmt.Fprintln(&text, indent("suspect: "+problem.String()))
		}
		if t.Problem == nil || t.Keys > 0 {
			fmt.Fprintf(&text, "  %d keys judged, from %d records; they cover %d of the table's %d rows%s\n", t.Keys, t.Records,
				t.CoveredRows, t.TableRows, percent(t.CoveredRows, t.TableRows))
		}
		if t.SkippedKeys > 0 {
			fmt.Fprintf(&text, "  %d keys not judged\n", t.SkippedKeys)
		}
		if t.Unapplied > 0 && t.Problem == nil {
			fmt.Fprintf(&text, "  %d records beyond the stored positions not compared\n", t.Unapplied)
		}
		if t.Wrong() > 0 {
			fmt.Fprintf(&text, "  %d missing, %d different, %d should be deleted, %d doubled; %d repaired\n", t.Missing, t.Different,
				t.ShouldBeDeleted, t.Doubled, t.Repaired)
		}
		for _, d := range t.Differences {
			fmt.Fprintln(&text, indent(describeDifference(t.Topic, d)))
		}
		if more := t.Wrong() - int64(len(t.Differences)); more > 0 {
			fmt.Fprintf(&text, "  and %d more\n", more)
		}
		for _, note := range t.Notes {
			fmt.Fprintln(&text, indent("note: "+note))
		}
	}
	return text.String()
}

func describeDifference(topic string, d verify.Difference) string {
	text := fmt.Sprintf("%s[%d]@%d: %s", topic, d.Partition, d.Offset, strings.ReplaceAll(string(d.Kind), "_", " "))
	if d.Kind == verify.Different {
		text += fmt.Sprintf(" in %q", d.Columns)
	}
	if d.DeadLetter {
		text += " (the record is a dead letter)"
	}
	if d.Repaired {
		text += "; repaired"
	} else if d.Problem != nil {
		text += "; not repaired: " + d.Problem.String()
	}
	return text
}

func indent(text string) string { return "  " + strings.ReplaceAll(text, "\n", "\n  ") }

// percent rounds down, so that 100% means all.
func percent(part, whole int64) string {
	if whole == 0 {
		return ""
	}
	return fmt.Sprintf(" (%d%%)", 100*part/whole)
}
