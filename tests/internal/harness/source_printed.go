package harness

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

// Printed is what `tailrace source` prints, with a password in place of its placeholder.
type Printed struct {
	SQL      string
	Settings map[string]string
	Notes    string
	// Connect is where the connector runs, or nil for the shared worker.
	Connect *Connect
}

// PrintSource runs `tailrace source`, and takes its text apart as a reader would.
func PrintSource(t testing.TB, config Config, flags ...string) (p Printed) {
	t.Helper()
	text := Command(t, config, append([]string{"source"}, flags...)...).Want(t, 0).Stdout
	statements, rest, _ := strings.Cut(text, "\n{\n")
	settings, notes, _ := strings.Cut(rest, "\n}\n")
	p.SQL, p.Notes = strings.ReplaceAll(statements, "<PASSWORD>", "'chosen'"), notes
	Must(t, json.Unmarshal([]byte("{"+strings.ReplaceAll(settings, "<PASSWORD>", "chosen")+"}"), &p.Settings))
	return p
}

// PrintedConnector has just the printed settings.
type PrintedConnector struct{ connector }

// Start runs the connector until the test ends. The source is nil unless it is PostgreSQL, whose slot must then be dropped.
func (p Printed) Start(t testing.TB, source *pgtest.Database) *PrintedConnector {
	t.Helper()
	c := &PrintedConnector{connector{connect: p.Connect}}
	if p.Connect == nil {
		c.connector = newConnector(t)
	}
	c.Prefix = p.Settings["topic.prefix"]
	if source != nil {
		t.Cleanup(func() { dropSlot(t, source, p.Settings["slot.name"]) })
	}
	c.create(t, p.Settings)
	return c
}

// MockConnector returns the source.connector of one that runs, and has these settings.
func MockConnector(t testing.TB, settings map[string]string) string {
	config, err := json.Marshal(settings)
	Must(t, err)
	answers := map[string]string{"config": string(config), "status": `{"connector":{"state":"RUNNING"},"tasks":[{"state":"RUNNING"}]}`}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, answers[path.Base(r.URL.Path)])
	}))
	t.Cleanup(server.Close)
	return server.URL + "/connectors/mock"
}

// Finding is one of `tailrace check`.
type Finding struct{ Severity, Cause, Remedy string }

// Check runs `tailrace check`, and returns its findings that are more than notes.
func Check(t testing.TB, config Config, exitCode int) (findings []Finding) {
	t.Helper()
	var report struct {
		Findings []Finding
		Topics   []struct{ Findings []Finding }
	}
	Must(t, json.Unmarshal([]byte(Command(t, config, "check", "--json").Want(t, exitCode).Stdout), &report))
	for _, topic := range report.Topics {
		report.Findings = append(report.Findings, topic.Findings...)
	}
	for _, finding := range report.Findings {
		if finding.Severity != "note" {
			findings = append(findings, finding)
		}
	}
	return findings
}

var (
	remedySQL     = regexp.MustCompile(`at the source, run: (.*?;)(  |$)`)
	remedySetting = regexp.MustCompile("`([a-z0-9_.]+)=([^`]*)`")
)

// SQL returns the statements that the remedy has for the source, or "".
func (f Finding) SQL() string {
	if match := remedySQL.FindStringSubmatch(f.Remedy); match != nil {
		return match[1]
	}
	return ""
}

// Settings returns the lines that the remedy has for the connector.
func (f Finding) Settings() map[string]string {
	settings := map[string]string{}
	for _, match := range remedySetting.FindAllStringSubmatch(f.Remedy, -1) {
		settings[match[1]] = match[2]
	}
	return settings
}
