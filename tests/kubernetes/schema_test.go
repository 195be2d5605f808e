package kubernetes_test

import (
	"flag"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/connector/config"
)

var update = flag.Bool("update", false, "rewrite the config's part of values.schema.json")

// The schema's last definition is made from the config's structs, so that the two cannot drift apart.
func TestSchemaKnowsEveryConfigKey(t *testing.T) {
	const (
		path    = chart + "/values.schema.json"
		marker  = "\n    \"config\": "
		command = "go test ./tests/kubernetes -run SchemaKnows -update"
	)
	got, err := os.ReadFile(path)
	must(t, err)
	written, _, _ := strings.Cut(string(got), marker)
	generated := strings.Replace(schemaOf(reflect.TypeFor[config.Config](), true, "    "), "{", `{"$comment": "Made by: `+command+`", `, 1)
	want := written + marker + generated + "\n  }\n}\n"
	if *update {
		must(t, os.WriteFile(path, []byte(want), 0o644))
	} else if string(got) != want {
		t.Fatal("the config's keys have changed; run: " + command)
	}
}

// schemaOf leaves values to the worker, and takes text for any of them, since it may be a ${NAME}. Where text is
// meant it takes nothing else: Helm has by then made a number of 0123, and false of no.
func schemaOf(t reflect.Type, removable bool, indent string) string {
	types := func(names ...string) string {
		if removable {
			names = append(names, "null")
		}
		return `"type": ["` + strings.Join(names, `", "`) + `"]`
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch {
	case t.Kind() == reflect.Bool:
		return "{" + types("boolean", "string") + "}"
	case t.Kind() == reflect.Int, t.Kind() == reflect.Int64:
		return "{" + types("integer", "string") + "}"
	case t.Kind() == reflect.String, t == reflect.TypeFor[config.Secret]():
		return "{" + types("string") + "}"
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.String:
		return "{" + types("array", "string") + `, "items": {"type": "string"}}`
	case t.Kind() == reflect.Slice && t.Elem().Field(0).Tag.Get("key") == "*":
		return "{" + types("object") + `, "propertyNames": {"not": {"enum": ["true", "false"]}}, "additionalProperties": ` +
			schemaOf(t.Elem(), false, indent) + "}"
	case t.Kind() == reflect.Slice:
		return "{" + types("array") + `, "items": ` + schemaOf(t.Elem(), false, indent) + "}"
	}
	var properties []string
	for field := range t.Fields() {
		if key := field.Tag.Get("key"); key != "" && key != "*" {
			properties = append(properties, fmt.Sprintf("\n%s  %q: %s", indent, key, schemaOf(field.Type, removable, indent+"  ")))
		}
	}
	return "{" + types("object") + `, "additionalProperties": false, "properties": {` + strings.Join(properties, ",") + "\n" + indent + "}}"
}
