package config

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

func readManual(t *testing.T, page string) string {
	t.Helper()
	text, err := os.ReadFile("../../docs/" + page)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestManualListsEveryKeyAndDefault(t *testing.T) {
	_, section, _ := strings.Cut(readManual(t, "configuration.md"), "\n## Keys\n")
	section, _, _ = strings.Cut(section, "\n## ")
	documented := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `(.+?)` \\| (.*?) \\|").FindAllStringSubmatch(section, -1) {
		documented[row[1]] = row[2]
	}

	var compare func(of reflect.Type, prefix string)
	compare = func(of reflect.Type, prefix string) {
		for _, k := range keysOf(of) {
			name, field := prefix+k.name, of.FieldByIndex(k.index).Type
			cell, listed := documented[name]
			delete(documented, name)
			fallback, required := k.tag.Get("default"), k.tag.Get("required") != ""
			switch {
			case isNamedEntries(field):
				compare(field.Elem(), name+".NAME.")
			case field.Kind() == reflect.Slice && isSection(field.Elem()):
				compare(field.Elem(), name+"[].")
			case !listed:
				t.Errorf("%s has no row", name)
			case required != (cell == "required"), fallback != "" && cell != "`"+fallback+"`":
				t.Errorf("%s: the manual says %s, and the struct %s", name, cell, k.tag)
			}
		}
	}
	compare(reflect.TypeFor[Config](), "")
	equal(t, documented, map[string]string{})
}

// An example may leave out the required keys. Those of Helm's values are rendered by tests/kubernetes.
func TestManualExamplesLoad(t *testing.T) {
	pages, err := filepath.Glob("../../docs/*.md")
	if err != nil || len(pages) == 0 {
		t.Fatalf("the manual has no page: %v", err)
	}
	secret := writeFile(t, "a secret of some length")
	for _, page := range append(pages, "../README.md") {
		page = strings.TrimPrefix(page, "../../docs/")
		for _, example := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(readManual(t, page), -1) {
			text := regexp.MustCompile(`\$\{file:.*?\}`).ReplaceAllLiteralString(example[1], "${file:"+secret+"}")
			if page == "kubernetes.md" || strings.HasPrefix(text, "rule_files:") {
				continue
			}
			environ := []string{
				"DB_PASSWORD=x", "SOURCE_PASSWORD=z", "PEPPER=y", "TAILRACE_KAFKA__BROKERS=b", "TAILRACE_KAFKA__GROUP=g", "TAILRACE_KAFKA__TOPICS=t",
			}
			if !regexp.MustCompile(`(?m)^target:`).MatchString(text) {
				scheme := "postgres"
				if page == "clickhouse.md" {
					scheme = "clickhouse"
				}
				environ = append(environ, "TAILRACE_TARGET__URL="+scheme+"://db/replica")
			}
			if _, err := loadText(text, environ...); err != nil {
				t.Errorf("%s: %v\n%s", page, err, text)
			}
		}
	}
}
