package worker_test

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

// The values here are just large enough to stream. tests/debezium and tests/bench have the huge ones.

// largeText returns text that does not repeat, and its JSON.
func largeText(unit string) (text, quoted string) {
	var b strings.Builder
	for i := 0; b.Len() < 1100<<10; i++ {
		b.WriteString(strconv.Itoa(i) + unit)
	}
	return b.String(), `"` + strings.NewReplacer(`"`, `\"`, "😀", `\ud83d\ude00`).Replace(b.String()) + `"`
}

// produceLarge lifts the limits of the topics and of the producer.
func (s *scene) produceLarge(records ...*kgo.Record) {
	s.t.Helper()
	const limit = 1 << 30
	_, err := s.broker.Admin.AlterTopicConfigs(s.t.Context(),
		[]kadm.AlterConfig{{Name: "max.message.bytes", Value: new(strconv.Itoa(limit))}}, s.topics...)
	must(s.t, err)
	producer := s.broker.Client(s.t, kgo.ProducerBatchMaxBytes(limit-1<<20), kgo.BrokerMaxWriteBytes(limit),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ManualFlushing())
	first := kgo.AbortingFirstErrPromise(producer)
	for _, record := range records {
		producer.Produce(s.t.Context(), record, first.Promise())
	}
	must(s.t, producer.Flush(s.t.Context()))
	must(s.t, first.Err())
}

// runLarge is [tell] for large records: in one Kafka batch, and each in a run of its own.
func (s scenarioSet) runLarge(apart bool) {
	var all []*kgo.Record
	for _, step := range s.steps() {
		all = append(all, step...)
		if apart {
			s.produceLarge(all...)
			s.run("--drain").Wait(s.t)
			all = nil
		}
	}
	s.produceLarge(all...)
	s.conclude()
}

func largeScenarios() []scenario {
	plain, plainJSON := largeText("-")
	escaped, escapedJSON := largeText(`"é😀`)
	encoded, binary := `"`+base64.StdEncoding.EncodeToString([]byte(escaped))+`"`, either(fmt.Sprintf(`\x%x`, escaped), escaped)
	document, documentJSON := `{"a":"`+plain+`"}`, `"{\"a\":\"`+plain+`\"}"`
	o, two := articles, typedOrigin("postgresql", "body string", "note string")
	one := func(kind, value string) []message {
		return []message{typedOrigin("postgresql", "v "+kind).create(1, `"v":`+value)}
	}
	written := o.create(1, `"body":`+escapedJSON+`,"n":1`)
	return []scenario{
		{name: "plain", records: one("string", plainJSON), rows: []string{"1|" + plain}},
		{name: "bytes", records: one("bytes", encoded), rows: []string{"1|" + binary}},
		{name: "json", records: one("string io.debezium.data.Json", documentJSON), rows: []string{"1|" + document}},
		{name: "declared", settings: "columns: {v: {type: base64}}", records: []message{origin{}.create(1, `"v":`+encoded)},
			rows: []string{"1|" + binary}},
		{name: "no schema", records: []message{origin{}.create(1, `"v":`+escapedJSON)}, rows: []string{"1|" + escaped}},
		{name: "kept", records: []message{written, o.update(1, unchangedBody+`,"n":2`), o.create(2, `"body":"","n":null`)},
			rows: []string{"1|" + escaped + "|2", "2||NULL"}},
		{name: "soft delete", settings: "deletes: soft", records: []message{written, o.delete(1)},
			rows: []string{"1|" + escaped + "|1" + either("|t", "")}},
		{
			name: "beside an unchanged cell", rows: []string{"1|" + escaped + "|" + plain, "2|x|" + escaped},
			records: []message{
				two.create(1, `"body":"a","note":`+plainJSON), two.create(2, `"body":"x","note":null`),
				two.update(1, `"body":`+escapedJSON+`,"note":`+unavailable), two.update(2, unchangedBody+`,"note":`+escapedJSON),
			},
		},
		{name: "no row", records: []message{two.update(1, unchangedBody+`,"note":`+escapedJSON)}, pauses: orphanError},
		{name: "broken base64", records: one("bytes", encoded[:len(encoded)-9]+`!!!!!!!!"`), pauses: []string{"no valid bytes"}},
		{name: "half a character", records: one("string", escapedJSON[:len(escapedJSON)-7]+`"`), pauses: []string{"not valid UTF-8"}},
		{name: "nul", postgresOnly: true, records: one("string", `"\u0000`+escapedJSON[1:]), pauses: []string{"NUL"}},
		{name: "too long", postgresOnly: true, existing: []string{"v varchar(2)"}, settings: "columns: {v: {invalid: clamp}}",
			records: one("string", escapedJSON), rows: []string{`1|0"`}},
		{name: "refused", postgresOnly: true, existing: []string{"v jsonb"}, records: one("string io.debezium.data.Json", escapedJSON),
			pauses: []string{`"column":"v"`, "SQLSTATE 22P02"}},
	}
}

