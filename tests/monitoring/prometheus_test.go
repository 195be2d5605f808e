package monitoring_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

type dashboard struct {
	Panels []struct {
		Title   string
		Targets []struct{ Expr, LegendFormat string }
	}
	Templating struct {
		List []struct{ Type, Query string }
	}
}

var (
	// grafana fills in variables as Grafana does when "All" is chosen.
	grafana     = strings.NewReplacer("$namespace", ".*", "$job", "(replica)", "$__rate_interval", "5m")
	legendLabel = regexp.MustCompile(`\{\{ ?(?:\$labels\.)?(\w+) ?\}\}`)
	labelValues = regexp.MustCompile(`^label_values\((.*), \w+\)$`)

	labelLists = regexp.MustCompile(`\b(by|on) \([^)]*\)`)
	// A word is a function, a keyword or a metric, with its matchers.
	word = regexp.MustCompile(`\b[A-Za-z_][\w:]*(\{[^}]*\}|\()?`)
)

// selectorsIn returns all that a query takes for a metric.
func selectorsIn(query string) []string {
	return slices.DeleteFunc(word.FindAllString(labelLists.ReplaceAllString(query, ""), -1), func(w string) bool {
		return strings.HasSuffix(w, "(") || slices.Contains(strings.Fields("and or unless offset sum min max avg count"), w)
	})
}

type prometheus struct {
	*harness.Prometheus
	t *testing.T
}

// waitFor waits until a query has a result, with all the labels that a legend names.
func (p prometheus) waitFor(query, legend string) {
	p.t.Helper()
	harness.Eventually(p.t, func() error {
		result, err := p.Query(p.t.Context(), query)
		if err != nil {
			return err
		}
		if len(result) == 0 {
			return fmt.Errorf("%s has no result", query)
		}
		for _, label := range legendLabel.FindAllStringSubmatch(legend, -1) {
			if result[0].Labels[label[1]] == "" {
				return fmt.Errorf("%s has no label %s", query, label[1])
			}
		}
		return nil
	})
}

func (p prometheus) wantMetricsOf(query string) {
	p.t.Helper()
	selectors := selectorsIn(query)
	if len(selectors) == 0 {
		p.t.Errorf("%s names no metric", query)
	}
	for _, selector := range selectors {
		name, _, _ := strings.Cut(selector, "{")
		p.waitFor(name, "")
	}
}

func (p prometheus) wantDashboardToWork() {
	var board dashboard
	must(p.t, json.Unmarshal(read(p.t, dashboardPath), &board))
	if len(board.Panels) == 0 || len(board.Templating.List) == 0 {
		p.t.Fatal("the dashboard lacks panels or variables")
	}
	for _, panel := range board.Panels {
		for _, target := range panel.Targets {
			p.wantMetricsOf(grafana.Replace(target.Expr))
			p.waitFor(grafana.Replace(target.Expr), target.LegendFormat)
		}
	}
	for _, variable := range board.Templating.List {
		if variable.Type == "query" {
			p.waitFor(labelValues.ReplaceAllString(grafana.Replace(variable.Query), "$1"), "")
		}
	}
}

func TestPrometheusScrapesAWorker(t *testing.T) {
	t.Parallel()
	server := pgtest.NewServer(t, nil)
	s := newSceneOn(t, pgtest.Connect(t, server.URL("postgres")))
	s.config["tables"] = "[{topic: shop.public.orders, columns: {amount: {invalid: set_null}}}]"
	s.config["target.evolve"] = "false"
	s.db.Exec(t, "CREATE TABLE orders (id bigint PRIMARY KEY, amount smallint)")
	src := s.source("orders")
	s.broker.Produce(t, src.Create(row(0, 1<<40)))
	w := harness.Run(t, s.config)
	p := prometheus{harness.NewPrometheus(t, w.Address(t), alertsPath), t}
	p.waitFor("tailrace_flush_rows_total == 1 and on () tailrace_lag_records == 0", "")
	src.insert(10, 0)
	p.waitFor("tailrace_flush_rows_total == 11", "")
	p.wantDashboardToWork()

	check := harness.Promtool(t, "check", "metrics")
	check.Stdin = strings.NewReader(s.wantAnswer(w, "/metrics", http.StatusOK))
	if output, err := check.CombinedOutput(); err != nil {
		t.Errorf("promtool check metrics: %v\n%s", err, output)
	}

	lock, err := s.db.Pool.Begin(t.Context())
	must(t, err)
	defer func() { _ = lock.Rollback(t.Context()) }() // the crash has ended it
	_, err = lock.Exec(t.Context(), "LOCK TABLE orders")
	must(t, err)
	src.insert(120, 2*time.Hour)
	const twoHoursOld = " and tailrace_lag_seconds >= 7200 < 7800"
	p.waitFor("tailrace_lag_records == 120"+twoHoursOld, "")

	server.Stop()
	src.insert(37, 0)
	p.waitFor("tailrace_lag_records == 157"+twoHoursOld, "")
	p.waitFor(`ALERTS{alertname="TailraceServerUnavailable", server="target"}`, "")
	for _, rule := range readRules(t) {
		_, err := p.Query(t.Context(), rule.Expr)
		must(t, err)
		p.wantMetricsOf(rule.Expr)
	}

	// A worker that starts during the outage knows the same.
	s.config["http.listen"] = w.Address(t)
	w.Signal(t, syscall.SIGTERM)
	w.WantExit(t, 0)
	src.insert(3, 0)
	s.wantAnswer(harness.Run(t, s.config), "/healthz", http.StatusOK)
	p.waitFor("tailrace_lag_records == 160"+twoHoursOld, "")
}
