package harness

import (
	"path/filepath"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/servers/toolcache"
)

const helmVersion = "4.2.0"

// Helm returns the path of the helm program.
func Helm(t testing.TB) string {
	t.Helper()
	dir, err := toolcache.EnsureConda(t.Context(), "helm-"+helmVersion+"-conda", "kubernetes-helm="+helmVersion)
	if err != nil {
		t.Fatalf("install Helm: %v", err)
	}
	return filepath.Join(dir, "bin", "helm")
}
