package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tailrace-cdc/tailrace/connector/admin"
	"github.com/tailrace-cdc/tailrace/connector/exit"
	"github.com/tailrace-cdc/tailrace/connector/verify"
)

func verifyCommand(configPath *string) *cobra.Command {
	var asJSON, withSource bool
	var options verify.SourceOptions
	command := &cobra.Command{
		Use:   "verify [TOPIC...]",
		Short: "Compare the tables with their topics or with the source, value by value",
		Long: `Compare the tables with their topics, value by value, up to the stored positions. Workers may run meanwhile.
It compares the keys that the log still has, and says how much of each table they cover. With --source it compares every row
with the source database instead. Only --repair writes anything.

Exit codes are 0 when no difference is left, 1 when one is or a table is suspect, 10 when a topic could not be verified
or is blocked, and 12 when a server could not be asked.`,
		RunE: func(command *cobra.Command, topics []string) error {
			for _, name := range []string{"yes", "idle", "wait", "keys"} {
				if command.Flags().Changed(name) && !withSource {
					return exit.Refuse("--"+name+" is only for a comparison with the source", "add --source")
				}
			}
			return runLong(command, *configPath, func(ctx context.Context, operator admin.Operator) error {
				progress := newVerifyProgress(command.ErrOrStderr())
				options.Topics, options.Progress = topics, progress.show
				out := verifyOutput{command.OutOrStdout(), asJSON, progress}
				if withSource {
					report, err := verify.RunSource(ctx, operator, options)
					return cmp.Or(printVerified(ctx, out, report, describeCompared, err), errorOfCompared(report, options.Repair))
				}
				report, err := verify.Run(ctx, operator, options.Options)
				return cmp.Or(printVerified(ctx, out, report, describeVerified, err), errorOfVerified(report, options.Repair))
			})
		},
	}
	flags := command.Flags()
	flags.BoolVar(&withSource, "source", false, "compare with the database at source.url, and not with the topics")
	flags.BoolVar(&options.Repair, "repair", false, "make each wrong row right")
	flags.BoolVar(&options.Yes, "yes", false, "let a repair from the source delete a large share of a table, or copy what events lack")
	flags.BoolVar(&options.Idle, "idle", false, "take it that the connector runs and that nothing writes to the source")
	flags.DurationVar(&options.Wait, "wait", verify.DefaultWait, "how long the connector, a standby or the workers may take to catch up")
	flags.BoolVar(&options.ListsKeys, "keys", false, "list the keys of up to 100 rows of each table that differ from the source")
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

type verifyOutput struct {
	io.Writer
	asJSON   bool
	progress *verifyProgress
}

// printVerified takes the error of the run too. As text, it then prints the topics that were finished before it.
func printVerified[R verify.Report | verify.SourceReport](
	ctx context.Context, out verifyOutput, report *R, describe func(*R) string, err error,
) error {
	out.progress.erase()
	if err != nil && ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	if out.asJSON {
		if err != nil {
			return err
		}
		return writeJSON(out, report)
	}
	_, printErr := io.WriteString(out, describe(report))
	return errors.Join(err, printErr)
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
		return fmt.Errorf("rows that differ: %d\nhint:  fix what `tailrace dlq list` shows, and run `tailrace dlq replay`; "+
			"`tailrace verify --repair` fixes any others", wrong)
	case wrong > 0:
		return fmt.Errorf("rows that differ: %d\nhint:  `tailrace verify --repair` fixes them; "+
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
			fmt.Fprintf(&text, "  %d keys compared, from %d records; they cover %d of the table's %d rows%s\n", t.Keys, t.Records,
				t.CoveredRows, t.TableRows, percent(t.CoveredRows, t.TableRows))
		}
		if t.SkippedKeys > 0 {
			fmt.Fprintf(&text, "  %d keys not compared\n", t.SkippedKeys)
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
