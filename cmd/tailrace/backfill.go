package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tailrace-cdc/tailrace/connector/admin"
)

func backfillCommand(configPath *string) *cobra.Command {
	var (
		text   string
		isNull bool
	)
	command := &cobra.Command{
		Use:   "backfill TOPIC COLUMN --value TEXT | --null",
		Short: "Say what an added column holds in the rows from before it",
		Long: `A source fills the older rows of a new column without sending events. This gives them the value, and makes it the
column's default, so that older records which are written later get it too. A NULL that an event has written stays.
Running workers go on within seconds.`,
		Example: `  tailrace backfill shop.public.orders currency --value EUR
  tailrace backfill shop.public.orders tags --value '["new"]'
  tailrace backfill shop.public.orders note --null`,
		Args: func(command *cobra.Command, arguments []string) error {
			if command.Flags().Changed("value") == isNull {
				return errors.New("give either --value or --null")
			}
			return cobra.ExactArgs(2)(command, arguments)
		},
		RunE: func(command *cobra.Command, arguments []string) error {
			value := &text
			if isNull {
				value = nil
			}
			return runLong(command, *configPath, func(ctx context.Context, o admin.Operator) error {
				outcome, err := o.Backfill(ctx, arguments[0], arguments[1], value)
				if err == nil {
					_, err = fmt.Fprintln(command.OutOrStdout(), outcome)
				}
				return err
			})
		},
	}
	command.Flags().StringVar(&text, "value", "", "the `text` of the value, as PostgreSQL spells it; an array as JSON")
	command.Flags().BoolVar(&isNull, "null", false, "leave the older rows as they are")
	return command
}
