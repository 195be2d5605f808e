package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/tailrace-cdc/tailrace/connector/admin"
)

func releaseCommand(configPath *string) *cobra.Command {
	return &cobra.Command{
		Use:   "release TRANSACTION",
		Short: "Apply a held transaction although it is not whole, and mark its tables suspect",
		Long: `Apply a held transaction although it is not whole, under target.consistency: transaction. Events that have not come are
done without. Bad records become dead letters if those are on, and are skipped otherwise. The tables become suspect.
` + "`tailrace status` shows the command, with the transaction's id.",
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, arguments []string) error {
			return runShort(command, *configPath, func(ctx context.Context, o admin.Operator) (string, error) {
				if err := o.Release(ctx, arguments[0]); err != nil {
					return "", err
				}
				return "released " + arguments[0] + "; the worker goes on within a few seconds\n", nil
			})
		},
	}
}
