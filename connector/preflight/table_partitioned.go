package preflight

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
)

// Debezium sends the snapshot of a partitioned table twice: to the parent's topic, and to each partition's. Later changes go to
// only one side. The other side's rows are then outdated, and must never overwrite the current ones.

// topicsByTable lists the topics that update rows in place, by their table's label in lower case.
type topicsByTable map[string][]string

func (p *Checker) groupByTable(topics []string) topicsByTable {
	byTable := topicsByTable{}
	for _, topic := range topics {
		route := p.Clients.Config.Route(topic, p.Clients.Config.TableOf(topic), 0)
		if replacesRows(route) {
			label := strings.ToLower(p.label(route.Table))
			byTable[label] = append(byTable[label], topic)
		}
	}
	return byTable
}

func replacesRows(route writer.Route) bool {
	return route.Mode != change.AppendMode && route.UpsertSQL == ""
}

// checkPartitions blocks a topic whose table is a partition, or a parent, of another topic's table.
func (p *Checker) checkPartitions(ctx context.Context, t *Topic, byTable topicsByTable) error {
	catalog := p.Clients.Target.Relations
	if catalog == nil || len(t.Columns) == 0 || !replacesRows(t.Route) {
		return nil
	}
	parents, partitions, err := catalog.PartitionTree(ctx, t.Route.Table)
	if err != nil {
		return err
	}
	above, err := p.topicsWriting(ctx, parents, byTable)
	if err != nil {
		return err
	}
	below, err := p.topicsWriting(ctx, partitions, byTable)
	if err != nil {
		return err
	}
	switch {
	case len(above) > 0:
		return overlapping(above, []string{t.Name})
	case len(below) > 0:
		return overlapping([]string{t.Name}, below)
	}
	return p.checkOtherGroups(ctx, t.Route, parents)
}

// topicsWriting returns the config's topics that write to any of the tables.
func (p *Checker) topicsWriting(ctx context.Context, tables []writer.Name, byTable topicsByTable) (topics []string, err error) {
	for _, table := range tables {
		label := p.label(table)
		for _, topic := range byTable[strings.ToLower(label)] {
			configured := p.Clients.Config.TableOf(topic)
			if p.label(configured) != label {
				configured, err = p.Clients.Target.Catalog.Resolve(ctx, configured)
			}
			if err != nil {
				return nil, err
			}
			if p.label(configured) == label {
				topics = append(topics, topic)
			}
		}
	}
	return topics, nil
}

// checkOtherGroups blocks a partition's topic while another group writes through a parent.
func (p *Checker) checkOtherGroups(ctx context.Context, route writer.Route, parents []writer.Name) error {
	for _, parent := range parents {
		route.Table = parent
		others, err := p.OtherWriters(ctx, route)
		if err != nil && !reportedElsewhere(err) {
			return err
		}
		at := slices.IndexFunc(others, func(other writer.TableSource) bool { return other.Group != p.Clients.Config.Kafka.Group })
		if at >= 0 {
			fault := overlapping([]string{others[at].Topic}, []string{route.Topic})
			fault.Cause += fmt.Sprintf("; the first is read by the group %q", others[at].Group)
			fault.Remedy += p.orForget(route, others[at])
			return fault
		}
	}
	return nil
}

func overlapping(parents, partitions []string) *change.Fault {
	return change.Blocking(
		fmt.Sprintf("the topics %s and %s feed a table and its partition, so an old row of one could replace a new row of the other",
			parents[0], partitions[0]),
		keepOneSide(parents, partitions))
}

// keepOneSide returns the remedy for a partitioned source table with topics for both the parent and the partitions.
func keepOneSide(parents, partitions []string) string {
	return "keep only the topics that get the source's changes. If its publication has publish_via_partition_root " +
		"(see pubviaroot in pg_publication), add to kafka.topics: " + exclusions(partitions) + "  or, if it has not: " + exclusions(parents)
}

func exclusions(topics []string) string {
	entries := make([]string, len(topics))
	for i, topic := range topics {
		entries[i] = `"!` + topic + `"`
	}
	return strings.Join(entries, ", ")
}
