package localpg_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/tailrace-cdc/tailrace/tests/servers/localpg"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

func TestRestartKeepsDataPortAndSettings(t *testing.T) {
	server := pgtest.NewServer(t, map[string]string{"cluster_name": "two words"})
	db := pgtest.Connect(t, server.URL("postgres"))
	db.Exec(t, "CREATE TABLE kept AS SELECT 42 AS n")

	server.Stop()
	if listening(server.Port) {
		t.Error("a stopped server still listens")
	}
	if err := server.Restart(t.Context()); err != nil {
		t.Fatal(err)
	}
	got := pgtest.Value[string](t, db, `
		SELECT concat_ws(', ', n, current_setting('cluster_name'), current_setting('server_version_num')::int / 10000) FROM kept`)
	if want := fmt.Sprintf("42, two words, %d", server.Programs.Version); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFailedStartSaysWhyAndLeavesNothing(t *testing.T) {
	temp := sharedTempDir(t)
	t.Setenv("TMPDIR", temp)
	_, err := localpg.Start(t.Context(), localpg.Options{Settings: map[string]string{"no_such_setting": "1"}})
	if err == nil || !strings.Contains(err.Error(), "no_such_setting") {
		t.Errorf("got %v, want the server's complaint", err)
	}
	if left := entries(t, temp); left != 0 {
		t.Errorf("%d folders are left", left)
	}
}

func TestMissingVersionSaysWhatToInstall(t *testing.T) {
	t.Setenv("PATH", "")
	t.Setenv("TAILRACE_POSTGRES_BIN", "")
	t.Setenv("TAILRACE_CACHE", t.TempDir())
	if _, err := localpg.Find(t.Context(), 99); err == nil || !strings.Contains(err.Error(), "install micromamba") {
		t.Errorf("got %v, want advice", err)
	}
}

// The test runs itself again, as a parent that starts a server and is then killed.
func TestKilledParentLeavesNothing(t *testing.T) {
	const role = "LOCALPG_TEST_PARENT"
	if os.Getenv(role) != "" {
		fmt.Println(pgtest.NewServer(t, nil).Port)
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	temp := sharedTempDir(t)
	parent := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), role+"=1", "TMPDIR="+temp)
	if _, err := parent.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	stdout, err := parent.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := parent.Start(); err != nil {
		t.Fatal(err)
	}
	var port int
	if _, err := fmt.Fscan(bufio.NewReader(stdout), &port); err != nil {
		t.Fatalf("the parent printed no port: %v", err)
	}
	if !listening(port) || entries(t, temp) != 1 {
		t.Fatal("the parent has no server to leave behind")
	}

	if err := parent.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = parent.Wait()
	for deadline := time.Now().Add(time.Minute); listening(port) || entries(t, temp) > 0; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("listening: %t, folders left: %d", listening(port), entries(t, temp))
		}
	}
}

// sharedTempDir differs from t.TempDir in that the user nobody can enter it.
func sharedTempDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "localpg-test-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	if err := os.Chmod(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	return dir
}

func entries(t *testing.T, dir string) int {
	t.Helper()
	list, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	return len(list)
}

func listening(port int) bool {
	conn, err := net.Dial("tcp", fmt.Sprintf("127.0.0.1:%d", port))
	return err == nil && conn.Close() == nil
}
