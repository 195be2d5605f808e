package localch_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/servers/chhttp"
	"github.com/tailrace-cdc/tailrace/tests/servers/chtest"
	"github.com/tailrace-cdc/tailrace/tests/servers/localch"
)

func TestMain(m *testing.M) { defer chtest.Shutdown(); m.Run() }

func TestRestartKeepsDataPortsAndSettings(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	server := chtest.NewServer(t, localch.Options{Password: "p@ss <word>/&", Profile: "<max_threads>7</max_threads>"})
	db := chtest.NewDatabaseOn(t, server)
	db.Exec(t, "CREATE TABLE kept ENGINE = MergeTree ORDER BY n AS SELECT 42 AS n")

	server.Stop()
	if listening(server.HTTPPort) || listening(server.NativePort) {
		t.Error("a stopped server still listens")
	}
	if err := server.Restart(t.Context()); err != nil {
		t.Fatal(err)
	}
	if got, want := db.Text(t, "SELECT n, getSetting('max_threads') FROM kept"), "42\t7"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if !listening(server.NativePort) {
		t.Error("the native port is closed")
	}
	for user, want := range map[string]string{"app:wrong": "AUTHENTICATION_FAILED", "default": "ACCESS_DENIED"} {
		stranger := chhttp.Client(fmt.Sprintf("clickhouse://%s@127.0.0.1:%d", user, server.HTTPPort))
		if err := stranger.Exec(t.Context(), "SELECT * FROM "+db.Name+".kept"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s to be refused", err, user)
		}
	}

	if err := server.Close(); err != nil {
		t.Fatal(err)
	}
	assertEmpty(t, temp)
}

func TestDatabasesAreFresh(t *testing.T) {
	first, second := chtest.NewDatabase(t), chtest.NewDatabase(t)
	first.Exec(t, "CREATE TABLE t (n Int64) ENGINE = MergeTree ORDER BY n", "INSERT INTO t VALUES (9007199254740993)")
	if got := chtest.Value[int64](t, first, "SELECT n FROM t"); got != 9007199254740993 {
		t.Errorf("got %d", got)
	}
	if tables := second.Text(t, "SHOW TABLES"); tables != "" {
		t.Errorf("a new database has the tables %q", tables)
	}
}

func TestLateErrorIsNotTakenForRows(t *testing.T) {
	_, err := chtest.NewDatabase(t).Client().Text(t.Context(), "SELECT number, throwIf(number = 1000000) FROM numbers(2000000)")
	if err == nil || !strings.Contains(err.Error(), "THROW_IF") {
		t.Errorf("got %v, want the server's error", err)
	}
}

func TestFailedStartSaysWhyAndLeavesNothing(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	_, err := localch.Start(t.Context(), localch.Options{Profile: "<no_such_setting>1</no_such_setting>"})
	if err == nil || !strings.Contains(err.Error(), "no_such_setting") {
		t.Errorf("got %v, want the server's complaint", err)
	}
	assertEmpty(t, temp)
}

func TestBinaryFromTheEnvironmentIsRun(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "clickhouse")
	if err := os.WriteFile(binary, []byte("#!/bin/sh\necho the binary ran $1\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("TAILRACE_CLICKHOUSE_BINARY", binary)
	if _, err := localch.Start(t.Context(), localch.Options{}); err == nil || !strings.Contains(err.Error(), "the binary ran local") {
		t.Errorf("got %v, want the binary's output", err)
	}
}

func TestMissingServerSaysWhatToInstall(t *testing.T) {
	t.Setenv("PATH", "")
	t.Setenv("TAILRACE_CLICKHOUSE_BINARY", "")
	t.Setenv("TAILRACE_CACHE", t.TempDir())
	if _, err := localch.Start(t.Context(), localch.Options{}); err == nil || !strings.Contains(err.Error(), "install micromamba") {
		t.Errorf("got %v, want advice", err)
	}
}

func assertEmpty(t *testing.T, dir string) {
	t.Helper()
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v (%v)", left, err)
	}
}

func listening(port int) bool {
	conn, err := net.Dial("tcp", fmt.Sprintf("127.0.0.1:%d", port))
	return err == nil && conn.Close() == nil
}
