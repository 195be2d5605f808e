// Package monitor shows a worker to Prometheus and to health probes. [Serve] runs the HTTP server, [Metrics] has the
// series and [Health] answers the probes.
//
// The worker adds to the counters when a write ends, never for a single record. The gauges come from the [Gauges] that
// it published last, so a partition's series disappear with the partition. docs/monitoring.md lists all series.
//
// It is not a promised API; only package connector is.
package monitor

import (
	"runtime"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/spill"
)

// Stage is what a worker's loop spends time on.
type Stage uint8

// The stages. The loop works in Decode, and waits in the others.
const (
	Idle Stage = iota
	Kafka
	Decode
	Target
)

var stageNames = [...]string{"idle", "kafka", "decode", "target"}

// Metrics are one worker's series.
type Metrics struct {
	// FlushDuration times writes that succeed.
	FlushDuration prometheus.Histogram
	Rebalances    prometheus.Counter

	registry                                *prometheus.Registry
	gauges                                  *gauges
	records, changes, flushRows, flushBytes *prometheus.CounterVec
	retries, replaced, deadLetters          *prometheus.CounterVec
	healing                                 *prometheus.GaugeVec
	healed, fetched                         *prometheus.CounterVec
	stages                                  [len(stageNames)]prometheus.Counter
}

// NewMetrics returns metrics in a registry of their own.
func NewMetrics(version string, store *spill.Store) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	ours := prometheus.WrapRegistererWithPrefix("tailrace_", registry)
	with := promauto.With(ours)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	m := &Metrics{
		registry:   registry,
		gauges:     &gauges{},
		records:    counter("records_total", "Records read from Kafka and decoded.", "table"),
		changes:    counter("changes_total", "Events whose changes the target has acknowledged, by what happened at the source.", "table", "op"),
		flushRows:  counter("flush_rows_total", "Changes that the target has acknowledged, counted before folding.", "table"),
		flushBytes: counter("flush_bytes_total", "Encoded size of the changes that the target has acknowledged.", "table"),
		replaced: counter("invalid_values_total", "Values that gave way to NULL or to the nearest that fits, as `invalid` allows.",
			"table", "column", "action"),
		deadLetters: counter("dead_letters_total", "Bad records that have been set aside in the target.", "table"),
		retries:     counter("retries_total", "Failed attempts, each of which is made again.", "class"),
		Rebalances:  counter("rebalances_total", "Rebalances of the group that this worker has been through.").WithLabelValues(),
		healed:      counter("healed_rows_total", "Rows that healing has written or deleted.", "table"),
		fetched:     counter("fetched_rows_total", "Rows whose unchanged values have been read from the source.", "table"),
		healing: with.NewGaugeVec(prometheus.GaugeOpts{Name: "table_healing", Help: "1 while this worker repairs the table from the source."},
			[]string{"table", "topic"}),
		FlushDuration: with.NewHistogram(prometheus.HistogramOpts{
			Name: "flush_duration_seconds", Help: "Time from the start of a write to its acknowledgement.",
			Buckets: []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60},
		}),
	}
	ours.MustRegister(m.gauges)
	m.Publish(&Gauges{At: time.Now()})
	for _, class := range []change.Class{change.Transient, change.Blocked, change.BadRecord} {
		m.retries.WithLabelValues(class.String())
	}
	loop := counter("loop_seconds_total", "The time of the worker's loop, by what it did or waited for.", "stage")
	for stage, name := range stageNames {
		m.stages[stage] = loop.WithLabelValues(name)
	}
	with.NewGauge(prometheus.GaugeOpts{
		Name: "build_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"version": version, "goversion": runtime.Version()},
	}).Set(1)
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "spill_bytes", Help: "Bytes in spill files now."},
		func() float64 { return float64(store.UsedBytes()) })
	with.NewCounterFunc(prometheus.CounterOpts{Name: "spilled_bytes_total", Help: "Bytes written to spill files."},
		func() float64 { return float64(store.WrittenBytes()) })
	return m
}

// Publish replaces the gauges. They must not be changed afterwards.
func (m *Metrics) Publish(values *Gauges) { m.gauges.latest.Store(values) }

// Spend counts time of the worker's loop.
func (m *Metrics) Spend(stage Stage, spent time.Duration) { m.stages[stage].Add(spent.Seconds()) }

// Retry counts a failed attempt.
func (m *Metrics) Retry(class change.Class) { m.retries.WithLabelValues(class.String()).Inc() }

// Replaced counts a value that its column's policy has replaced.
func (m *Metrics) Replaced(table string, column *change.Column) {
	m.replaced.WithLabelValues(table, column.Name, column.Invalid.String()).Inc()
}

// TableMetrics are the series of one table, resolved once so that the record loop need not look them up.
type TableMetrics struct {
	Records, FlushRows, FlushBytes, DeadLetters, Fetched prometheus.Counter

	changes [change.NoEvent]prometheus.Counter
}

// Table returns a table's series.
func (m *Metrics) Table(name string) TableMetrics {
	table := TableMetrics{
		Records: m.records.WithLabelValues(name), FlushRows: m.flushRows.WithLabelValues(name),
		FlushBytes: m.flushBytes.WithLabelValues(name), DeadLetters: m.deadLetters.WithLabelValues(name),
		Fetched: m.fetched.WithLabelValues(name),
	}
	for event := range change.NoEvent {
		table.changes[event] = m.changes.WithLabelValues(name, event.String())
	}
	return table
}

// Changed counts events that the target has acknowledged.
func (t *TableMetrics) Changed(counts change.EventCounts) {
	for event, count := range counts {
		t.changes[event].Add(float64(count))
	}
}

// HealingMetrics are the series of one table's repairs from the source.
type HealingMetrics struct {
	Running prometheus.Gauge
	Rows    prometheus.Counter
}

// Healing returns a table's series.
func (m *Metrics) Healing(table, topic string) HealingMetrics {
	return HealingMetrics{Running: m.healing.WithLabelValues(table, topic), Rows: m.healed.WithLabelValues(table)}
}
