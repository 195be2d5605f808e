package upstream

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tailrace-cdc/tailrace/connector/config"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/source"
	"github.com/tailrace-cdc/tailrace/source/debezium"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// matchTables pairs the source's tables with the topics, and sets the tables that the rules look at. It returns false if
// the topics are not known to come from this source.
func (s *survey) matchTables() bool {
	if !s.findOrigins() {
		return false
	}
	s.prefix = s.findPrefix()
	topicOf := map[source.Name]string{}
	for _, name := range slices.Sorted(maps.Keys(s.topics)) {
		topicOf[s.topics[name].table] = name
	}
	var unlisted []string
	var withoutTopic []source.Name
	for _, logged := range s.Catalog.Tables {
		name, excluding := topicOf[logged.Name], s.Settings.Excluding(logged.Name)
		if name == "" && s.prefix != "" {
			name = TopicOf(s.prefix, logged.Name)
		}
		topic := s.topics[name]
		switch {
		case name == "" || !s.clients.Config.Kafka.Wants(name):
			continue
		case excluding != "" && topic != nil:
			topic.warn(fmt.Sprintf("the connector's %s leaves out %q, so the topic gets no changes", excluding, logged.Name),
				"change that list, then run "+RepairCommand(name)+"  or "+debezium.LeaveOut(name))
			continue
		case excluding != "": // to exclude a table is a choice, but a list of those to include is easily outdated
			if strings.HasSuffix(excluding, "include.list") && logged.Root == (source.Name{}) {
				unlisted = append(unlisted, name)
			}
			continue
		case topic == nil && s.topics != nil && !s.goesToRoot(logged):
			withoutTopic = append(withoutTopic, logged.Name)
		case topic != nil && !logged.IsReadable:
			topic.warn(fmt.Sprintf("the login in source.url may not read %q", logged.Name), "grant it SELECT on the table")
		}
		table := replicated(s.clients.Config, logged, name)
		if topic != nil {
			table.HasTopic, table.Shape = true, topic.Shape
		}
		s.Tables = append(s.Tables, table)
	}
	if unlisted != nil {
		s.warn("kafka.topics asks for tables that are not in the connector's include lists: "+debezium.Some(unlisted),
			"add them there, and take a snapshot of them  or narrow kafka.topics, as in: "+debezium.LeaveOut(unlisted[0]))
	}
	if withoutTopic != nil {
		s.ask("the source", func(ctx context.Context) error { return s.findRowsWithoutTopic(ctx, withoutTopic) })
	}
	return true
}

func (s *survey) warn(cause, remedy string) {
	s.findings = s.findings.With(change.Finding{Severity: change.Warning, Cause: cause, Remedy: remedy})
}

func (t *CheckedTopic) warn(cause, remedy string) {
	t.Findings = t.Findings.With(change.Finding{Severity: change.Warning, Cause: cause, Remedy: remedy})
}

// goesToRoot reports whether a table is a partition whose rows the config takes from its root's topic.
func (s *survey) goesToRoot(table source.LoggedTable) bool {
	return table.Root != source.Name{} && s.Settings.Excluding(table.Root) == "" && s.clients.Config.Kafka.Wants(TopicOf(s.prefix, table.Root))
}

// replicated returns a table with what the config says of its topic, and without the columns that the config leaves out.
func replicated(c *config.Config, logged source.LoggedTable, topic string) debezium.Table {
	settings := c.TableFor(topic)
	table := debezium.Table{
		LoggedTable: logged, Topic: topic, IgnoresTruncates: settings.Truncate == "ignore", Placeholder: settings.Placeholder,
	}
	table.Columns = nil
	for _, column := range logged.Columns {
		if hiding := settings.HidingOf(column.Name); hiding != notes.Dropped && hiding != notes.Unlisted {
			table.Columns = append(table.Columns, column)
		}
		if settings.Column(column.Name).Type != "" {
			table.Declared = append(table.Declared, column.Name)
		}
	}
	return table
}

