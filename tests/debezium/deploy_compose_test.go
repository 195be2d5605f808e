package debezium_test

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

var namesOrAddresses = regexp.MustCompile(`^(name|topic.prefix|slot.name|publication.name|database\..*)$`)

// The tables, the connector's settings and Tailrace's config are those of deploy/compose. Only names and addresses differ.
// Those settings, and the guide's, must be the ones that `tailrace source` prints.
func TestComposePipelineWithoutDocker(t *testing.T) {
	t.Parallel()
	folder, err := filepath.Abs("../../deploy/compose")
	if err != nil {
		t.Fatal(err)
	}
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join(folder, name))
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	settings := map[string]string{}
	for line := range strings.Lines(read("connector.properties")) {
		key, value, isSetting := strings.Cut(strings.TrimSpace(line), "=")
		if isSetting && !strings.HasPrefix(key, "#") {
			settings[key] = value
		}
	}
	source, target := pgtest.NewDatabase(t), pgtest.NewDatabase(t)
	source.Exec(t, read("shop.sql"))
	printed := harness.PrintSource(t, harness.Config{"source.url": strconv.Quote(source.URL)}, "--prefix", "shop").Settings
	var shown map[string]string
	_, example, _ := strings.Cut(read("../../docs/getting-started.md"), "```json")
	if err := json.NewDecoder(strings.NewReader(example)).Decode(&shown); err != nil {
		t.Fatal(err)
	}
	for _, each := range []map[string]string{settings, printed, shown} {
		maps.DeleteFunc(each, func(key, _ string) bool { return namesOrAddresses.MatchString(key) })
	}
	if !maps.Equal(settings, printed) || !maps.Equal(shown, printed) {
		t.Errorf("`tailrace source` prints %v, the guide shows %v, and the compose file has %v", printed, shown, settings)
	}
	capture := harness.CapturePostgres(t, source, settings)
	capture.WaitStreaming(t)
	source.Exec(t, `TRUNCATE orders;
		INSERT INTO orders (customer_id, total, warranty) VALUES (1, 'NaN', '1 month 2 days'), (1, 19.90, NULL);
		UPDATE customers SET country = NULL WHERE id = 1;
		DELETE FROM customers WHERE id = 2`)
	capture.WaitCaughtUp(t)

	harness.Start(t, []string{
		"DB_PASSWORD=" + target.Pool.Config().ConnConfig.Password,
		"TAILRACE_TARGET__URL=" + target.URL,
		"TAILRACE_KAFKA__BROKERS=" + strings.Join(harness.Kafka(t).Addresses, ","),
		"TAILRACE_KAFKA__GROUP=" + harness.UniqueName("group"),
		"TAILRACE_KAFKA__TOPICS=" + capture.Topic("public.*"),
		"TAILRACE_HTTP__LISTEN=127.0.0.1:0",
	}, "run", "--drain", "-c", filepath.Join(folder, "tailrace.yaml")).WantExit(t, 0)
	wantEqualTables(t, source, target, "customers", "orders")
}
