package main

import (
	"context"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/tailrace-cdc/tailrace/connector/admin"
	"github.com/tailrace-cdc/tailrace/connector/backends"
	"github.com/tailrace-cdc/tailrace/connector/clients"
	"github.com/tailrace-cdc/tailrace/connector/config"
	"github.com/tailrace-cdc/tailrace/connector/preflight"
	"github.com/tailrace-cdc/tailrace/writer"
)

// withProber runs a command that talks to the config's servers without joining the group.
func withProber(configPath string, run func(*preflight.Checker) error) error {
	settings, err := config.Load(configPath)
	if err != nil {
		return err
	}
	log := settings.Log.NewLogger(os.Stderr)
	servers, err := clients.Open(settings, func() (writer.Target, error) { return backends.Open(settings, log, nil) })
	if err != nil {
		return err
	}
	defer servers.Close()
	return run(preflight.New(servers))
}

// withOperator runs a short command, and prints what it returns if it succeeds.
func withOperator(command *cobra.Command, configPath string, run func(context.Context, admin.Operator) (string, error)) error {
	return withProber(configPath, func(prober *preflight.Checker) error {
		ctx, cancel := context.WithTimeout(command.Context(), admin.Timeout)
		defer cancel()
		output, err := run(ctx, admin.Operator{Checker: prober})
		if err == nil {
			_, err = io.WriteString(command.OutOrStdout(), output)
		}
		return err
	})
}

// groupCommand is one that only has subcommands. Without RunE, cobra would answer a misspelt one with help, and exit 0.
func groupCommand(name, short string, subcommands ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(command *cobra.Command, _ []string) error { return command.Help() }}
	command.AddCommand(subcommands...)
	return command
}
