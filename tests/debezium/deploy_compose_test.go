package debezium_test

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

// The tables, the connector's settings and Tailrace's config are those of deploy/compose. Only names and addresses differ.
// The guide for newcomers must recommend the same settings, and gives the role.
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
	var recommended map[string]string
	guide := read("../../docs/getting-started.md")
	_, example, _ := strings.Cut(guide, "```json")
	if err := json.NewDecoder(strings.NewReader(example)).Decode(&recommended); err != nil {
		t.Fatal(err)
	}
	isOwn := func(key, _ string) bool {
		return key == "name" || key == "topic.prefix" || strings.HasPrefix(key, "database.")
	}
	maps.DeleteFunc(settings, isOwn)
	maps.DeleteFunc(recommended, isOwn)
	if !maps.Equal(settings, recommended) {
		t.Errorf("the guide recommends %v, and the compose file has %v", recommended, settings)
	}

	source, target := pgtest.NewDatabase(t), pgtest.NewDatabase(t)
	source.Exec(t, read("shop.sql"))
	role := harness.UniqueName("debezium")
	_, preparation, _ := strings.Cut(guide, "```sql")
	preparation, _, _ = strings.Cut(preparation, "```")
	_, publication, _ := strings.Cut(preparation, "CREATE PUBLICATION")
	if !strings.Contains(read("shop.sql"), publication) {
		t.Errorf("the compose file's source lacks the guide's publication, %s", publication)
	}
	source.Exec(t, "DROP PUBLICATION dbz_publication")
	source.Exec(t, strings.ReplaceAll(preparation, "debezium", role))
	settings["database.user"], settings["database.password"] = role, "secret"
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