// findOrigins sets each topic's table. A config may read the topics of several databases, so it blocks only if none is from this one.
func (s *survey) findOrigins() bool {
	tables, bySuffix := map[source.Name]bool{}, map[string]source.Name{}
	for _, table := range s.Catalog.Tables {
		tables[table.Name], bySuffix[TopicOf("", table.Name)] = true, table.Name
	}
	strangers, fromHere := map[string]*change.Fault{}, 0
	for name, topic := range s.topics {
		if topic.event.Table == "" {
			for i := range name {
				if table, found := bySuffix[name[i:]]; found && topic.table == (source.Name{}) {
					topic.table = table
				}
			}
			continue
		}
		var fault *change.Fault
		isAnswered := s.ask("the source", func(ctx context.Context) error {
			err := s.refuseOtherSource(ctx, topic.event)
			if change.Lasting(err) != nil {
				fault, err = change.Lasting(err), nil
			}
			return err
		})
		switch table := source.NameOf(topic.event); {
		case !isAnswered:
			return false
		case fault != nil:
			strangers[name] = fault
			continue
		case tables[table]:
			topic.table = table
		default:
			topic.warn(fmt.Sprintf("the source has no table %q that the login can see, so it was renamed or dropped, "+
				"and the topic gets no changes", table),
				debezium.LeaveOut(name)+"; a renamed table gets a new topic without its earlier rows, which "+RepairCommand("TOPIC")+" loads")
		}
		fromHere++
	}
	if len(strangers) > 0 && fromHere == 0 {
		s.findings = s.findings.With(strangers[slices.Min(slices.Collect(maps.Keys(strangers)))].Finding())
		return false
	}
	for name, fault := range strangers {
		s.topics[name].warn(fault.Cause, fault.Remedy)
		s.topics[name].event = change.SourceEvent{}
	}
	return true
}

func (s *survey) refuseOtherSource(ctx context.Context, event change.SourceEvent) error {
	if err := s.Server.RefuseOther(event); err != nil {
		return err
	}
	inDatabase := func(table source.LoggedTable) bool { return table.Name.Schema == event.Database }
	if s.Server.Kind != source.PostgreSQL && !slices.ContainsFunc(s.Catalog.Tables, inDatabase) {
		return change.Blocking(fmt.Sprintf("the events come from the database %q, of which source.url shows no table", event.Database),
			source.CorrectURL+"  or grant its login SELECT on that database")
	}
	_, err := s.clients.Source.Contains(ctx, event)
	// A standby cannot place such an event, which does not show that it is the wrong server.
	if fault := change.Lasting(err); fault != nil && s.Server.IsStandby && (event.IsSnapshot || event.GTID == "") {
		s.warn(fault.Cause, fault.Remedy)
		return nil
	}
	return err
}

// findPrefix returns the one prefix under which every topic is named after its table, or else "".
func (s *survey) findPrefix() string {
	prefix := s.Settings.Name("topic.prefix", "")
	for name, topic := range s.topics {
		if topic.table == (source.Name{}) || (prefix != "" && s.Settings != nil && topic.event.Prefix != "" && topic.event.Prefix != prefix) {
			continue
		}
		own, isNamedAfterTable := strings.CutSuffix(name, TopicOf("", topic.table))
		if !isNamedAfterTable || (prefix != "" && own != prefix) {
			return ""
		}
		prefix = own
	}
	return prefix
}

// findRowsWithoutTopic passes over empty tables, since Debezium creates a topic with its first event.
func (s *survey) findRowsWithoutTopic(ctx context.Context, names []source.Name) error {
	probed, err := s.clients.Source.Replication(ctx, source.ReplicationQuery{Tables: names, FindsRows: true})
	var tables, topics []string
	for _, table := range probed.Tables {
		if table.HasRows {
			tables, topics = append(tables, table.Name.String()), append(topics, TopicOf(s.prefix, table.Name))
		}
	}
	if tables != nil {
		s.warn("these tables have rows and no topic: "+debezium.Some(tables),
			"unless a snapshot is running, see that the connector captures them, and take one  or "+debezium.LeaveOut(topics...))
	}
	return err
}
