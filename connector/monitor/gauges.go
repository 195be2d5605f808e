package monitor

import (
	"strconv"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tailrace-cdc/tailrace/connector/monitor/report"
)

// Gauges is a worker's state at one moment.
type Gauges struct {
	At            time.Time
	BufferedBytes int64
	// These say that the last attempt to use the server has failed.
	WaitsForKafka, WaitsForTarget, WaitsForRegistry bool

	Topics []Topic
}

// Topic is a topic of which the worker has a partition.
type Topic struct {
	Name, Table              string
	Blocked, Paused, Suspect bool
	// Retention is 0 if it is unknown or has no end.
	Retention time.Duration
	// Source is zero if it is unknown.
	Source     report.Source
	Partitions []Partition
}

// Partition is a partition that the worker has. An unknown value gets no series, since zero would be misleading.
type Partition struct {
	Number  int32
	Stopped bool
	// CommittedAt is zero until the worker has moved the position.
	CommittedAt time.Time

	// Measured says that the fields from here to Expired are known.
	Measured   bool
	LagRecords int64
	// MarginRecords is how far the position is past the start of the log.
	MarginRecords int64
	Expired       bool

	// HasWaitingSince says that WaitingSince is known. WaitingSince is the timestamp of the oldest unapplied record, or zero if there is none.
	HasWaitingSince bool
	WaitingSince    time.Time
}

// gauges turns the latest values into series. Ages are computed at each scrape, so they keep growing if the worker is stuck.
type gauges struct {
	latest atomic.Pointer[Gauges]
}

func gauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

var (
	lastLoop = gauge("last_loop_timestamp_seconds", "When the worker's loop last showed its state.")
	buffered = gauge("buffered_bytes", "Memory taken by changes that wait to be written.")
	waiting  = gauge("waiting", "1 while the last attempt to use a server has failed.", "server")
	blocked  = gauge("table_blocked", "1 while a block or a bad record stops some of the table's changes.", "table", "topic")
	suspect  = gauge("table_suspect", "1 while the table has a suspect mark, and so may have wrong rows.", "table", "topic")
	paused   = gauge("topic_paused", "1 while an operator has paused the topic.", "topic")

	sourceSeen = gauge("source_seen_timestamp_seconds", "The time of the newest change or heartbeat from the topic's connector.",
		"connector", "topic")
	heartbeats = gauge("source_heartbeats", "1 if heartbeats of the topic's connector have been found.", "connector", "topic")

	stopped     = gauge("partition_stopped", "1 while a block, a bad record or a pause stops the partition.", "topic", "partition")
	lastCommit  = gauge("last_commit_timestamp_seconds", "When this worker last moved the position in the target, or 0.", "topic", "partition")
	lagRecords  = gauge("lag_records", "Offsets between the stored position and the end of the partition.", "topic", "partition")
	lagSeconds  = gauge("lag_seconds", "The age of the oldest record that is not applied, or 0.", "topic", "partition")
	leftRecords = gauge("retention_left_records", "Offsets between the start of the partition and the stored position.", "topic", "partition")
	leftSeconds = gauge("retention_left_seconds", "Time until retention.ms lets Kafka delete a record that is not applied.",
		"topic", "partition")
)

func (g *gauges) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{
		lastLoop, buffered, waiting, blocked, suspect, paused, stopped, lastCommit, lagRecords, lagSeconds, leftRecords, leftSeconds,
		sourceSeen, heartbeats,
	} {
		descriptions <- description
	}
}

func (g *gauges) Collect(series chan<- prometheus.Metric) {
	out, values := scrape(series), g.latest.Load()
	out.add(lastLoop, unixSeconds(values.At))
	out.add(buffered, float64(values.BufferedBytes))
	out.add(waiting, flag(values.WaitsForKafka), "kafka")
	out.add(waiting, flag(values.WaitsForTarget), "target")
	out.add(waiting, flag(values.WaitsForRegistry), "registry")
	for _, topic := range values.Topics {
		out.add(blocked, flag(topic.Blocked), topic.Table, topic.Name)
		out.add(suspect, flag(topic.Suspect), topic.Table, topic.Name)
		out.add(paused, flag(topic.Paused), topic.Name)
		if source := topic.Source; !source.SeenAt.IsZero() {
			out.add(sourceSeen, unixSeconds(source.SeenAt), source.Connector, topic.Name)
			out.add(heartbeats, flag(source.Heartbeats), source.Connector, topic.Name)
		}
		for _, p := range topic.Partitions {
			out.addPartition(topic, p)
		}
	}
}

type scrape chan<- prometheus.Metric

func (s scrape) add(description *prometheus.Desc, value float64, labels ...string) {
	s <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, value, labels...)
}

func (s scrape) addPartition(topic Topic, p Partition) {
	labels := []string{topic.Name, strconv.Itoa(int(p.Number))}
	s.add(stopped, flag(p.Stopped), labels...)
	s.add(lastCommit, unixSeconds(p.CommittedAt), labels...)
	if p.Measured {
		s.add(lagRecords, float64(p.LagRecords), labels...)
		s.add(leftRecords, float64(p.MarginRecords), labels...)
	}
	age := report.SecondsSince(p.WaitingSince)
	if p.HasWaitingSince {
		s.add(lagSeconds, age, labels...)
	}
	if p.Expired {
		s.add(leftSeconds, 0, labels...)
	} else if p.HasWaitingSince && topic.Retention > 0 {
		s.add(leftSeconds, max(topic.Retention.Seconds()-age, 0), labels...)
	}
}

func flag(set bool) float64 {
	if set {
		return 1
	}
	return 0
}

func unixSeconds(t time.Time) float64 { return float64(max(t.UnixMilli(), 0)) / 1000 }
