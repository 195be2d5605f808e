package localpg

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/tailrace-cdc/tailrace/tests/servers/toolcache"
)

func installFromConda(ctx context.Context, version int) error {
	if _, err := exec.LookPath("micromamba"); err != nil {
		return err
	}
	version = cmp.Or(version, newestVersion)
	_, err := ensureConda(ctx, fmt.Sprintf("postgresql-%d-conda", version), version)
	return err
}

// installWithExtensions keeps such an installation apart, so that [Find] never picks it.
func installWithExtensions(ctx context.Context, version int, extensions []string) (Programs, error) {
	version = cmp.Or(version, newestVersion)
	dir, err := ensureConda(ctx, fmt.Sprintf("%s-postgresql-%d", strings.Join(extensions, "-"), version), version, extensions...)
	if err != nil {
		return Programs{}, fmt.Errorf("install PostgreSQL %d with %s, which takes micromamba: %w", version, strings.Join(extensions, " and "), err)
	}
	return Programs{Version: version, binDir: filepath.Join(dir, "bin")}, nil
}

func ensureConda(ctx context.Context, name string, version int, packages ...string) (string, error) {
	return toolcache.EnsureConda(ctx, name, append([]string{fmt.Sprintf("postgresql=%d", version)}, packages...)...)
}

// installFromDebian unpacks the server's packages and those of their dependencies that the machine lacks.
// That needs no root and starts no service.
func installFromDebian(ctx context.Context, version int) error {
	server := "postgresql" // the release's own version
	if version != 0 {
		server = fmt.Sprintf("postgresql-%d", version)
	}
	_, err := toolcache.EnsureDebian(ctx, server+"-debian", server)
	return err
}
