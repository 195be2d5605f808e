package worker_test

import "testing"

const (
	notification = `{"id":"3ffed8fb","type":"STARTED","aggregate_type":"Initial Snapshot",
		"additional_data":{"connector_name":"shop"},"timestamp":1}`

	notificationSchema = `{"type":"struct","name":"io.debezium.connector.common.Notification","fields":[{"type":"string","field":"id"},
		{"type":"string","field":"type"},{"type":"string","field":"aggregate_type"},
		{"type":"map","keys":{"type":"string"},"values":{"type":"string"},"optional":true,"field":"additional_data"},
		{"type":"int64","field":"timestamp"}]}`
)

// None of these topics has a name that tells what it is, and with target.create off any missing table would block.
func TestNotificationsSignalsAndSchemaHistoryAreSkipped(t *testing.T) {
	inScenes(t, map[string]string{"envelopes": "debezium", "rows": "rows"}, func(s *scene, events string) {
		s.config["events"], s.config["target.create"] = events, "false"
		for name, messages := range map[string][]message{
			"news":      {{`{"id":"3ffed8fb"}`, inline(notificationSchema, notification)}},
			"bare_news": {{`{"id":"3ffed8fb"}`, notification}},
			"orders": {
				{"shop", `{"type":"execute-snapshot","data":{"data-collections":["public.items"],"type":"blocking"}}`},
				{"shop", `{"id":"7","type":"pause-snapshot"}`}, {"shop", `{"type":"log","data":{"message":"hello"}}`},
			},
			"past": {{"", `{"source":{"server":"shop"},"position":{"file":"b.1","pos":4},"ts_ms":1,
				"databaseName":"","ddl":"SET a=1","tableChanges":[]}`}},
		} {
			topic := "shop.side." + name
			s.broker.CreateTopic(s.t, topic, 1)
			s.topics = append(s.topics, topic)
			for _, m := range messages {
				s.produce(m.record(topic))
			}
		}
		s.command("check").Want(s.t, 0, "feeds no table")
		lacks(s.t, s.command("setup", "--print").Want(s.t, 0).Stderr, "cannot be created yet")
		s.drain(0)
		equalOffsets(s.t, "the positions", s.positions(), s.broker.EndOffsets(s.t, s.topics...))
	})
}

func TestRowWithASignalsFieldsIsNotSkipped(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 1)
	s.produce(message{"7", `{"id":"7","type":"log","data":{"level":"info"}}`}.record(i.Topic()))
	holds(t, finalError(t, s.drain(exitBlocked)), "events: rows")
}
