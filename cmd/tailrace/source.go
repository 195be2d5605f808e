package main

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tailrace-cdc/tailrace/connector/admin"
	"github.com/tailrace-cdc/tailrace/connector/backends"
	"github.com/tailrace-cdc/tailrace/connector/clients"
	"github.com/tailrace-cdc/tailrace/connector/config"
	"github.com/tailrace-cdc/tailrace/connector/upstream"
	"github.com/tailrace-cdc/tailrace/source/connect"
	"github.com/tailrace-cdc/tailrace/source/debezium"
)

func sourceCommand(configPath *string) *cobra.Command {
	var (
		asJSON bool
		prefix string
	)
	command := &cobra.Command{
		Use:   "source",
		Short: "Print the source's SQL and the Debezium config that lose nothing",
		Long: `Read the source's catalog, and print the SQL and the config for a new Debezium connector that loses nothing that it
can keep. It needs only source.url, and changes nothing. If kafka.topics is set, only those tables are captured.

For a connector that exists, set source.connector and run "tailrace check", which prints the lines to change.`,
		Example: `  tailrace source
  tailrace source --json | jq .config > connector.json`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			settings, err := config.LoadForSource(*configPath)
			if err != nil {
				return err
			}
			database, err := clients.OpenSource(settings.Source, backends.Opener{})
			if err != nil {
				return err
			}
			defer database.Close()
			ctx, cancel := context.WithTimeout(command.Context(), admin.Timeout)
			defer cancel()
			plan, err := upstream.Plan(ctx, settings, database, prefix)
			if err != nil {
				return err
			}
			if asJSON {
				return writeJSON(command.OutOrStdout(), struct {
					SQL    []string         `json:"sql"`
					Config connect.Settings `json:"config"`
					Notes  []string         `json:"notes"`
				}{plan.SQL, plan.Settings, append([]string{}, plan.Notes...)})
			}
			return writePlan(command.OutOrStdout(), plan)
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	command.Flags().StringVar(&prefix, "prefix", "", "the topics' `prefix` (default: that of kafka.topics, or else the database's name)")
	return command
}

func writePlan(out io.Writer, plan debezium.Plan) error {
	var text strings.Builder
	fmt.Fprintf(&text, "-- 1. Run this at the source as an administrator. Replace %s by a new password in single quotes.\n\n%s;\n\n",
		debezium.Password, strings.Join(plan.SQL, ";\n"))
	text.WriteString("-- 2. Put the same password here, and PUT this to Kafka Connect at /connectors/NAME/config, with a new NAME.\n" +
		"--    A connector that exists could lose its place and its filters. For that, run `tailrace check` with source.connector.\n\n")
	if err := writeJSON(&text, plan.Settings); err != nil {
		return err
	}
	if plan.Notes != nil {
		text.WriteString("\n-- note: " + strings.Join(plan.Notes, "\n-- note: ") + "\n")
	}
	_, err := io.WriteString(out, text.String())
	return err
}
