package monitor

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tailrace-cdc/tailrace/connector/monitor/report"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/spill"
)

var (
	referenceRow = regexp.MustCompile("(?m)^\\| `(tailrace_\\w+)` \\| (\\w+) \\|([^|]*)\\|(.*)\\|$")
	labelName    = regexp.MustCompile(`\w+`)
)

func TestReferenceListsEveryMetric(t *testing.T) {
	manual, err := os.ReadFile("../../docs/monitoring.md")
	if err != nil {
		t.Fatal(err)
	}
	rows := map[string][]string{}
	for _, row := range referenceRow.FindAllStringSubmatch(string(manual), -1) {
		rows[row[1]] = row
	}

	m := NewMetrics("v1", spill.NewStore(t.TempDir(), 0))
	m.Table("orders")
	m.Healing("orders", "shop.public.orders")
	m.Replaced("orders", &change.Column{Name: "total"})
	m.Publish(&Gauges{Topics: []Topic{{
		Retention: time.Hour, Source: report.Source{SeenAt: time.Now()}, Partitions: []Partition{{Measured: true, HasWaitingSince: true}},
	}}})
	families, err := m.registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	shown := 0
	for _, family := range families {
		name := family.GetName()
		if !strings.HasPrefix(name, "tailrace_") {
			continue
		}
		shown++
		row := rows[name]
		delete(rows, name)
		if row == nil {
			t.Errorf("the reference lacks %s", name)
			continue
		}
		var labels []string
		for _, label := range family.GetMetric()[0].GetLabel() {
			labels = append(labels, label.GetName())
		}
		kind, listed := strings.ToLower(family.GetType().String()), labelName.FindAllString(row[3], -1)
		slices.Sort(listed)
		if row[2] != kind || !slices.Equal(listed, labels) {
			t.Errorf("%s is a %s with %v, and the reference has a %s with %v", name, kind, labels, row[2], listed)
		}
		for _, series := range family.GetMetric() {
			for _, label := range series.GetLabel() {
				if slices.Contains([]string{"op", "stage", "class", "server"}, label.GetName()) && !strings.Contains(row[4], "`"+label.GetValue()+"`") {
					t.Errorf("the reference does not say that %s has %s=%q", name, label.GetName(), label.GetValue())
				}
			}
		}
	}
	for name := range rows {
		t.Errorf("the reference has %s, and the code does not", name)
	}
	if registered := countOurs(m.registry); registered != shown {
		t.Errorf("%d metrics are registered, and this test gives a series to %d", registered, shown)
	}
}

func countOurs(registry *prometheus.Registry) (count int) {
	descriptions := make(chan *prometheus.Desc)
	go func() {
		registry.Describe(descriptions)
		close(descriptions)
	}()
	for description := range descriptions {
		if strings.Contains(description.String(), `"tailrace_`) {
			count++
		}
	}
	return count
}
