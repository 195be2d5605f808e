package clickhouse

import (
	"context"
	"fmt"
	"io"
	"maps"

	driver "github.com/ClickHouse/clickhouse-go/v2"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// plainAnswers are settings that every release knows, so they can go with the requests that find out about it.
var plainAnswers = driver.Settings{
	"use_query_cache": 0, "limit": 0, "offset": 0, "output_format_json_quote_64bit_integers": 0, "output_format_json_array_of_rows": 0,
	"data_type_default_nullable": 0, // types mean what they say, in a query as in a created table
}

// pinned are the other settings that correctness needs, whatever the server's defaults and the user's profile are.
var pinned = driver.Settings{
	// An acknowledgement must mean that the rows are in a part, also in every materialized view of the table.
	"async_insert": 0, "materialized_views_ignore_errors": 0, "distributed_foreground_insert": 1,
	// A block that is sent again after its table was emptied must not be taken for a duplicate.
	"insert_deduplicate": 0, "deduplicate_insert": "disable",
	// No value is dropped or replaced, and the server checks each column's name and type.
	"input_format_null_as_default": 0, "input_format_skip_unknown_fields": 0,
	"input_format_with_names_use_header": 1, "input_format_with_types_use_header": 1,
	"input_format_allow_errors_num": 0, "input_format_allow_errors_ratio": 0,
	"input_format_binary_decode_types_in_binary_format": 0,
	"input_format_binary_read_json_as_string":           1, "output_format_binary_write_json_as_string": 1,
	// A JSON column must not take a string for a date, and return it in another format.
	"input_format_try_infer_dates": 0, "input_format_try_infer_datetimes": 0,
	// What is read is whole, fresh, and final across partitions.
	"do_not_merge_across_partitions_select_final": 0, "apply_deleted_mask": 1, "final": 0,
	"read_overflow_mode": "throw", "result_overflow_mode": "throw", "set_overflow_mode": "throw", "timeout_overflow_mode": "throw",
	"transform_null_in": 1,
}

// replicated are added for a replicated table. A row must be on most replicas before its position is anywhere, and a
// value that is read back must come from a replica that has every such row.
var replicated = driver.Settings{"insert_quorum": "auto", "insert_quorum_parallel": 0, "select_sequential_consistency": 1}

// server is what depends on the server's release.
type server struct {
	// settings are those of pinned that it knows: it refuses a request with any other.
	settings driver.Settings
	// wideDates and wideTimestamps say that Date32 and DateTime64 run from the year 0 to 9999, not from 1900 to 2299.
	wideDates, wideTimestamps bool
	// zone is that of a DateTime which names none.
	zone string
}

const serverInfoSQL = `SELECT (SELECT groupArray(name) FROM system.settings) AS settings, timezone() AS zone,
	(SELECT groupArray(toString(d)) FROM ` + attachedTable + `) = ['0000-01-01', '9999-12-31'] AS dates,
	toString(fromUnixTimestamp64Milli(toInt64(-62167219200000), 'UTC')) = '0000-01-01 00:00:00.000'
		AND toString(fromUnixTimestamp64Milli(toInt64(253402300799000), 'UTC')) = '9999-12-31 23:59:59.000' AS timestamps`

// farDates are the first and the last day that a Date32 can show, where it is wide.
var farDates = attachment{"d Date32", []byte{0x58, 0x05, 0xf5, 0xff, 0xa0, 0xc0, 0x2c, 0x00}}

func (t *target) serverInfo(ctx context.Context) (*server, error) {
	t.mu.Lock()
	known := t.server
	t.mu.Unlock()
	if known != nil {
		return known, nil
	}
	answers, err := readRows[struct {
		Settings   []string `json:"settings"`
		Zone       string   `json:"zone"`
		Dates      int      `json:"dates"`
		Timestamps int      `json:"timestamps"`
	}](attach(ctx, farDates), t.conn, serverInfoSQL)
	if err != nil || len(answers) != 1 {
		return nil, classify(fmt.Errorf("ask the server about itself: %w", err), withMessage)
	}
	known = &server{settings: driver.Settings{}, zone: answers[0].Zone}
	known.wideDates, known.wideTimestamps = answers[0].Dates == 1, answers[0].Timestamps == 1
	for _, name := range answers[0].Settings {
		if value, ok := pinned[name]; ok {
			known.settings[name] = value
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.server = known
	return known, nil
}

// withSettings returns a context under which a request has the pinned settings, and more.
func (t *target) withSettings(ctx context.Context, more ...driver.Settings) (context.Context, error) {
	s, err := t.serverInfo(ctx)
	if err != nil {
		return ctx, err
	}
	settings := maps.Clone(s.settings)
	for _, extra := range more {
		maps.Copy(settings, extra)
	}
	return driver.Context(ctx, driver.WithSettings(settings)), nil
}

// exec runs a statement that touches no row of a user's, so that its error's message can be shown.
func (t *target) exec(ctx context.Context, sql string) error {
	ctx, err := t.withSettings(ctx, driver.Settings{"wait_end_of_query": 1})
	if err != nil {
		return err
	}
	return classify(t.conn.Exec(ctx, sql), withMessage)
}

// query is like exec, and reads each row into a T by its JSON names.
func query[T any](ctx context.Context, t *target, sql string) ([]T, error) {
	ctx, err := t.withSettings(ctx)
	if err != nil {
		return nil, err
	}
	rows, err := readRows[T](ctx, t.conn, sql)
	return rows, classify(err, withMessage)
}

func readRows[T any](ctx context.Context, conn driver.Conn, sql string) ([]T, error) {
	body, err := conn.QueryFormat(ctx, "JSONEachRow", sql)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	var rows []T
	for decoder := jsontext.NewDecoder(body, jsontext.AllowInvalidUTF8(true)); ; {
		var row T
		if err := json.UnmarshalDecode(decoder, &row); err == io.EOF { //nolint:errorlint // a wrapped EOF is a broken answer
			return rows, nil
		} else if err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
}
