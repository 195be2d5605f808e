package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/servers/subprocess"
	"github.com/tailrace-cdc/tailrace/tests/servers/toolcache"
)

// Prometheus is a throwaway server that scrapes one address, as the job "replica".
type Prometheus struct {
	address string
}

const prometheusConfig = `global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs:
  - {job_name: replica, static_configs: [{targets: [%q]}]}
`

// NewPrometheus starts a server that lasts until the test ends.
func NewPrometheus(t testing.TB, scraped, rulesPath string) *Prometheus {
	t.Helper()
	rulesPath, err := filepath.Abs(rulesPath)
	Must(t, err)
	dir, err := subprocess.NewDir("tailrace-prometheus")
	Must(t, err)
	t.Cleanup(func() { Must(t, dir.Remove()) })
	Must(t, os.WriteFile(filepath.Join(dir.Path, "prometheus.yaml"), fmt.Appendf(nil, prometheusConfig, rulesPath, scraped), 0o644))
	program := prometheusProgram(t, "prometheus")
	address, err := freeAddress()
	Must(t, err)
	process, err := dir.StartLogged(exec.Command(program, "--config.file=prometheus.yaml",
		"--storage.tsdb.path=data", "--web.listen-address="+address), "KILL")
	Must(t, err)
	p := &Prometheus{address}
	Must(t, dir.Await(t.Context(), process, func(ctx context.Context) error {
		_, err := p.Query(ctx, "up")
		return err
	}))
	return p
}

// Series is one of a query's results.
type Series struct {
	Labels map[string]string `json:"metric"`
}

// Query evaluates an expression now. One that the server refuses gives an error.
func (p *Prometheus) Query(ctx context.Context, expression string) ([]Series, error) {
	status, reply, err := request(ctx, http.MethodGet, "http://"+p.address+"/api/v1/query?query="+url.QueryEscape(expression), nil)
	if err != nil {
		return nil, err
	}
	if status != http.StatusOK {
		return nil, fmt.Errorf("%s: status %d: %s", expression, status, reply)
	}
	var answer struct{ Data struct{ Result []Series } }
	if err := json.Unmarshal(reply, &answer); err != nil {
		return nil, fmt.Errorf("%s: %w", expression, err)
	}
	return answer.Data.Result, nil
}

// Promtool returns a command of Prometheus' checker.
func Promtool(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	return exec.CommandContext(t.Context(), prometheusProgram(t, "promtool"), args...)
}

// prometheusProgram takes the machine's own, or else unpacks Debian's into the cache.
func prometheusProgram(t testing.TB, name string) string {
	t.Helper()
	if program, err := exec.LookPath(name); err == nil {
		return program
	}
	dir, err := toolcache.EnsureDebian(t.Context(), "prometheus-debian", "prometheus")
	if err != nil {
		t.Fatalf("found no %s and could not install it; put it on PATH (apt and brew have prometheus): %v", name, err)
	}
	return filepath.Join(dir, "usr/bin", name)
}
