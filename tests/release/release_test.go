// Package release_test gets Tailrace in each way that docs/installing.md gives, and tries what it has got.
package release_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/events"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

const (
	checkout = "../.."
	tag      = "v1.2.3"
	host     = runtime.GOOS + "/" + runtime.GOARCH
)

// clonePath is the same for every test, since the build cache knows a package by its folder.
var clonePath = filepath.Join(os.TempDir(), harness.UniqueName("tailrace-clone"))

func TestMain(m *testing.M) { harness.Main(m) }

func TestInstallFromAGitURL(t *testing.T) {
	clone, installed := cloneTagged(t), t.TempDir()
	// It is Go's default to read the version from git, but a machine's settings may say otherwise.
	run(t, clone, "env", "CGO_ENABLED=0", "GOBIN="+installed, "go", "install", "-buildvcs=true", "./cmd/tailrace")
	must(t, os.RemoveAll(clone))
	try(t, filepath.Join(installed, "tailrace"), tag)
}

// cloneTagged commits the checkout as it stands to a new repository, tags it, and clones that by its URL.
func cloneTagged(t *testing.T) string {
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	t.Setenv("MAKEFLAGS", "")  // those of `make test`
	t.Setenv("BUILDFLAGS", "") // Without -trimpath, the libraries that other suites have compiled serve here too.
	origin := t.TempDir()
	run(t, origin, "git", "init", "--bare")
	git := []string{"--git-dir", origin, "--work-tree", ".", "-c", "user.name=test", "-c", "user.email=test@example.com"}
	for _, command := range [][]string{{"add", "--all"}, {"commit", "--message", "Release"}, {"tag", tag}} {
		run(t, checkout, "git", slices.Concat(git, command)...)
	}
	t.Cleanup(func() { must(t, os.RemoveAll(clonePath)) })
	run(t, origin, "git", "clone", "file://"+origin, clonePath)
	return clonePath
}

// try has a binary tell its version and replicate a table, from an empty folder.
func try(t *testing.T, binary, version string) {
	var reported struct{ Version, Platform string }
	must(t, json.Unmarshal([]byte(harness.StartBinary(t, binary, nil, "version", "--json").Result(t).Want(t, 0).Stdout), &reported))
	if reported.Version != version || reported.Platform != host {
		t.Errorf("it reports %+v, want %s on %s", reported, version, host)
	}

	broker, source, target := harness.FakeKafka(t), pgtest.NewDatabase(t), pgtest.NewDatabase(t)
	items := events.NewTable("shop.public.items", []string{"id"}, events.BigintColumn("id"), events.TextColumn("name"))
	broker.CreateTopic(t, items.Topic(), 1)
	row := func(id int64, name string) events.Row { return events.Row{events.Int(id), events.Text(name)} }
	broker.Produce(t, items.Create(row(1, "tea")), items.Create(row(2, "rice")), items.Create(row(3, "salt")),
		items.Update(row(1, "green tea")), items.Delete(row(2, "rice")))
	source.Exec(t, "CREATE TABLE items (id bigint PRIMARY KEY, name text); INSERT INTO items VALUES (1, 'green tea'), (3, 'salt')")

	config := harness.NewConfig(broker, target.URL, items.Topic())
	harness.StartBinary(t, binary, nil, "run", "--drain", "-c", config.Write(t)).WantExit(t, 0)
	must(t, harness.Compare(t, source, target, "items"))
}

// run returns the standard output of a program, which must succeed.
func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, stdout, &stderr)
	}
	return string(stdout)
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(text)
}

var must = harness.Must
