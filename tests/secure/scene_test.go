// Package secure_test connects the built binary to servers that want TLS and a login. One real Kafka has a listener for
// each way in.
package secure_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/events"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

const (
	exitUsage       = 2
	exitBlocked     = 10
	exitUnreachable = 12
)

// private is in every secret, so that a leak shows.
const private = "pr1vate"

func TestMain(m *testing.M) {
	// These tests mostly wait. -parallel still overrides this.
	if err := flag.Set("test.parallel", "4"); err != nil {
		panic(err)
	}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			_ = os.Unsetenv(name) // no worker may find the identity of whoever runs the tests
		}
	}
	harness.Main(m)
}

// scene is one topic, its table, and a config that a test adds its logins to.
type scene struct {
	t      *testing.T
	config harness.Config
	env    []string
	source *events.Table
	rows   int64

	produce func(testing.TB, ...*kgo.Record)
	// table returns the whole table in the order of its ids, as "1:name1 2:name2".
	table func() (string, error)
}

func newScene(t *testing.T, broker *harness.Broker) *scene {
	topic := harness.UniqueName("shop") + ".public.items"
	broker.CreateTopic(t, topic, 1)
	s := &scene{t: t, config: harness.NewConfig(broker, "", topic), produce: broker.Produce}
	s.source = events.NewTable(topic, []string{"id"}, events.BigintColumn("id"), events.TextColumn("name"))
	s.config["log.level"] = "debug"
	s.insert()
	return s
}

func (s *scene) into(database *pgtest.Database) *scene {
	s.config["target.url"] = strconv.Quote(database.URL)
	s.table = func() (text string, err error) {
		err = database.Pool.QueryRow(s.t.Context(), "SELECT coalesce(string_agg(id || ':' || name, ' ' ORDER BY id), '') FROM items").Scan(&text)
		return text, err
	}
	return s
}

// with returns the scene under a config with more keys. An empty value removes a key.
func (s scene) with(keys harness.Config) *scene {
	s.config = maps.Clone(s.config)
	maps.Copy(s.config, keys)
	maps.DeleteFunc(s.config, func(_, value string) bool { return value == "" })
	return &s
}

func (s *scene) insert() {
	for range 5 {
		s.rows++
		s.produce(s.t, s.source.Create(events.Row{events.Int(s.rows), events.Text(fmt.Sprint("name", s.rows))}))
	}
}

func (s *scene) waitRows() {
	s.t.Helper()
	var want []string
	for id := range s.rows {
		want = append(want, fmt.Sprintf("%d:name%[1]d", id+1))
	}
	harness.Eventually(s.t, func() error {
		got, err := s.table()
		if err == nil && got != strings.Join(want, " ") {
			err = fmt.Errorf("the table holds %q, want %q", got, want)
		}
		return err
	})
}

// start runs a command whose output must never hold a secret.
func (s *scene) start(args ...string) *harness.Worker {
	s.t.Helper()
	w := harness.Start(s.t, s.env, append(args, "-c", s.config.Write(s.t))...)
	s.t.Cleanup(func() {
		output := w.Stdout(s.t) + w.Log(s.t)
		for _, leak := range []string{private, tokenHeader, "PRIVATE KEY"} {
			if strings.Contains(output, leak) {
				s.t.Errorf("%q is in the output:\n%s", leak, output)
			}
		}
	})
	return w
}

func (s *scene) command(args ...string) harness.Result {
	s.t.Helper()
	return s.start(args...).Result(s.t)
}

// replicate uses each kind of client: the group's, the one that asks about topics, and the one that scans them.
func (s *scene) replicate() {
	s.t.Helper()
	s.command("run", "--drain").Want(s.t, 0)
	s.waitRows()
	s.command("verify").Want(s.t, 0)
}

func (s *scene) wantBlock(parts ...string) {
	s.t.Helper()
	s.t.Log(s.command("check").Want(s.t, exitBlocked, parts...).Stdout)
}

// file is a secret or a certificate that can be replaced at one stroke, as Kubernetes does it.
type file struct {
	t    *testing.T
	path string
}

func newFile(t *testing.T, content string) file {
	f := file{t, filepath.Join(t.TempDir(), "file")}
	f.replace(content)
	return f
}

func (f file) replace(content string) {
	must(f.t, os.WriteFile(f.path+".new", []byte(content+"\n"), 0o600))
	must(f.t, os.Rename(f.path+".new", f.path))
}

func (f file) reference() string { return strconv.Quote("${file:" + f.path + "}") }

func read(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

func trusting(server harness.Identity) string { return fmt.Sprintf("{ca_file: %q}", server.CertFile) }

func mutual(server, client harness.Identity) string {
	return fmt.Sprintf("{ca_file: %q, cert_file: %q, key_file: %q}", server.CertFile, client.CertFile, client.KeyFile)
}

// rotatable returns TLS settings that begin with a stranger's certificates, and the two steps that fix them.
func rotatable(t *testing.T, server, client harness.Identity) (settings string, trustServer, becomeClient func()) {
	stranger := harness.NewIdentity(t)
	ca, cert, key := newFile(t, read(t, stranger.CertFile)), newFile(t, read(t, stranger.CertFile)), newFile(t, read(t, stranger.KeyFile))
	trustServer = func() { ca.replace("\uFEFF" + strings.ReplaceAll(read(t, server.CertFile), "\n", "\r\n")) } // as Notepad saves it
	becomeClient = func() {
		cert.replace(read(t, client.CertFile))
		key.replace(read(t, client.KeyFile))
	}
	return fmt.Sprintf("{ca_file: %q, cert_file: %q, key_file: %q}", ca.path, cert.path, key.path), trustServer, becomeClient
}

// waitState waits until /status reports something, which the log would only do at its next status line.
func waitState(t *testing.T, w *harness.Worker, part string) {
	t.Helper()
	harness.Eventually(t, func() error {
		_, status := w.Get(t, "/status")
		if strings.Contains(status, private) {
			t.Fatalf("a secret is in %s", status)
		}
		if !strings.Contains(status, part) {
			return fmt.Errorf("%q is not in %s", part, status)
		}
		return nil
	})
}

var must = harness.Must
