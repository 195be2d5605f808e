package upstream

import (
	"cmp"
	"context"
	"strings"

	"github.com/tailrace-cdc/tailrace/connector/config"
	"github.com/tailrace-cdc/tailrace/connector/exit"
	"github.com/tailrace-cdc/tailrace/source"
	"github.com/tailrace-cdc/tailrace/source/debezium"
)

// Plan returns how to set up a new connector for the tables that kafka.topics asks for, or else for the whole database.
// An empty prefix is taken from kafka.topics, or else from the database's name. Its errors have an exit code.
func Plan(ctx context.Context, c *config.Config, database source.Database, prefix string) (debezium.Plan, error) {
	setup, err := readSetup(ctx, database)
	if err != nil {
		return debezium.Plan{}, exit.Failure("the source", err)
	}
	prefix = cmp.Or(prefix, prefixOf(c.Kafka.Topics), notInTopicName.ReplaceAllString(setup.Server.Database, "_"))
	if prefix == "" || notInTopicName.MatchString(prefix) {
		return debezium.Plan{}, exit.Refuse("the topics need a prefix of letters, digits, dots, _ and -", "give one with --prefix")
	}
	for _, table := range setup.Catalog.Tables {
		topic := TopicOf(prefix, table.Name)
		isWanted := c.Kafka.Wants(topic)
		if c.Kafka.Topics == nil {
			isWanted = setup.Server.Kind == source.PostgreSQL || setup.Server.Database == "" || setup.Server.Database == table.Name.Schema
		}
		if isWanted {
			setup.Tables = append(setup.Tables, replicated(c, table, topic))
		}
	}
	if setup.Tables == nil && len(setup.Catalog.Tables) > 0 {
		return debezium.Plan{}, exit.Refuse("the config asks for none of the source's tables, whose topics would have names such as "+
			TopicOf(prefix, setup.Catalog.Tables[0].Name), "correct kafka.topics or source.url, or give the topics' prefix with --prefix")
	}
	setup.NeedsTransactions = c.Target.AppliesTransactions()
	return debezium.NewPlan(setup, prefix, c.Kafka.Brokers), nil
}

// prefixOf returns what precedes the schema and the table in the first entry that has a plain prefix, or "".
func prefixOf(topics []string) string {
	for _, entry := range topics {
		parts := strings.Split(entry, ".")
		prefix := strings.Join(parts[:max(len(parts)-2, 1)], ".")
		if len(parts) > 1 && !notInTopicName.MatchString(prefix) {
			return prefix
		}
	}
	return ""
}
