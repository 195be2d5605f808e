package preflight

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/tailrace-cdc/tailrace/connector/config"
	"github.com/tailrace-cdc/tailrace/decode/change"
)

// rulesWithoutTopic keeps the rules that apply to none of the topics. Such a rule's topic is misspelt, or does not exist yet.
func rulesWithoutTopic(rules []config.HidingRule, topics iter.Seq[string]) []config.HidingRule {
	names := slices.Collect(topics)
	return slices.DeleteFunc(rules, func(rule config.HidingRule) bool { return slices.ContainsFunc(names, rule.Covers) })
}

func (p *Checker) warnOfRulesWithoutTopic(topics iter.Seq[string]) (findings change.Findings) {
	for _, rule := range rulesWithoutTopic(p.Clients.Config.HidingRules(), topics) {
		findings = append(findings, change.Finding{
			Severity: change.Warning, Cause: rule.Key + " is for no topic that is consumed, so it hides nothing",
			Remedy: "unless the topic has yet to appear, correct the entry's `topic`",
		})
	}
	return findings
}

// checkRulesWithoutTopic blocks a topic that would write a column in the clear although a rule without a topic names that column.
func (p *Checker) checkRulesWithoutTopic(ctx context.Context, topic string, shape *change.Shape) (findings change.Findings, err error) {
	table := p.Clients.Config.TableFor(topic)
	exposed := slices.DeleteFunc(slices.Clone(shape.SourceNames), func(name string) bool { return !table.Exposes(name) })
	rules := slices.DeleteFunc(p.Clients.Config.HidingRules(),
		func(rule config.HidingRule) bool { return !slices.ContainsFunc(exposed, rule.Matches) })
	if len(rules) == 0 {
		return nil, nil
	}
	topics, err := p.Clients.Kafka.Topics(ctx)
	if err != nil {
		return nil, err
	}
	for _, rule := range rulesWithoutTopic(rules, maps.Keys(topics)) {
		name := exposed[slices.IndexFunc(exposed, rule.Matches)]
		findings = append(findings, change.Finding{
			Severity: change.Block, Column: name,
			Cause:  fmt.Sprintf("%s is for no topic that is consumed, and may be meant for this column", rule.Key),
			Remedy: "correct that entry's `topic`; or, to write the column as it is, set " + change.ColumnSetting(name, "drop: false"),
		})
	}
	return findings, nil
}
