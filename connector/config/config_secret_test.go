package config

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"
)

func TestSecretPrintsAsAMask(t *testing.T) {
	c := mustLoad(t, minimal+"  password: hunter2")
	var out strings.Builder
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d"} {
		equal(t, fmt.Sprintf(verb, c.Target.Password), mask)
		fmt.Fprintf(&out, verb, c)
		fmt.Fprintf(&out, verb, struct{ unexported Target }{c.Target})
	}
	for _, handler := range []slog.Handler{slog.NewTextHandler(&out, nil), slog.NewJSONHandler(&out, nil)} {
		slog.New(handler).Info("loaded", "config", c, "password", c.Target.Password)
	}
	equal(t, json.NewEncoder(&out).Encode(c), nil)
	equal(t, strings.Contains(out.String(), `"Password":"[secret]"`), true)
	equal(t, strings.Contains(out.String(), "hunter2") || strings.Contains(out.String(), "postgres://"), false)
}

func TestSecretFileIsReread(t *testing.T) {
	path := writeFile(t, "first\n")
	password := mustLoad(t, minimal+"  password: ${file:"+path+"}").Target.Password
	equal(t, password.IsSet(), true)
	equal(t, mustReveal(t, password), "first")

	equal(t, os.WriteFile(path, []byte("\uFEFF second ${X} \r\n"), 0o600), nil)
	equal(t, mustReveal(t, password), " second ${X} ")

	equal(t, os.Remove(path), nil)
	_, err := password.Reveal()
	errorHolds(t, err, path, "no such file")
}

func TestSecretNotGiven(t *testing.T) {
	for _, text := range []string{minimal, minimal + `  password: ""`} {
		password := mustLoad(t, text).Target.Password
		equal(t, password.IsSet(), false)
		equal(t, mustReveal(t, password), "")
	}
}

func TestMistypedSecretsAreRefusedUnquoted(t *testing.T) {
	texts := []string{
		kafkaSection + "target: {url: 'postgres:///db', password: a,hunter2}",
		kafkaSection + "target: {url: 'postgres:///db', password:hunter2}",
		kafkaSection + "target: postgres://app:hunter2@localhost/db",
		kafkaSection + "target:\n  url: mysql://app:hunter2@localhost/db",
		kafkaSection + "target:\n  url: postgres://app:a/hunter2@localhost/db",
		kafkaSection + "target:\n  url: postgres://app:a@hunter2@localhost/db",
		minimal + "  pasword: hunter2",
		minimal + "  password:hunter2",
		minimal + "  connections: 4\n    password:hunter2",
	}
	for _, typed := range []string{
		"*hunter2", "&hunter2", "&hunter2 x", "!hunter2", "!hunter2 x", "!!int hunter2",
		"!a!hunter2", "#hunter2", "@hunter2", "%hunter2", "`hunter2",
		"|hunter2", "'hunter2", `"hunter2\q"`, "{hunter2}", "[hunter2]", "hunter2: x", "x${hunter2}", "${hunter2", "${hunter2!}", "null", "~",
		"hunter2\n  password: hunter2",
	} {
		texts = append(texts, minimal+"  password: "+typed)
	}
	for _, text := range texts {
		if _, err := loadText(text); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s\ngave: %v", text, err)
		}
	}
}
