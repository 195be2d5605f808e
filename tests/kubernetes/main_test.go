// Package kubernetes_test tests the Helm chart: what it renders, and what a real control plane makes of that.
package kubernetes_test

import (
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

const (
	chart         = "../../deploy/helm/tailrace"
	exampleValues = "../../deploy/helm/example-values.yaml"
)

func TestMain(m *testing.M) { harness.Main(m) }

var must = harness.Must

// wantRefusal fails the test unless there is an error, which has all the parts.
func wantRefusal(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got %v, want an error with %q", err, parts)
		}
	}
}
