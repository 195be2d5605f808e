package preflight

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer"
)

// findTables finds each topic's table, and blocks the topics that must not feed it.
func (s *Inspection) findTables(ctx context.Context) {
	topics, routed := slices.Sorted(maps.Keys(s.all)), map[writer.Name][]string{}
	for _, topic := range topics {
		table := s.clients.Config.TableOf(topic)
		routed[table] = append(routed[table], topic)
	}
	byTable := s.checker.groupByTable(topics)
	s.checker.forEach(ctx, s.Topics, func(ctx context.Context, t *Topic) error {
		t.addError(s.checkCollisions(t, routed[t.Route.Table], topics))
		if err := s.describe(ctx, t, routed); err != nil {
			return err
		}
		t.addError(s.checker.checkPartitions(ctx, t, byTable))
		err := s.checkSameTable(t)
		t.LostTable = err != nil
		return err
	})
}

// describe takes a table in another letter case only if that is not some other topic's own.
func (s *Inspection) describe(ctx context.Context, t *Topic, routed map[writer.Name][]string) (err error) {
	target := s.clients.Target.Catalog
	t.Columns, err = target.Describe(ctx, t.Route.Table)
	if err != nil || len(t.Columns) > 0 {
		return err
	}
	found, err := target.Resolve(ctx, t.Route.Table)
	if err != nil || routed[found] != nil {
		return err
	}
	t.Route.Table = found
	t.Columns, err = target.Describe(ctx, found)
	return err
}

// checkCollisions blocks topics that a pattern happens to send to one table, where their rows would replace each other. A
// newcomer does not stop the topic that is there already.
func (s *Inspection) checkCollisions(t *Topic, colliding, all []string) error {
	if len(colliding) < 2 || s.formerTable(t).Table != "" {
		return nil
	}
	colliding = slices.DeleteFunc(slices.Clone(colliding), func(other string) bool { return looksLikeSideTopic(other, all) })
	isPatterned := func(topic string) bool { return !s.clients.Config.NamesTable(topic) }
	if len(colliding) > 1 && slices.Contains(colliding, t.Name) && slices.ContainsFunc(colliding, isPatterned) {
		return change.Blocking(fmt.Sprintf("the topics %q would all feed this table", colliding),
			"give each a `name` of its own under tables or, if they are meant to share the table, give all of them its name")
	}
	return nil
}

// formerTable returns the state of a partition that has written rows, or nothing if none has.
func (s *Inspection) formerTable(t *Topic) writer.Stored {
	for number := range int32(t.Route.Partitions) {
		if stored := s.Stored[offsets.Partition{Topic: t.Name, Number: number}]; stored.Table != "" {
			return stored
		}
	}
	return writer.Stored{}
}

// checkSameTable blocks a topic whose position says nothing about the table that it now feeds.
func (s *Inspection) checkSameTable(t *Topic) error {
	former := s.formerTable(t)
	switch {
	case former.Table == "":
	case former.Table != s.checker.label(t.Route.Table):
		return rerouted(t.Name, former.Table)
	case len(t.Columns) == 0 && t.Route.UpsertSQL == "":
		return Vanished(t.Name)
	}
	return nil
}

// isSideTopic reports whether a topic is one of Debezium's side topics: by its records or, if they do not tell, by its name.
func (s *sample) isSideTopic(topic string, all []string) bool {
	return s.records == s.skipped && (s.notices > 0 || looksLikeSideTopic(topic, all))
}

// looksLikeSideTopic reports whether a topic is named like one of Debezium's that have no rows, and so feed no table.
func looksLikeSideTopic(topic string, all []string) bool {
	prefix := strings.TrimSuffix(strings.TrimSuffix(topic, ".transaction"), ".message")
	return slices.ContainsFunc(all, func(other string) bool {
		table, ok := strings.CutPrefix(other, prefix+".")
		return ok && strings.Contains(table, ".")
	})
}