func TestLargeValues(t *testing.T) {
	t.Parallel()
	for threshold, apart := range map[string]bool{"0": false, "-1": false, "32MiB": true} {
		t.Run("threshold "+threshold, func(t *testing.T) {
			s := newScenarioSet(t, largeScenarios())
			s.config["spill.threshold"] = threshold
			s.runLarge(apart)
		})
	}
}

func TestLargeAvroValue(t *testing.T) {
	s := newScene(t)
	a := s.avroItems(nil)
	text, quoted := largeText(`"é`)
	s.produceLarge(a.record(`{"id":1}`,
		`{"before":null,"after":{"Value":{"id":1,"name":{"string":`+quoted+`}}},"source":{"snapshot":null},"op":"c"}`))
	s.drain(0)
	s.wantRows(a.table, "1|"+text)
}

func TestUpdatesDoNotEachCopyALargeValue(t *testing.T) {
	const updates = 300
	text, quoted := largeText("-")
	y := scenario{name: "hot", records: []message{articles.create(1, `"n":0,"body":`+quoted)},
		rows: []string{fmt.Sprintf("1|%s|%d", text, updates)}}
	for n := range updates {
		y.records = append(y.records, articles.update(1, fmt.Sprintf(`%s,"n":%d`, unchangedBody, n+1)))
	}
	s := newScenarioSet(t, []scenario{y})
	s.config["spill.threshold"] = "0"
	w := s.run()
	var records []*kgo.Record
	for _, m := range y.records {
		records = append(records, m.record(y.topic()))
	}
	s.produceLarge(records...)
	s.catchUp()
	s.wantRows(s.table(y), y.rows...)
	if spilled := s.metric(w, "tailrace_spilled_bytes_total"); spilled > 32<<20 {
		t.Errorf("%v bytes were spilled", spilled)
	}
}

// Where nothing can be staged, large values are parameters.
func TestPostgresLargeValuesAsParameters(t *testing.T) {
	s := newPostgresScene(t)
	text, quoted := largeText(`"é😀`)
	o := typedOrigin("postgresql", "body string", "n int32")
	row := func(id, n int) message { return o.update(id, fmt.Sprintf(`"body":%s,"n":%d`, quoted, n)) }
	s.target.exec("CREATE TABLE own (id bigint, body text, n int)")
	set := s.scenarioSet([]scenario{
		{name: "upsert", existing: []string{"body text", "n int"}, records: []message{row(1, 1), o.create(2, `"body":null,"n":2`), row(3, 3)},
			rows: []string{"1|" + text + "|1", "2|NULL|2", "3|" + text + "|3"}},
		{name: "identity", existing: []string{"body text", "n int GENERATED ALWAYS AS IDENTITY"},
			records: []message{row(1, 1), row(1, 2)}, rows: []string{"1|" + text + "|2"}},
		{name: "own", settings: `deletes: ignore, sql: {upsert: "INSERT INTO own VALUES (:id, :body, :n)"}`,
			records: []message{o.create(1, `"n":null,"body":`+quoted)}, rows: []string{"1|" + text + "|NULL"}},
	})
	role := s.asSetUpRole()
	s.target.exec("GRANT ALL ON own TO %s", role)
	s.config["target.url"] = strconv.Quote(harness.NewPgBouncer(t, s.target.Database, strings.Trim(role, `"`), "right").URL)
	set.runLarge(true)
}
