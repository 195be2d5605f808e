package decode

import (
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/twmb/franz-go/pkg/kgo"
)

var signalTypes = []string{"execute-snapshot", "stop-snapshot", "pause-snapshot", "resume-snapshot", "log"}

// maxSignalBytes keeps a large record that has failed from being parsed a second time.
const maxSignalBytes = 1 << 20

// isSignal reports whether a record is a command for Debezium, from its signal topic. People write those by hand, so they
// have no schema. Many rows have the same fields, so the type must be one of Debezium's, and the key a connector's name.
func isSignal(record *kgo.Record) bool {
	var signal struct {
		ID   string         `json:"id"`
		Type string         `json:"type"`
		Data jsontext.Value `json:"data"`
	}
	if len(record.Key) == 0 || record.Key[0] == '{' || len(record.Value) > maxSignalBytes {
		return false
	}
	err := json.Unmarshal(record.Value, &signal, json.RejectUnknownMembers(true))
	return err == nil && slices.Contains(signalTypes, signal.Type) && (signal.Type != "log" || isLogMessage(signal.Data))
}

func isLogMessage(data jsontext.Value) bool {
	var log struct {
		Message *string `json:"message"`
	}
	return json.Unmarshal(data, &log, json.RejectUnknownMembers(true)) == nil && log.Message != nil
}
