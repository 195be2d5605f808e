// Package report has the JSON that describes topics' state and lag. `tailrace status --json` prints a [Group], and a
// worker's /status serves a [Worker]. Both sum up their partitions with [Topic.Add].
//
// It is not a promised API; only package connector is.
package report

import (
	"errors"
	"math"
	"strings"
	"time"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// Group is the state of a consumer group, from the state tables and Kafka.
type Group struct {
	Group   string  `json:"group"`
	Workers int     `json:"workers"`
	Topics  []Topic `json:"topics"`
}

// Worker is one worker's view of its own partitions.
type Worker struct {
	Group string `json:"group"`
	// State is a sentence for people.
	State       string  `json:"state"`
	Written     int64   `json:"written"`
	MemoryBytes int64   `json:"memory_bytes"`
	SpillBytes  int64   `json:"spill_bytes"`
	Topics      []Topic `json:"topics"`
}

// The states of a topic.
const (
	UpToDate = "up_to_date"
	Behind   = "behind"
	Paused   = "paused"
	Blocked  = "blocked" // wholly, or in a partition
	Deleted  = "deleted"
)

// Topic sums up its partitions. Its Problem is that of the first partition that has one.
type Topic struct {
	Topic      string  `json:"topic"`
	Table      string  `json:"table"`
	State      string  `json:"state"`
	LagRecords int64   `json:"lag_records"`
	LagSeconds float64 `json:"lag_seconds"`
	// Source says as of when the topic has the source's changes. It is nil if no record tells.
	Source *Source `json:"source"`
	// DeadLetters is how many the target has. It is nil in a worker's view, or if they could not be counted.
	DeadLetters *int64   `json:"dead_letters,omitempty"`
	Problem     *Problem `json:"problem,omitempty"`
	// Suspect says why the table may have wrong rows.
	Suspect []Problem `json:"suspect,omitempty"`
	// Healing is nil in a worker's view, or unless a worker has taken up the suspect marks.
	Healing    *Healing    `json:"healing,omitempty"`
	Partitions []Partition `json:"partitions"`
}

// Healing is a worker's repair of a suspect table from the source.
type Healing struct {
	// State is running, waiting or stopped. The last two have a cause.
	State  string `json:"state"`
	Cause  string `json:"cause,omitempty"`
	Remedy string `json:"remedy,omitempty"`
}

// Summary is a sentence with the state and its cause.
func (h *Healing) Summary() string {
	return strings.TrimSuffix("healing from the source is "+h.State+": "+h.Cause, ": ")
}

// Source is the newest change or heartbeat that a topic's connector has sent to Kafka.
type Source struct {
	// Connector is Debezium's topic.prefix. It is empty if that is not known, and only the topic's own records count then.
	Connector  string    `json:"connector"`
	SeenAt     time.Time `json:"seen_at"`
	AgeSeconds float64   `json:"age_seconds"`
	// Heartbeats says that some were found. Without them, a quiet source cannot be told from a stopped connector.
	Heartbeats bool `json:"heartbeats"`
}

// SourceOf returns a topic's source with its present age, or nil.
func SourceOf(topic string, sources map[string]Source) *Source {
	source, known := sources[topic]
	if !known {
		return nil
	}
	source.AgeSeconds = SecondsSince(source.SeenAt)
	return &source
}

// Partition is one partition's position and lag.
type Partition struct {
	Partition  int32 `json:"partition"`
	NextOffset int64 `json:"next_offset"`
	EndOffset  int64 `json:"end_offset"`
	LagRecords int64 `json:"lag_records"`
	// LagSeconds is the age of the oldest record that waits.
	LagSeconds float64  `json:"lag_seconds"`
	Problem    *Problem `json:"problem,omitempty"`
}

// Add adds a partition, and updates the topic's lag and state.
func (t *Topic) Add(p Partition, paused bool) {
	t.Partitions = append(t.Partitions, p)
	t.LagRecords, t.LagSeconds = t.LagRecords+p.LagRecords, max(t.LagSeconds, p.LagSeconds)
	if t.Problem == nil {
		t.Problem = p.Problem
	}
	switch {
	case paused:
		t.State = Paused
	case t.Problem != nil:
		t.State = Blocked
	case t.LagRecords > 0:
		t.State = Behind
	default:
		t.State = UpToDate
	}
}

// SecondsSince returns a record's age. That is 0 if the record has no timestamp, or one in the future.
func SecondsSince(timestamp time.Time) float64 {
	if timestamp.UnixMilli() <= 0 {
		return 0
	}
	return max(math.Round(time.Since(timestamp).Seconds()*10)/10, 0)
}

// Age formats an age for people.
func Age(seconds float64) string { return (time.Duration(math.Round(seconds)) * time.Second).String() }

// Problem is a cause and its remedy.
type Problem struct {
	Cause  string `json:"cause"`
	Remedy string `json:"remedy"`
}

const hint = "\nhint:  "

// String formats the problem as errors are printed. The same text is stored beside a position.
func (p Problem) String() string {
	if p.Remedy == "" {
		return p.Cause
	}
	return p.Cause + hint + p.Remedy
}

// ParseProblem is the reverse of String. It returns nil for an empty text.
func ParseProblem(text string) *Problem {
	if text == "" {
		return nil
	}
	cause, remedy, _ := strings.Cut(text, hint)
	return &Problem{cause, remedy}
}

// ProblemOf returns the problem in an error, or nil if the error is not a [change.Fault].
func ProblemOf(err error) *Problem {
	if fault, ok := errors.AsType[*change.Fault](err); ok {
		return &Problem{fault.Error(), fault.Remedy}
	}
	return nil
}
