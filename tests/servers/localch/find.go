package localch

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/tailrace-cdc/tailrace/tests/servers/toolcache"
)

const (
	libraryVersion = "26.7.3-stable.1"
	binaryVariable = "TAILRACE_CLICKHOUSE_BINARY"
)

// ClickHouse's makers publish their engine as a library, in one npm package for each system.
var libraryPackages = map[string]string{
	"linux/amd64":  "@chdb/lib-linux-x64-gnu",
	"linux/arm64":  "@chdb/lib-linux-arm64-gnu",
	"darwin/amd64": "@chdb/lib-darwin-x64",
	"darwin/arm64": "@chdb/lib-darwin-arm64",
}

//go:embed launcher/main.c
var launcherSource []byte

// find returns the start of a command line that runs clickhouse local.
func find(ctx context.Context) ([]string, error) {
	if path := os.Getenv(binaryVariable); path != "" {
		return []string{path, "local"}, nil
	}
	dir, err := toolcache.Ensure("clickhouse-"+libraryVersion, func(dir string) error { return installLibrary(ctx, dir) })
	if err != nil {
		return nil, fmt.Errorf("install ClickHouse: %w\nor set %s to a clickhouse binary of version 26.7 or newer", err, binaryVariable)
	}
	return []string{filepath.Join(dir, "launcher"), filepath.Join(dir, "package", "libchdb.so")}, nil
}

func installLibrary(ctx context.Context, dir string) error {
	system := runtime.GOOS + "/" + runtime.GOARCH
	name, ok := libraryPackages[system]
	if !ok {
		return fmt.Errorf("libchdb is not built for %s", system)
	}
	scratch := filepath.Join(dir, "scratch")
	if err := os.MkdirAll(scratch, 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(scratch, "main.c"), launcherSource, 0o644); err != nil {
		return err
	}
	for _, command := range [][]string{
		{"cc", "-o", "../launcher", "main.c", "-ldl"},
		{"npm", "install", "--prefix", ".", "--cache", "cache", "--ignore-scripts", "--no-audit", "--no-fund", name + "@" + libraryVersion},
	} {
		if err := toolcache.RunTool(ctx, scratch, command[0], command[1:]...); err != nil {
			return err
		}
	}
	if err := os.Rename(filepath.Join(scratch, "node_modules", name), filepath.Join(dir, "package")); err != nil {
		return err
	}
	return os.RemoveAll(scratch)
}
