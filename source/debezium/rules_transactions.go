package debezium

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tailrace-cdc/tailrace/source/connect"
)

// ProvidesTransactions is the setting under which a connector sends BEGIN and END, and names each event's transaction.
const ProvidesTransactions = "provide.transaction.metadata"

// TransactionTopic returns the topic of a connector's BEGINs and ENDs.
func TransactionTopic(prefix string) string { return prefix + ".transaction" }

// transactionProblems keep whole transactions from being applied. None makes a row wrong.
func (s *Setup) transactionProblems() (problems []Problem) {
	if !s.NeedsTransactions || s.Settings == nil {
		return nil
	}
	if s.Settings.Name(ProvidesTransactions, "false") != "" && s.Settings.Mode(ProvidesTransactions, "") != "true" {
		problems = append(problems, Problem{
			Stops: true, Cause: "the connector does not say where transactions end", Settings: connect.Settings{ProvidesTransactions: "true"},
		})
	}
	for _, standard := range [][2]string{{"topic.transaction", "transaction"}, {"topic.delimiter", "."}} {
		if value := s.Settings.Name(standard[0], standard[1]); value != "" && value != standard[1] {
			problems = append(problems, Problem{
				Stops: true, Cause: "the connector's " + standard[0] + " gives the transaction topic another name than PREFIX.transaction",
				Settings: connect.Settings{standard[0]: standard[1]},
			})
		}
	}
	if prefix := s.Settings.Name("topic.prefix", ""); prefix != "" {
		problems = slices.Concat(problems, s.topicCreationProblems(prefix), s.transformProblems(TransactionTopic(prefix)))
	}
	for i := range problems {
		problems[i].IsHarmless = true
	}
	return problems
}

// topicCreationProblems are about the topics that Kafka Connect has yet to create.
func (s *Setup) topicCreationProblems(prefix string) (problems []Problem) {
	topic := TransactionTopic(prefix)
	group := s.creationGroup(topic)
	partitions, _ := strconv.Atoi(s.Settings.Mode(creation(group, "partitions"), s.Settings.Mode(creation(defaultGroup, "partitions"), "")))
	// A plan gets a group even if the default is one partition, which a user may well raise.
	if !s.HasTransactionTopic && (partitions != 1 || (s.isPlanned && group == defaultGroup)) {
		problem := Problem{Cause: "Kafka may create " + topic + " with several partitions", Settings: OnePartition(s.Settings, prefix)}
		if partitions > 1 {
			problem.Stops = true
			problem.Cause = fmt.Sprintf("Kafka Connect will create %s with %d partitions, and it must have one", topic, partitions)
		}
		problems = append(problems, problem)
	}
	for _, group := range slices.Compact([]string{defaultGroup, group}) {
		if policy := creation(group, "cleanup.policy"); strings.Contains(s.Settings.Mode(policy, ""), "compact") {
			problems = append(problems, Problem{
				Cause:    "under the connector's " + policy + ", new topics are compacted, which removes records that transactions need",
				Settings: connect.Settings{policy: "delete"},
			})
		}
	}
	return problems
}

const (
	creationGroups                 = "topic.creation.groups"
	defaultGroup, transactionGroup = "default", "transactions"
)

func creation(group, setting string) string { return "topic.creation." + group + "." + setting }

// creationGroup returns the group by whose settings Kafka Connect creates a topic: the first that matches.
func (s *Setup) creationGroup(topic string) string {
	for _, group := range s.Settings.Items(creationGroups) {
		isIncluded, _ := s.Settings.Lists(creation(group, "include"), topic)
		if isExcluded, _ := s.Settings.Lists(creation(group, "exclude"), topic); isIncluded && !isExcluded {
			return group
		}
	}
	return defaultGroup
}

// OnePartition returns what to add to a connector's settings so that its transaction topic is created with one partition.
// The present settings are nil if they are not known.
func OnePartition(present connect.Settings, prefix string) connect.Settings {
	others := slices.DeleteFunc(present.Items(creationGroups), func(group string) bool { return group == transactionGroup })
	added := connect.Settings{
		creationGroups:                               strings.Join(append([]string{transactionGroup}, others...), ","),
		creation(transactionGroup, "include"):        strings.ReplaceAll(TransactionTopic(prefix), ".", "[.]"), // needs no escapes in JSON
		creation(transactionGroup, "partitions"):     "1",
		creation(transactionGroup, "cleanup.policy"): "delete",
	}
	// Kafka Connect creates no topic without these. -1 is the broker's default.
	for _, required := range []string{creation(defaultGroup, "partitions"), creation(defaultGroup, "replication.factor")} {
		if present.Mode(required, "") == "" {
			added[required] = "-1"
		}
	}
	return added
}

// routerPatterns has the setting by which each transform that renames topics chooses them.
var routerPatterns = map[string]string{
	"org.apache.kafka.connect.transforms.RegexRouter": "regex",
	"io.debezium.transforms.ByLogicalTableRouter":     "topic.regex",
	"io.debezium.transforms.ToLogicalTopicRouter":     "topic.regex",
}

func (s *Setup) transformProblems(topic string) (problems []Problem) {
	for _, name := range s.Settings.Items("transforms") {
		key := "transforms." + name + "."
		class, predicate := s.Settings.Name(key+"type", ""), s.Settings.Mode(key+"predicate", "")
		// A predicate may well keep the transform from the topics that matter.
		problem := Problem{Stops: predicate == "", Advice: fmt.Sprintf("remove %q from the connector's `transforms`", name)}
		switch {
		case class == connect.Flattener:
			problem.Cause = "flattens events, which then do not name their transaction"
		case strings.HasSuffix(class, ".Filter") && !s.choosesTombstones(key):
			problem.Stops, problem.Cause = false, "can drop events that a transaction has counted, which then never becomes complete"
			problem.Advice += ", and leave tables out with `table.exclude.list`"
		case routerPatterns[class] != "" && matchesWhole(s.Settings[key+routerPatterns[class]], topic):
			problem.Cause, problem.Advice = "renames "+topic, "change `"+key+routerPatterns[class]+"` so that it does not match that topic"
		default:
			continue
		}
		problem.Cause = fmt.Sprintf("the connector's transform %q %s", name, problem.Cause)
		problems = append(problems, problem)
	}
	return problems
}

// choosesTombstones reports whether a transform applies only to tombstones, which no transaction counts.
func (s *Setup) choosesTombstones(transformKey string) bool {
	class := s.Settings["predicates."+s.Settings.Name(transformKey+"predicate", "")+".type"]
	return strings.HasSuffix(class, ".RecordIsTombstone") && s.Settings.Mode(transformKey+"negate", "") != "true"
}

// matchesWhole is false for syntax that only Java has.
func matchesWhole(pattern, name string) bool {
	matches, _ := regexp.MatchString("^(?:"+pattern+")$", name)
	return matches
}
