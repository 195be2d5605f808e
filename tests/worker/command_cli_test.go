package worker_test

import (
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

func TestVersion(t *testing.T) {
	t.Parallel()
	text, asJSON := harness.Start(t, nil, "version"), harness.Start(t, nil, "version", "--json")
	text.WantExit(t, 0)
	asJSON.WantExit(t, 0)
	var reported struct{ Version string }
	must(t, json.Unmarshal([]byte(asJSON.Stdout(t)), &reported))
	equal(t, "having a version", reported.Version != "", true)
	holds(t, text.Stdout(t), "tailrace", reported.Version)
}

func TestBadUsage(t *testing.T) {
	t.Parallel()
	for want, args := range map[string][]string{
		"rnu":           {"rnu"},
		"--drian":       {"run", "--drian"},
		"--patience":    {"run", "--drain", "--patience", "5"},
		"surplus":       {"run", "surplus"},
		"tailrace.yaml": {"run"},
	} {
		w := harness.Start(t, nil, args...)
		w.WantExit(t, exitUsage)
		holds(t, w.Log(t), want)
		equal(t, "standard output", w.Stdout(t), "")
	}
}

func TestConfigMistakesComeTogether(t *testing.T) {
	t.Parallel()
	config := harness.Config{"kafka.gruop": "g", "target.url": "mysql://app:" + private + "@127.0.0.1/db",
		"flush.interval": "5", "memory": "1MiB"}
	w := harness.Start(t, []string{"TAILRACE_LOG__LVL=debug"}, "run", "-c", config.Write(t))
	w.WantExit(t, exitUsage)
	holds(t, w.Log(t), "kafka.gruop", "kafka.group", "kafka.brokers", "target.url", "flush.interval", "64MiB", "TAILRACE_LOG__LEVEL")
	lacks(t, w.Log(t), private)
}

func TestConfigFromTheEnvironmentAndFiles(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 1)
	i.insert(0, 0, 5)
	urlFile := filepath.Join(t.TempDir(), "url")
	must(t, os.WriteFile(urlFile, []byte(s.target.address()+"\n"), 0o600))
	s.config["target.url"] = strconv.Quote("${file:" + urlFile + "}")
	s.config["target.table"] = `"${REGION}.{table}"`

	region := s.target.schema("north")
	env := []string{"TAILRACE_KAFKA__GROUP=overridden", "TAILRACE_PORT=not ours", "REGION=" + region}
	harness.Start(t, env, "run", "--drain", "-c", s.config.Write(t)).WantExit(t, 0)
	i.table = region + ".items"
	i.check()
	equalOffsets(t, "positions", s.target.positions("overridden"), harness.Offsets{i.partition(0): 5})
}

func TestListenAddressInUse(t *testing.T) {
	s := newScene(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	s.config["http.listen"] = listener.Addr().String()
	holds(t, s.drain(exitUsage), "http.listen", listener.Addr().String())
}
