package clickhouse

import (
	"context"
	"fmt"

	"github.com/tailrace-cdc/tailrace/writer"
)

var feedersTable = stateTable{name: "feeders", version: "version", key: "target_database, target_table, consumer_group, topic", columns: `
	target_database String,
	target_table    String,
	consumer_group  String,
	topic           String,
	named           Bool,
	source_columns  Array(String),
	version         UInt64`}

type feederRow struct {
	Database string   `json:"target_database"`
	Table    string   `json:"target_table"`
	Group    string   `json:"consumer_group"`
	Topic    string   `json:"topic"`
	Named    bool     `json:"named"`
	Columns  []string `json:"source_columns"`
	Version  uint64   `json:"version"`
}

func (t *target) whereFed(name writer.Name) string {
	name = t.resolve(name)
	return "WHERE target_database = " + quoteText(name.Schema) + " AND target_table = " + quoteText(name.Table)
}

func (s sourceStore) List(ctx context.Context, name writer.Name) ([]writer.TableSource, error) {
	t := s.target
	rows, err := t.feeders.read(ctx, t.resolve(name), "target_database", "target_table", func(place, condition string) ([]located[feederRow], error) {
		return readState[located[feederRow]](ctx, t, feedersTable, place+", *", "WHERE "+condition+" ORDER BY consumer_group, topic")
	})
	var feeders []writer.TableSource
	for _, row := range rows {
		feeder := writer.TableSource{Group: row.Group, Topic: row.Topic, Named: row.Named, Version: row.Version}
		if len(row.Columns) > 0 {
			feeder.Columns = row.Columns
		}
		feeders = append(feeders, feeder)
	}
	return feeders, err
}

func (s sourceStore) Record(ctx context.Context, name writer.Name, feeder writer.TableSource) error {
	t := s.target
	name = t.resolve(name)
	note := feederRow{
		Database: name.Schema, Table: name.Table, Group: t.options.Group, Topic: feeder.Topic,
		Named: feeder.Named, Columns: feeder.Columns, Version: feeder.Version,
	}
	_, err := t.notes.Do(ctx, note, func(notes []feederRow) (nothing struct{}, err error) {
		if err = t.provideState(ctx, stateTables...); err == nil {
			err = writeState(ctx, t, feedersTable, notes)
		}
		return nothing, err
	})
	return err
}

func (t *target) forgetFeederStatement(name writer.Name, feeder writer.TableSource) string {
	return fmt.Sprintf("DELETE FROM %s %s AND consumer_group = %s AND topic = %s;",
		qualified(t.stateName(feedersTable)), t.whereFed(name), quoteText(feeder.Group), quoteText(feeder.Topic))
}
