package upstream

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tailrace-cdc/tailrace/connector/kafka"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/source"
	"github.com/tailrace-cdc/tailrace/source/connect"
	"github.com/tailrace-cdc/tailrace/source/debezium"
)

// Sender is what sampled events say of their connector. It is zero if they have no envelopes.
type Sender struct {
	// Connector and Prefix are as in [change.SourceEvent].
	Connector, Prefix string
	// ChangedMillis is when the newest streamed change of a row was sent, or 0. NamesTransaction says that it has a transaction's id.
	ChangedMillis    int64
	NamesTransaction bool
}

// senders returns, by prefix, the sender of each connector's newest change.
func (s *survey) senders() map[string]Sender {
	senders := map[string]Sender{}
	if prefix := s.Settings.Name("topic.prefix", ""); prefix != "" {
		senders[prefix] = Sender{Prefix: prefix}
	}
	for _, name := range slices.Sorted(maps.Keys(s.topics)) {
		if sender := s.topics[name].Sender; sender.Prefix != "" && sender.ChangedMillis >= senders[sender.Prefix].ChangedMillis {
			senders[sender.Prefix] = sender
		}
	}
	return senders
}

// mentionTransactions tells of the mode where it would work.
func (s *survey) mentionTransactions() {
	canApply := func(sender Sender) bool { return sender.NamesTransaction && sender.isSupported() }
	if !s.clients.Config.Target.IsClickHouse() && slices.ContainsFunc(slices.Collect(maps.Values(s.senders())), canApply) {
		s.findings = s.findings.With(change.Finding{
			Cause:  "the events name their transactions, but each table is written by itself, so a reader can see half a transaction",
			Remedy: "to apply whole transactions, set `consistency: transaction` under target",
		})
	}
}

func (s Sender) isSupported() bool {
	return s.Connector == "" || connect.Classes[source.Kind(s.Connector)] != ""
}

// checkTransactionTopics finds what keeps whole transactions from being read from Kafka.
func (s *survey) checkTransactionTopics(ctx context.Context) error {
	senders := s.senders()
	var names []string
	for prefix := range senders {
		names = append(names, debezium.TransactionTopic(prefix))
	}
	found, err := s.clients.Kafka.TopicsNamed(ctx, names)
	if err != nil {
		return err
	}
	s.HasTransactionTopic = found[debezium.TransactionTopic(s.Settings.Name("topic.prefix", ""))] != nil
	for _, prefix := range slices.Sorted(maps.Keys(senders)) {
		topic := found[debezium.TransactionTopic(prefix)]
		if topic != nil && topic.Err != nil && change.Lasting(topic.Err) == nil {
			return topic.Err
		}
		s.findings = s.findings.With(s.transactionFindings(senders[prefix], topic)...)
	}
	return s.findCompaction(ctx, slices.Concat(slices.Sorted(maps.Keys(found)), slices.Sorted(maps.Keys(s.topics))))
}

// transactionFindings are those of one connector. Its transaction topic is nil if that does not exist.
func (s *survey) transactionFindings(sender Sender, topic *kafka.Topic) (findings change.Findings) {
	if !sender.isSupported() {
		return change.Findings{change.Blocking(
			fmt.Sprintf("the events of %q come from a %s connector, and whole transactions need PostgreSQL, MySQL or MariaDB",
				sender.Prefix, sender.Connector), "read its topics in another group, with `consistency: table`").Finding()}
	}
	var settings connect.Settings // the rules for the connector cover what these would show
	if s.Settings.Name("topic.prefix", "") == sender.Prefix {
		settings = s.Settings
	}
	name, onePartition := debezium.TransactionTopic(sender.Prefix), debezium.OnePartition(settings, sender.Prefix)
	if settings == nil && sender.ChangedMillis > 0 && !sender.NamesTransaction {
		findings = append(findings, debezium.Problem{
			Cause:    fmt.Sprintf("the newest change from the connector %q does not name its transaction", sender.Prefix),
			Settings: connect.Settings{debezium.ProvidesTransactions: "true"},
		}.Finding())
	}
	switch {
	case topic == nil:
		finding := change.Finding{Cause: name + " does not exist yet, which is normal until the connector has streamed a transaction"}
		if settings == nil {
			onePartition[debezium.ProvidesTransactions] = "true"
			finding.Remedy = "if it lacks them, " + debezium.Problem{Settings: onePartition}.Finding().Remedy
		}
		return append(findings, finding)
	case topic.Err != nil:
		finding := change.Lasting(topic.Err).Finding()
		finding.Cause = name + ": " + finding.Cause
		return append(findings, finding)
	case len(topic.Logs) > 1:
		return append(findings, debezium.Problem{
			Stops: true, Cause: fmt.Sprintf("%s has %d partitions, so it does not give the order of commits", name, len(topic.Logs)),
			Settings: onePartition,
			Advice: "stop the connector, run `tailrace run --drain` under `consistency: table`, delete " + name +
				", and start the connector again",
		}.Finding())
	}
	return append(findings, change.Finding{Cause: "the ends of transactions are read from " + name})
}

func (s *survey) findCompaction(ctx context.Context, topics []string) error {
	compacted, err := s.clients.Kafka.Compacted(ctx, topics)
	for _, name := range compacted {
		finding := change.Blocking(name+" is compacted, which removes records that transactions need",
			"kafka-configs.sh --bootstrap-server "+s.clients.Config.Kafka.Brokers[0]+" --alter --topic "+name+" --add-config cleanup.policy=delete",
		).Finding()
		if topic := s.topics[name]; topic != nil {
			topic.Findings = topic.Findings.With(finding)
		} else {
			s.findings = s.findings.With(finding)
		}
	}
	return err
}
