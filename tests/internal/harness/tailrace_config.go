package harness

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// Config is a worker's configuration: values in one-line YAML, under keys such as "memory" and "spill.threshold".
type Config map[string]string

// NewConfig returns a configuration for a new consumer group that serves HTTP on a free port.
func NewConfig(broker *Broker, targetURL string, topics ...string) Config {
	return Config{
		"kafka.brokers": yamlList(broker.Addresses),
		"kafka.group":   UniqueName("group"),
		"kafka.topics":  yamlList(topics),
		"target.url":    strconv.Quote(targetURL),
		"http.listen":   "127.0.0.1:0",
	}
}

// Group returns the name of the consumer group.
func (c Config) Group() string { return c["kafka.group"] }

// Write saves the configuration in a new file and returns its path.
func (c Config) Write(t testing.TB) string {
	t.Helper()
	var text strings.Builder
	var openSection string
	for _, key := range slices.Sorted(maps.Keys(c)) {
		section, name, nested := strings.Cut(key, ".")
		if !nested {
			fmt.Fprintf(&text, "%s: %s\n", key, c[key])
			continue
		}
		if section != openSection {
			openSection = section
			fmt.Fprintf(&text, "%s:\n", section)
		}
		fmt.Fprintf(&text, "  %s: %s\n", name, c[key])
	}
	path := filepath.Join(t.TempDir(), "tailrace.yaml")
	Must(t, os.WriteFile(path, []byte(text.String()), 0o600))
	return path
}

func yamlList(items []string) string {
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = strconv.Quote(item)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}
