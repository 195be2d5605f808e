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
	"github.com/tailrace-cdc/tailrace/connector/verify"
	"github.com/tailrace-cdc/tailrace/decode/change"
)

func pruneCommand(configPath *string) *cobra.Command {
	var (
		before  string
		options verify.PruneOptions
	)
	command := &cobra.Command{
		Use:   "prune TOPIC --before TIME [--yes]",
		Short: "After a new snapshot, delete the rows that no record since a time has written",
		Long: `After a new snapshot, delete the rows that no record since a time has written. Workers may be running.
Without --yes it only counts them. --yes is your word that the snapshot was of all the table's rows, which its records
do not show.

Exit codes are 0 when it has counted or deleted, 2 when it refuses, 10 when the topic or its table is blocked, and 12 when a
server could not be asked.`,
		Args: func(command *cobra.Command, arguments []string) (err error) {
			options.Before, err = time.Parse(time.RFC3339, before)
			if err != nil {
				return errors.New("--before takes a time with its zone, such as 2026-01-31T08:00:00Z")
			}
			return cobra.ExactArgs(1)(command, arguments)
		},
		RunE: func(command *cobra.Command, arguments []string) error {
			options.Topic = arguments[0]
			return runLong(command, *configPath, func(ctx context.Context, operator admin.Operator) error {
				pruned, err := verify.Prune(ctx, operator, options)
				if err != nil && ctx.Err() != nil {
					err = errors.New("interrupted")
				}
				if err != nil && pruned.Deleted > 0 {
					return fmt.Errorf("after %d rows were pruned: %w", pruned.Deleted, err)
				} else if err != nil {
					return err
				}
				_, err = io.WriteString(command.OutOrStdout(), describePruned(pruned, options, before))
				return err
			})
		},
	}
	command.Flags().StringVar(&before, "before", "", "a `time` just before the snapshot began, such as 2026-01-31T08:00:00Z")
	command.Flags().BoolVar(&options.Delete, "yes", false, "delete the rows, on your word that the snapshot was not filtered")
	return command
}

func describePruned(pruned *verify.Pruned, options verify.PruneOptions, before string) string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s -> %s: %d of %d rows have no record since %s\n", options.Topic, pruned.Table, pruned.Stale, pruned.Rows, before)
	switch {
	case !options.Delete:
		text.WriteString("nothing has been changed; if the snapshot was of all rows, with no filter: ")
		fmt.Fprintf(&text, "`tailrace prune %s --before %s --yes`\n", options.Topic, before)
	case pruned.SoftDeletes:
		fmt.Fprintf(&text, "marked as deleted: %d\n", pruned.Deleted)
	default:
		fmt.Fprintf(&text, "deleted: %d\n", pruned.Deleted)
	}
	for _, mark := range pruned.Cleared {
		fmt.Fprintln(&text, "no longer suspect:", &change.Fault{Column: mark.Column, Cause: mark.Cause})
	}
	for _, mark := range pruned.Standing {
		fmt.Fprintln(&text, "still suspect:", mark)
	}
	return text.String()
}
